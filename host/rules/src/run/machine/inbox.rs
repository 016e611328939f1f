//! The messages that a run has taken in.

use std::collections::{BTreeMap, VecDeque};

use crate::run::{Signal, Ticket, Waits, Wakes};

pub struct Inbox {
    /// The number of the latest message that was taken in.
    pub read: u64,
    /// Signals that no step has waited for yet, oldest first, with the numbers of their messages.
    pub signals: VecDeque<(u64, Signal)>,
    /// Whether a signal has come since the waits for one were last looked at.
    pub has_news: bool,
}

impl Inbox {
    pub fn new(read: u64) -> Self {
        Self { read, signals: VecDeque::new(), has_news: false }
    }

    /// The signal waits that queued signals would end, each with where the oldest such one is.
    pub(super) fn matches(&self, waits: &Waits) -> BTreeMap<usize, Ticket> {
        let mut matches = BTreeMap::new();
        for (&ticket, names) in &waits.signals {
            let fits =
                |at: &usize| names.contains(&self.signals[*at].1.name) && !matches.contains_key(at);
            matches.extend((0..self.signals.len()).find(fits).map(|at| (at, ticket)));
        }
        // The step may return on the first one, and must then have consumed no other.
        if let Wakes::After(count) = waits.wakes {
            return matches.into_iter().take(count.max(1) as usize).collect();
        }
        matches
    }

    /// Takes those signals out, oldest first, with their waits and the numbers of their messages.
    pub(super) fn take_matches(&mut self, waits: &Waits) -> Vec<(Ticket, u64, Signal)> {
        let matches = self.matches(waits);
        let take = |(taken, (at, ticket)): (usize, (usize, Ticket))| {
            self.signals.remove(at - taken).map(|(message, signal)| (ticket, message, signal))
        };
        matches.into_iter().enumerate().filter_map(take).collect()
    }
}
