//! How values are written in columns.

use anyhow::Result;
use bytes::Bytes;
use stepwell_rules::base::{Digest, Json, Timestamp};
use stepwell_rules::effect::{Head, Impact, Kind, RequestHead};
use stepwell_rules::plan::Labels;
use stepwell_rules::run::{
    Awaited, Clearance, Cue, Cursor, Decision, Delay, Deltas, EffectStatus, Handover, Items,
    LaneState, Leases, Level, Message, Once, Overrides, PauseReport, Reason, Role, RunEvent, RunId,
    Status, StepStatus, StopRequest, Undoing, Verb, Wait, Waits, WorkerId,
};

use super::value::Value::{self, Blob, Integer, Real, Text};
use super::value::{FromValue, ToValue};
use crate::schedule::{Progress, Terms};
use crate::token;

/// A value that is stored as null while it is the default, as it mostly is.
pub fn unless_default<T: Default + PartialEq>(value: &T) -> Option<&T> {
    (*value != T::default()).then_some(value)
}

/// Implements both directions for each type, given the kind of cell that it is kept in.
macro_rules! column {
    ($($type:ty),+ => $kind:ident: |$value:ident| $write:expr, |$cell:ident| $read:expr) => {$(
        impl ToValue for $type {
            fn to_value(&self) -> Result<Value<'_>> {
                let $value = self;
                Ok($kind($write))
            }
        }

        impl FromValue for $type {
            fn from_value(value: Value<'_>) -> Option<Self> {
                let $kind($cell) = value else { return None };
                $read
            }
        }
    )+};
}

column!(i64 => Integer: |number| *number, |number| Some(number));

// Cells are signed. Only limits and cursors go past that, and mean "no end" by it.
column!(u64, usize => Integer:
    |number| (*number).try_into().unwrap_or(i64::MAX),
    |number| number.try_into().ok()
);

column!(u32 => Integer: |number| (*number).into(), |number| number.try_into().ok());

column!(bool => Integer: |truth| (*truth).into(), |number| Some(number != 0));

column!(Timestamp => Integer: |time| time.0, |millis| Some(Self(millis)));

column!(f64 => Real: |number| *number, |number| Some(number));

column!(Bytes => Blob: |bytes| bytes[..].into(), |blob| Some(blob.into_owned().into()));

column!(Digest => Blob: |hash| hash.0[..].into(), |blob| blob[..].try_into().ok().map(Self));

column!(String => Text: |text| text.into(), |text| Some(text.into_owned()));

column!(WorkerId => Text: |id| (&id.0).into(), |text| Some(Self(text.into_owned())));

column!(RunId => Text: |id| id.to_string().into(), |text| text.parse().ok().map(Self));

column!(Json => Text: |json| json.as_str().into(), |text| Self::parse(&text).ok());

column!(Status, StepStatus, EffectStatus, Reason, Kind, Impact, Level, Awaited, LaneState, Verb, Handover, token::Role => Text:
    |word| word.as_str().into(),
    |text| text.parse().ok()
);

column!(StopRequest, PauseReport, Overrides, Head, Undoing, Leases, Message, Wait, Cue, Clearance,
    Role, Once, Waits, Deltas, Vec<Delay>, Vec<Decision>, Box<RequestHead>, RunEvent, Cursor, Items, Labels, Terms, Progress => Text:
    |record| serde_json::to_string(record)?.into(),
    |text| serde_json::from_str(&text).ok()
);
