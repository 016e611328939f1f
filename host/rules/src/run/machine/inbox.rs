//! The messages that a run has taken in.

use std::collections::VecDeque;

use crate::run::{Signal, Step, Wait};

pub struct Inbox {
    /// The number of the latest message that was taken in.
    pub read: u64,
    /// Signals that no step has waited for yet, oldest first, with the numbers of their messages.
    pub signals: VecDeque<(u64, Signal)>,
    /// Whether a signal or a wait for one has come since they were last matched.
    pub has_news: bool,
}

impl Inbox {
    pub fn new(read: u64) -> Self {
        Self { read, signals: VecDeque::new(), has_news: false }
    }

    /// Where the oldest signal is that would end a step's wait.
    pub(super) fn find(&self, step: &Step) -> Option<usize> {
        let Some(Wait::Signal(names)) = &step.wait else { return None };
        self.signals.iter().position(|(_, signal)| names.contains(&signal.name))
    }
}
