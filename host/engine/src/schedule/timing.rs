//! When a schedule ticks.

use std::iter;
use std::time::Duration;

use croner::Cron;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use serde::{Deserialize, Serialize};
use stepwell_rules::base::Timestamp;

/// When a schedule ticks, as an operator has written it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Timing {
    /// At the local times that a cron expression names.
    Cron {
        /// Five fields, or six with seconds first.
        expression: String,
        /// The name of a time zone, like `Europe/Berlin`.
        zone: String,
    },
    /// At each multiple of this since 1970 began in UTC.
    Every(Duration),
}

/// A [`Timing`] that has been read.
pub enum Ticks {
    Cron(Box<Cron>, TimeZone),
    EveryMs(i64),
}

impl Timing {
    pub(crate) fn ticks(&self) -> Result<Ticks, String> {
        match self {
            Self::Every(period) if period.as_secs() == 0 => {
                Err("a schedule ticks at most once a second".to_owned())
            }
            Self::Every(period) => Ok(Ticks::EveryMs(period.as_millis() as i64)),
            Self::Cron { expression, zone } => {
                let cron = expression.parse().map_err(|why| {
                    format!("`{expression}` is not a cron expression ({why}); write MINUTE HOUR DAY MONTH WEEKDAY, like '30 2 * * *'")
                })?;
                let unknown = |_| {
                    format!("there is no time zone `{zone}`; write it like Europe/Berlin or UTC")
                };
                Ok(Ticks::Cron(Box::new(cron), TimeZone::get(zone).map_err(unknown)?))
            }
        }
    }
}

impl Ticks {
    /// The first tick after a time, if there is one.
    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        match self {
            Self::EveryMs(period) => Some(Timestamp((time.0 / period + 1).checked_mul(*period)?)),
            Self::Cron(cron, zone) => {
                let start = zone.to_datetime(jiff::Timestamp::from_second(time.0 / 1000).ok()?);
                let locals = iter::successors(Some(start), |local| {
                    cron.find_next_occurrence(local, false).ok()
                });
                locals.skip(1).map_while(|local| instant_of(local, zone)).find(|&tick| tick > time)
            }
        }
    }

    /// The ticks after a time, in order.
    pub fn from(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        iter::successors(self.after(time), |&tick| self.after(tick))
    }

    /// The latest tick from `earliest` to `latest`. It looks back a little at first, so that a long
    /// outage of a frequent schedule costs no more than a short one.
    pub fn latest_between(&self, earliest: Timestamp, latest: Timestamp) -> Option<Timestamp> {
        let mut span = Duration::from_secs(1);
        loop {
            let start = earliest.max(latest.earlier_by(span));
            let found = self.from(Timestamp(start.0 - 1)).take_while(|&tick| tick <= latest).last();
            if found.is_some() || start == earliest {
                return found;
            }
            span *= 4;
        }
    }
}

/// A local time that the clocks skip comes when they jump, and one that they repeat comes once.
fn instant_of(local: DateTime, zone: &TimeZone) -> Option<Timestamp> {
    let ambiguous = zone.to_ambiguous_timestamp(local);
    let is_skipped = matches!(ambiguous.offset(), AmbiguousOffset::Gap { .. });
    let earlier = ambiguous.earlier().ok()?;
    let instant = if is_skipped { zone.following(earlier).next()?.timestamp() } else { earlier };
    Some(Timestamp(instant.as_millisecond()))
}

/// Reads a time in RFC 3339.
pub fn parse_time(text: &str) -> Result<Timestamp, String> {
    let time = text.parse().map(jiff::Timestamp::as_millisecond).ok().filter(|&millis| millis >= 0);
    time.map(Timestamp)
        .ok_or_else(|| "write a time from 1970 on, like 2027-03-27T09:00:00Z".to_owned())
}
