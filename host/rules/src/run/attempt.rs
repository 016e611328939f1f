//! What a worker reports of one attempt at a round.

use std::time::Duration;

use super::{Change, Checkpoint, Delay, Trouble};
use crate::base::{Digest, Json, Timestamp};

/// How an attempt ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Done(Json),
    Again(Checkpoint),
    /// Calls have to wait, the first of them for the least time. The attempt counts for nothing, and
    /// the round resumes from its ledger.
    Parked(Vec<Delay>),
    /// Trouble that may pass: a failure with `retry`, or a timeout.
    Retry(Trouble),
    Stopped(Trouble),
    /// Cut by a stop request. It counts for nothing, and the round resumes from its ledger.
    Interrupted,
}

impl Ending {
    /// A hash of what the round returned, if it is over. Rounds are stored with this.
    pub fn outcome(&self) -> Option<Digest> {
        match self {
            Self::Done(output) => Some(Digest::of_parts([b"done", output.as_str().as_bytes()])),
            Self::Again(checkpoint) => Some(checkpoint.hash()),
            Self::Parked(_) | Self::Retry(_) | Self::Stopped(_) | Self::Interrupted => None,
        }
    }
}

/// The report of an attempt.
#[derive(Debug)]
pub struct Attempt {
    pub ending: Ending,
    /// Whether a result is the step's output as it stands, because it is taken from a recording.
    pub is_verbatim: bool,
    /// Zero if the attempt was cut or timed out, so that totals do not depend on timing.
    pub fuel: u64,
    pub took: Duration,
    /// A target's `Retry-After`.
    pub not_before: Option<Timestamp>,
    /// Whether the step leaves a write that may or may not have taken effect, if that is known.
    pub has_open_writes: Option<bool>,
    /// Reads and log lines that go into the checkpoint.
    pub unsaved: Vec<Change>,
    /// How many of those are new effects.
    pub unsaved_effects: u64,
}

impl From<Ending> for Attempt {
    /// An attempt that ended before its guest began.
    fn from(ending: Ending) -> Self {
        Self {
            ending,
            is_verbatim: false,
            fuel: 0,
            took: Duration::ZERO,
            not_before: None,
            has_open_writes: None,
            unsaved: Vec::new(),
            unsaved_effects: 0,
        }
    }
}
