//! A commit, the condition under which it applies, and what comes of it.

use std::time::Duration;

use stepwell_rules::base::{Digest, Json, Timestamp};
use stepwell_rules::plan::Labels;
use stepwell_rules::run::{Act, Change, Ruling, Run, RunId, Standing, Status, StopRequest, Totals};

use super::{SendRequest, SendVerdict};

/// Changes to one run that hold together.
#[derive(Debug)]
pub struct Commit {
    pub run: RunId,
    pub guard: Guard,
    /// Added to the run's totals.
    pub spent: Totals,
    pub changes: Vec<Change>,
    /// The changes apply only if this send may go.
    pub send: Option<Box<SendRequest>>,
    /// A frozen worker that still holds up the store at this steady time is put out of the way.
    pub deadline: Option<Timestamp>,
}

impl Commit {
    pub fn new(run: RunId, guard: Guard, changes: Vec<Change>) -> Self {
        Self { run, guard, spent: Totals::default(), changes, send: None, deadline: None }
    }

    /// Changes that were decided on `run`, and hold unless anything but its mail has changed since.
    pub fn decided_on(run: &Run, changes: Vec<Change>) -> Self {
        Self::new(run.id, Guard::Revision { epoch: run.epoch, revision: run.revision }, changes)
    }

    /// A message that was drafted for `run`, and holds unless its [`Mark`] has changed since.
    pub fn posted_to(run: &Run, changes: Vec<Change>) -> Self {
        Self::new(run.id, Guard::Unchanged(Mark::of(run)), changes)
    }
}

/// All that anyone but its owner can change about a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mark {
    pub epoch: u64,
    pub request: Option<StopRequest>,
    /// The number of its latest message.
    pub mail: u64,
}

impl Mark {
    pub fn of(&Run { epoch, request, mail, .. }: &Run) -> Self {
        Self { epoch, request, mail }
    }
}

/// What must still be true of a run for a commit to apply.
#[derive(Clone, Copy, Debug)]
pub enum Guard {
    /// It has not changed hands.
    Epoch(u64),
    /// Nor has it another request.
    Request { epoch: u64, request: Option<StopRequest> },
    /// Nor has it another message.
    Unchanged(Mark),
    /// Nothing but its mail has changed.
    Revision { epoch: u64, revision: u64 },
    /// It has not stopped, whoever has it.
    Unstopped,
}

impl Guard {
    pub(super) fn holds(self, found: Mark, revision: u64, status: Status) -> bool {
        match self {
            Self::Epoch(epoch) => epoch == found.epoch,
            Self::Request { epoch, request } => (epoch, request) == (found.epoch, found.request),
            Self::Unchanged(mark) => mark == found,
            Self::Revision { epoch, revision: seen } => (epoch, seen) == (found.epoch, revision),
            Self::Unstopped => !status.is_stopped(),
        }
    }
}

/// The fate of a commit.
#[derive(Clone, Debug, PartialEq)]
pub struct Receipt {
    pub applied: bool,
    /// The run as the commit found it.
    pub found: Mark,
    pub status: Status,
    /// On its send. Nothing is asked if the guard fails, so then this is no leave to send.
    pub verdict: SendVerdict,
    /// The steps whose lanes had no room for them to begin.
    pub held: Vec<u32>,
    /// What each step that has asked for something is told, by its number.
    pub rulings: Vec<(u32, Ruling)>,
    /// The runs that will send its notifications.
    pub notifications: Vec<RunId>,
}

/// A run to create.
#[derive(Clone, Debug)]
pub struct NewRun {
    pub id: RunId,
    pub name: Option<String>,
    pub input: Json,
    pub labels: Labels,
    pub seed: Digest,
    pub standing: Standing,
    /// The span of whoever starts it.
    pub traceparent: Option<String>,
    pub act: Act,
}

/// A run to create, unless its key is taken.
#[derive(Clone, Debug)]
pub struct KeyedRun {
    pub key: Digest,
    pub term: KeyTerm,
    /// A hash of what was asked for under the key, if the same key could come with something else.
    pub request: Option<Digest>,
    pub run: NewRun,
}

/// When a run's key is free again.
#[derive(Clone, Copy, Debug)]
pub enum KeyTerm {
    Until(Timestamp),
    /// So long after the run has ended or failed.
    AfterEnd(Duration),
}

/// The run that has a key.
pub struct KeyHolder {
    /// There is none if it has been pruned.
    pub run: Option<(RunId, Status)>,
    /// What to call it in a command.
    pub handle: String,
    pub request: Option<Digest>,
}

/// The epoch of a new run.
pub const FIRST_EPOCH: u64 = 0;
