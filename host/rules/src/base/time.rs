//! Time as it is stored.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

/// Milliseconds since the Unix epoch. Arithmetic saturates.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[schemars(rename = "Time", description = "", with = "String", extend("format" = "date-time"))]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// The end of the year 9999, which is the last time that RFC 3339 can write.
    pub const LAST: Self = Self(253_402_300_799_999);

    /// The time since the Unix epoch.
    pub fn since_epoch(self) -> Duration {
        self - Self(0)
    }

    /// Whole days since the Unix epoch, in UTC.
    pub fn day(self) -> u64 {
        self.since_epoch().as_secs() / (24 * 3600)
    }

    /// A time before this one, but not before the epoch.
    pub fn earlier_by(self, duration: Duration) -> Self {
        Self(0) + self.since_epoch().saturating_sub(duration)
    }

    /// Serializes as RFC 3339, for reports.
    pub fn as_text<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }

    /// [`Self::as_text`], or null.
    pub fn as_optional_text<S: Serializer>(
        time: &Option<Self>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        time.map(|time| time.to_string()).serialize(serializer)
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(0) + time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        let millis = i64::try_from(duration.as_millis()).unwrap_or(i64::MAX);
        Self(self.0.saturating_add(millis)).min(Self::LAST)
    }
}

impl Sub for Timestamp {
    type Output = Duration;

    /// Zero if `earlier` is later.
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = SystemTime::UNIX_EPOCH + Self::LAST.min(*self).since_epoch();
        humantime::format_rfc3339_seconds(time).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_wait_is_still_a_date() {
        assert_eq!((Timestamp(1) + Duration::MAX).to_string(), "9999-12-31T23:59:59Z");
        assert_eq!(Timestamp(1) - Timestamp(5), Duration::ZERO);
    }
}
