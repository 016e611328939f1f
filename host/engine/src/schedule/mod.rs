//! Schedules: when one ticks, and which ticks start a run. Nothing here reads a clock.

mod timing;

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stepwell_rules::base::{Digest, Json, Timestamp};
use stepwell_rules::plan::Labels;
use stepwell_rules::run::{RunId, Status};
use stepwell_rules::words;

pub use self::timing::{Ticks, Timing, parse_time};

/// The key of the label that names a run's schedule.
pub const LABEL: &str = "schedule";
/// A tick that is no later than this was not missed, however short the catch-up is.
const ON_TIME: Duration = Duration::from_secs(10);
/// More ticks than this behind one run are skipped.
const MOST_QUEUED: usize = 100;

/// A schedule, as a store has it.
#[derive(Clone, Debug)]
pub struct Schedule {
    pub name: String,
    /// Rises with every change.
    pub revision: u64,
    pub plan: Digest,
    pub terms: Terms,
    /// Its first tick that nobody has dealt with. `None` while it is paused.
    pub next_at: Option<Timestamp>,
    pub last_run: Option<RunId>,
    /// That of its last run, unless that is pruned.
    pub last_status: Option<Status>,
    pub progress: Progress,
}

/// What an operator has set.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Terms {
    pub timing: Timing,
    pub overlap: Overlap,
    pub catch_up: Duration,
    pub plan_name: String,
    /// As text, since `null` is an input too.
    pub input: String,
    pub labels: Labels,
    /// The source of its runs' ids and seeds.
    pub seed: Digest,
}

words! {
    /// What a tick does while the schedule's last run is under way.
    Overlap {
        /// It starts no run.
        Skip = "skip",
        /// It starts its run when that one has ended.
        Queue = "queue",
        /// It starts its run at once.
        Allow = "allow",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The latest tick that has started a run.
    pub last_tick: Option<Timestamp>,
    /// The ticks that wait for the last run to end, oldest first.
    pub queued: VecDeque<Timestamp>,
    /// How many ticks have started no run because of that one.
    pub skipped: u64,
}

impl Schedule {
    /// Whether it has queued ticks that may start.
    pub fn is_owing(&self) -> bool {
        self.next_at.is_some() && !self.progress.queued.is_empty()
    }

    /// A run that is blocked or has failed may never go on, and must not end the schedule.
    fn is_busy(&self) -> bool {
        self.last_status.is_some_and(|status| !status.is_stopped() || status == Status::Paused)
    }

    /// Deals with the ticks up to `now`, and gives the one whose run is to start.
    pub fn advance(&mut self, ticks: &Ticks, now: Timestamp) -> Option<Timestamp> {
        let (next_at, Terms { overlap, catch_up, .. }) = (self.next_at?, &self.terms);
        let is_busy = self.is_busy() && *overlap != Overlap::Allow;
        let progress = &mut self.progress;
        if next_at <= now {
            let earliest = next_at.max(now.earlier_by(ON_TIME.max(*catch_up)));
            let room = if *overlap == Overlap::Queue { MOST_QUEUED } else { usize::from(!is_busy) };
            match ticks.latest_between(earliest, now) {
                Some(tick) if progress.queued.len() < room => progress.queued.push_back(tick),
                Some(_) => progress.skipped += 1,
                None => {}
            }
            self.next_at = Some(ticks.after(now).unwrap_or(Timestamp::LAST));
        }
        let tick = progress.queued.pop_front_if(|_| !is_busy)?;
        progress.last_tick = Some(tick);
        Some(tick)
    }

    pub fn input(&self) -> Json {
        Json::parse(&self.terms.input).unwrap_or_else(|_| Json::null())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = 3_600_000;

    fn hourly(overlap: Overlap, catch_up_minutes: u64) -> (Schedule, Ticks) {
        let timing = Timing::Every(Duration::from_secs(3600));
        let (ticks, catch_up) =
            (timing.ticks().unwrap(), Duration::from_secs(60 * catch_up_minutes));
        let (plan_name, input, labels) = Default::default();
        let terms =
            Terms { timing, overlap, catch_up, plan_name, input, labels, seed: Digest::of("") };
        let (name, revision, last_run, last_status, progress) = Default::default();
        let next_at = Some(Timestamp(HOUR));
        (
            Schedule {
                name,
                revision,
                plan: terms.seed,
                terms,
                next_at,
                last_run,
                last_status,
                progress,
            },
            ticks,
        )
    }

    #[test]
    fn after_a_day_without_a_worker_only_the_latest_tick_within_the_catch_up_fires() {
        let back = Timestamp(25 * HOUR + HOUR / 2);
        for (minutes, fired) in [(60, Some(25)), (6000, Some(25)), (29, None), (0, None)] {
            let (mut schedule, ticks) = hourly(Overlap::Allow, minutes);
            assert_eq!(schedule.advance(&ticks, back), fired.map(|hour| Timestamp(hour * HOUR)));
            assert_eq!(
                (schedule.advance(&ticks, back), schedule.next_at),
                (None, Some(Timestamp(26 * HOUR)))
            );
        }
        let (mut schedule, ticks) = hourly(Overlap::Allow, 0);
        assert_eq!(schedule.advance(&ticks, Timestamp(HOUR + 900)), Some(Timestamp(HOUR)));
    }

    #[test]
    fn a_run_under_way_skips_or_queues_ticks_and_one_in_trouble_does_not() {
        let fired = |overlap, statuses: [Status; 3]| {
            let (mut schedule, ticks) = hourly(overlap, 60);
            let mut hour = 0;
            statuses.map(|status| {
                (schedule.last_status, hour) = (Some(status), hour + 1);
                schedule.advance(&ticks, Timestamp(hour * HOUR)).map(|tick| tick.0 / HOUR)
            })
        };
        let statuses = [Status::Waiting, Status::Paused, Status::Blocked];
        assert_eq!(fired(Overlap::Skip, statuses), [None, None, Some(3)]);
        assert_eq!(fired(Overlap::Queue, statuses), [None, None, Some(1)]);
        assert_eq!(fired(Overlap::Allow, statuses), [1, 2, 3].map(Some));
    }
}
