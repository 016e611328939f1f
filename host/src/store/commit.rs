//! A commit, the condition under which it applies, and what comes of it.

use crate::base::Timestamp;
use crate::run::{Change, Claim, Run, RunId, StopRequest, Totals};

/// Changes to one run that hold together.
#[derive(Debug)]
pub struct Commit {
    pub run: RunId,
    pub guard: Guard,
    /// Added to the run's totals.
    pub spent: Totals,
    pub changes: Vec<Change>,
    /// A worker that is still holding up the store at this time is put out of the way by force.
    pub deadline: Option<Timestamp>,
}

impl Commit {
    pub fn new(run: RunId, guard: Guard, changes: Vec<Change>) -> Self {
        Self { run, guard, spent: Totals::default(), changes, deadline: None }
    }

    /// Changes that were decided on `run`, and hold unless its [`Mark`] has changed since.
    pub fn decided_on(run: &Run, changes: Vec<Change>) -> Self {
        let Run { id, epoch, request, mail, .. } = *run;
        Self::new(id, Guard::Unchanged(Mark { epoch, request, mail }), changes)
    }
}

/// All that anyone but its owner can change about a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mark {
    pub epoch: u64,
    pub request: Option<StopRequest>,
    /// The number of its latest letter.
    pub mail: u64,
}

/// What must still be true of a run for a commit to apply.
#[derive(Clone, Copy, Debug)]
pub enum Guard {
    /// It has not changed hands.
    Epoch(u64),
    Unchanged(Mark),
}

impl Guard {
    pub(super) fn holds(self, found: Mark) -> bool {
        match self {
            Self::Epoch(epoch) => epoch == found.epoch,
            Self::Unchanged(mark) => mark == found,
        }
    }
}

/// The fate of a commit.
#[derive(Clone, Debug, PartialEq)]
pub struct Receipt {
    pub applied: bool,
    /// The run as the commit found it.
    pub found: Mark,
    /// The steps whose lanes had no room for them to begin.
    pub held: Vec<u32>,
    /// What each call that made a claim is told, by its number.
    pub claims: Vec<(u32, Claim)>,
}
