//! What a worker is given for one attempt at a round.

use std::sync::Arc;

use super::{History, Step};
use crate::base::{Digest, Timestamp};
use crate::plan::{Limits, Task};

/// An attempt to make, once the transition that holds it is committed.
#[derive(Clone, Debug)]
pub struct Launch {
    pub step: Step,
    pub task: Arc<Task>,
    /// The step's key.
    pub key: Digest,
    /// The hash of the run's plan.
    pub plan: Digest,
    pub plugin: Digest,
    /// The step's limits, with no more fuel than the run's budget has left.
    pub limits: Limits,
    /// The same on every attempt at this round.
    pub clock: Timestamp,
    /// The same on every attempt at this round.
    pub seed: Digest,
    /// Whether the round has not been attempted before.
    pub is_first: bool,
    /// What a round that catches up needs, once it has been loaded.
    pub history: Option<Arc<History>>,
}

impl Launch {
    /// Whether the ledger may hold entries that bear on this attempt.
    pub fn has_ledger(&self) -> bool {
        !self.is_first
            || self.step.has_open_writes
            || self.step.restarts > 0
            || self.step.cue.catch_up.is_some()
    }
}
