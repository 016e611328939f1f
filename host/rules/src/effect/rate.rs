//! A grant's `rate`. It spans runs and workers, so a store applies these rules as it commits.
//!
//! A send is admitted if the one that came `sends` before it has left its window. One that finds no
//! room is given a turn, so that those who wait come back one at a time, and in order.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::secret_text::SecretText;
use crate::base::Timestamp;
use crate::base::units::{self, Span};
use crate::syntax::source::Flaw;
use crate::syntax::table::Node;
use crate::syntax::vars::Vars;

/// Each send of a window is a row of the store.
const MOST_SENDS: u64 = 1_000_000;

/// How many sends may start within a time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rate {
    pub sends: u32,
    pub window: Duration,
}

/// What all who share a rate have in common.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RateQueue {
    /// How many sends were ever admitted.
    pub admitted: u64,
    /// When the latest of them leaves its window.
    pub busy_until: Timestamp,
    /// The latest turn that was given out, in microseconds since the epoch.
    pub last_turn_us: i64,
}

/// What a send is told.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Admission {
    /// It may start until this time, and must ask again if it has not.
    Until(Timestamp),
    /// It is to ask again at this time.
    Turn(Timestamp),
}

impl Rate {
    pub(super) fn read(node: &Node<'_>, vars: &Vars) -> Result<Self, Flaw> {
        node.value.as_str().ok_or_else(|| node.expected("a rate like \"5/s\""))?;
        let text = SecretText::read(node, vars)?.to_string();
        Self::parse(&text).ok_or_else(|| {
            node.flaw(format!("`{text}` is not a rate; write it like 5/s, 300/m or 100/10s, with 1 to {MOST_SENDS} sends"))
        })
    }

    fn parse(text: &str) -> Option<Self> {
        let (sends, window) = text.split_once('/')?;
        let sends = units::count(sends.trim()).ok().filter(|n| (1..=MOST_SENDS).contains(n))?;
        let window = window.trim();
        let one = if window.starts_with(|c: char| c.is_ascii_digit()) { "" } else { "1" };
        let window = units::duration(&format!("{one}{window}")).ok()?;
        (window.as_millis() > 0).then_some(Self { sends: sends as u32, window })
    }

    /// The time that a send usually gets from its admission to its start, for the commit of its
    /// intent. Its window is longer by that much.
    pub fn leeway(self) -> Duration {
        (self.window / 20).clamp(Duration::from_millis(20), Duration::from_secs(1))
    }

    /// Rules on a send. `room_at` is when the send that came `sends` before it leaves its window.
    pub fn admit(
        self,
        queue: &mut RateQueue,
        room_at: Timestamp,
        has_turn: bool,
        leeway: Duration,
        now: Timestamp,
    ) -> Admission {
        // Turns that a whole window has passed without a send belong to runs that have stopped.
        if queue.busy_until <= now && !has_turn {
            queue.last_turn_us = 0;
        }
        let is_next = has_turn || queue.last_turn_us <= now.0 * 1000;
        if is_next && room_at <= now {
            queue.admitted += 1;
            queue.busy_until = queue.busy_until.max(now + leeway + self.window);
            return Admission::Until(now + leeway);
        }
        if has_turn {
            return Admission::Turn(room_at);
        }
        let spacing = ((self.window + self.leeway()) / self.sends).as_micros() as i64;
        queue.last_turn_us = queue.last_turn_us.saturating_add(spacing).max(room_at.0 * 1000);
        Admission::Turn(Timestamp(queue.last_turn_us / 1000))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at most {} in {}", self.sends, Span(self.window))
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;
    use std::collections::BinaryHeap;

    use super::*;

    #[test]
    fn rates_read_as_people_write_them() {
        let read = |text| Rate::parse(text).map(|rate| (rate.sends, rate.window.as_secs()));
        assert_eq!(
            ["5/s", "300 / min", "1,000/h", "7/10s"].map(read),
            [(5, 1), (300, 60), (1000, 3600), (7, 10)].map(Some)
        );
        assert_eq!(["5", "0/s", "5/0s", "-1/s", "0.5/s", "5/"].map(read), [None; 6]);
    }

    #[test]
    fn no_window_has_too_many_starts_and_a_long_queue_asks_a_few_times_each() {
        for seed in 0..50 {
            let mut dice = fastrand::Rng::with_seed(seed);
            let rate = Rate { sends: dice.u32(1..20), window: Duration::from_secs(1) };
            let (mut queue, mut leaving, mut starts, mut asks) =
                (RateQueue::default(), Vec::new(), Vec::new(), 0);
            let mut due: BinaryHeap<_> =
                (0..300).map(|_| Reverse((Timestamp(dice.i64(1..2000)), false))).collect();
            while let Some(Reverse((now, has_turn))) = due.pop() {
                asks += 1;
                let earlier = leaving.len().checked_sub(rate.sends as usize);
                let room_at = earlier.map_or(Timestamp(0), |index| leaving[index]);
                match rate.admit(&mut queue, room_at, has_turn, rate.leeway(), now) {
                    Admission::Until(latest) => {
                        leaving.push(latest + rate.window);
                        starts.push(dice.i64(now.0..=latest.0));
                    }
                    Admission::Turn(time) => {
                        due.push(Reverse((Timestamp(time.0 + dice.i64(0..3)), true)))
                    }
                }
            }
            starts.sort_unstable();
            assert!(
                starts
                    .windows(rate.sends as usize + 1)
                    .all(|run| run[run.len() - 1] - run[0] >= 1000)
            );
            assert!(starts[299] < 3000 + 300 * 1100 / i64::from(rate.sends), "seed {seed} is slow");
            assert!(asks < 4 * 300, "seed {seed} asks {asks} times");
        }
    }
}
