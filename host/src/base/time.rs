//! Time as it is stored, and a steady clock for deadlines.

use std::cell::Cell;
use std::ops::{Add, Sub};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use serde::{Deserialize, Serialize, Serializer};
use tokio::time::Instant;

thread_local! {
    /// While this thread is in virtual time: one moment on the wall's clock and on the runtime's.
    static ORIGIN: Cell<Option<(Timestamp, Instant)>> = const { Cell::new(None) };
}

/// Runs work on this thread alone, under a clock that starts at `start` and stands still, but for
/// a jump to the next timer whenever all tasks wait.
pub fn in_virtual_time<T>(start: Timestamp, work: impl Future<Output = T>) -> io::Result<T> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build()?;
    let done = runtime.block_on(async {
        ORIGIN.set(Some((start, Instant::now())));
        work.await
    });
    ORIGIN.set(None);
    Ok(done)
}

/// Milliseconds since the Unix epoch. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// The end of the year 9999, which is the last time that RFC 3339 can write.
    pub const LAST: Self = Self(253_402_300_799_999);

    /// Reads the system clock, or this thread's virtual one.
    pub fn now() -> Self {
        ORIGIN
            .get()
            .map_or_else(|| SystemTime::now().into(), |(start, origin)| start + origin.elapsed())
    }

    /// Reads a clock that was set by the system's once, and never steps. Only this process has it.
    pub fn steady() -> Self {
        static SET: LazyLock<(SystemTime, std::time::Instant)> =
            LazyLock::new(|| (SystemTime::now(), std::time::Instant::now()));
        if ORIGIN.get().is_some() { Self::now() } else { (SET.0 + SET.1.elapsed()).into() }
    }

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

    /// Sleeps until this time.
    pub async fn arrive(self) {
        // Timers ignore suspend and clock changes, so a long sleep looks at the clock again.
        const NAP: Duration = Duration::from_secs(60);
        while let left = self - Self::now()
            && !left.is_zero()
        {
            tokio::time::sleep(left.min(NAP)).await;
        }
    }

    /// Sleeps until this time on the [steady](Self::steady) clock.
    pub async fn arrive_steadily(self) {
        while let left = self - Self::steady()
            && !left.is_zero()
        {
            tokio::time::sleep(left).await;
        }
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
