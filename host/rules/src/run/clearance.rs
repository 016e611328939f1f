//! What lets a step go on: its approval, and the checks that it has passed.

use serde::{Deserialize, Serialize};

use crate::base::Digest;

/// Checks are run in sweeps: all of a step's `requires`, one after the other.
///
/// A sweep counts only in the epoch in which it was made. So a pause, a block and a takeover,
/// which all raise the epoch, call for a new one without anybody having to remember that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Clearance {
    /// A hash of the input that an operator has approved.
    pub approved: Option<Digest>,
    /// How many sweeps have begun.
    sweeps: u32,
    /// How many checks of the latest sweep have passed.
    passed: usize,
    /// The epoch in which the latest sweep counts.
    epoch: Option<u64>,
}

impl Clearance {
    /// The next check that must pass, with the number of its sweep.
    pub(super) fn next_check<'a>(
        &mut self,
        requires: &'a [String],
        epoch: u64,
    ) -> Option<(&'a str, u32)> {
        if requires.is_empty() {
            return None;
        }
        if self.epoch.replace(epoch) != Some(epoch) {
            (self.passed, self.sweeps) = (0, self.sweeps + 1);
        }
        Some((requires.get(self.passed)?, self.sweep_in(epoch)?))
    }

    /// Counts all checks as passed in an epoch, on an operator's word. That lapses like any sweep.
    pub(super) fn waive(&mut self, requires: &[String], epoch: u64) {
        (self.passed, self.epoch) = (requires.len(), Some(epoch));
    }

    pub(super) fn pass(&mut self) {
        self.passed += 1;
    }

    /// The number of the sweep that counts in this epoch.
    pub(super) fn sweep_in(&self, epoch: u64) -> Option<u32> {
        self.sweeps.checked_sub(1).filter(|_| self.epoch == Some(epoch))
    }

    /// Whether it has anything that a pause of the step's lane would take away.
    pub(super) fn is_perishable(&self) -> bool {
        self.epoch.is_some()
    }

    /// Lets a sweep that counts in one epoch count in another, and says whether there was one.
    pub(super) fn carry(&mut self, from: u64, to: u64) -> bool {
        let counts = self.epoch == Some(from);
        self.epoch = counts.then_some(to);
        counts
    }

    /// The world may have changed since the latest sweep.
    pub(super) fn lapse(&mut self) {
        self.epoch = None;
    }
}
