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
    /// An operator has said that the next attempt needs no checks.
    pub(super) is_waived: bool,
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
            self.passed = 0;
            self.sweeps += u32::from(!self.is_waived);
        }
        if self.is_waived {
            self.passed = requires.len();
        }
        requires.get(self.passed).map(|name| (name.as_str(), self.sweeps - 1))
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

    /// The world may have changed since the latest sweep or waiver.
    pub(super) fn revoke(&mut self) {
        (self.epoch, self.is_waived) = (None, false);
    }
}
