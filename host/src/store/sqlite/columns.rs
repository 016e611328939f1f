//! How the domain's values are written in columns.

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use rusqlite::{Error, Result};

use crate::base::{Digest, Json, Timestamp};
use crate::run::{
    Awaited, Clearance, Cue, EffectStatus, Head, Impact, Invocation, Kind, Leases, Letter, Level,
    Overrides, PauseReport, Reason, RunId, Seat, Status, StepStatus, StopRequest, Undoing, Wait,
    WorkerId,
};

/// A value that is stored as null while it is the default, as it mostly is.
pub fn unless_default<T: Default + PartialEq>(value: &T) -> Option<&T> {
    (*value != T::default()).then_some(value)
}

/// Implements both directions for each type, from a function for each.
macro_rules! column {
    ($($type:ty),+: $write:expr, $read:expr) => {$(
        impl ToSql for $type {
            fn to_sql(&self, slot: Assign<'_>) -> Result<()> {
                let write: fn(&Self, Assign<'_>) -> Result<()> = $write;
                write(self, slot)
            }
        }

        impl FromSql for $type {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                let read: fn(ValueRef<'_>) -> FromSqlResult<Self> = $read;
                read(value)
            }
        }
    )+};
}

column!(Timestamp: |time, slot| time.0.to_sql(slot), |value| value.as_i64().map(Self));

column!(Digest: |hash, slot| hash.0.to_sql(slot), |value| FromSql::column_result(value).map(Self));

column!(WorkerId: |id, slot| id.0.to_sql(slot), |value| String::column_result(value).map(Self));

column!(RunId:
    |id, slot| id.to_string().into_sql(slot),
    |value| value.as_str()?.parse().map(Self).map_err(FromSqlError::other)
);

column!(Json:
    |json, slot| json.as_str().to_sql(slot),
    |value| Self::parse(value.as_str()?).map_err(FromSqlError::other)
);

column!(Status, StepStatus, EffectStatus, Reason, Kind, Impact, Level, Awaited, Seat:
    |word, slot| word.as_str().to_sql(slot),
    |value| value.as_str()?.parse().map_err(|_| FromSqlError::Other("unknown word".into()))
);

column!(StopRequest, PauseReport, Overrides, Head, Undoing, Leases, Letter, Wait, Cue, Clearance, Invocation:
    |record, slot| match serde_json::to_string(record) {
        Ok(json) => json.into_sql(slot),
        Err(error) => Err(Error::ToSqlConversionFailure(error.into())),
    },
    |value| serde_json::from_str(value.as_str()?).map_err(FromSqlError::other)
);
