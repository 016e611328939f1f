//! What a worker reports of one attempt at a round.

use std::time::Duration;

use super::{Change, ToolCall, Trouble};
use crate::base::{Digest, Json, Timestamp};

/// How an attempt ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Done(Json),
    Again {
        state: Json,
        /// How long to wait at most. With no `signals`, that is a plain sleep.
        sleep: Option<Duration>,
        /// The names of the signals that end the wait.
        signals: Option<Vec<String>>,
    },
    /// The next round waits for these calls.
    Calls {
        state: Json,
        calls: Vec<ToolCall>,
    },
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
            Self::Again { state, sleep, signals } => {
                let sleep = sleep.map_or(u128::MAX, |sleep| sleep.as_millis()).to_le_bytes();
                let names = signals.iter().flatten().map(String::as_bytes);
                Some(Digest::of_parts(
                    [b"again", state.as_str().as_bytes(), &sleep].into_iter().chain(names),
                ))
            }
            Self::Calls { state, calls } => {
                let asked = calls.iter().flat_map(|ToolCall { tool, input }| {
                    [tool.as_str(), input.as_ref().map_or("", Json::as_str)]
                });
                Some(Digest::of_parts(
                    ["calls", state.as_str()].into_iter().chain(asked).map(str::as_bytes),
                ))
            }
            Self::Retry(_) | Self::Stopped(_) | Self::Interrupted => None,
        }
    }
}

/// The report of an attempt.
#[derive(Debug)]
pub struct Attempt {
    pub ending: Ending,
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
            fuel: 0,
            took: Duration::ZERO,
            not_before: None,
            has_open_writes: None,
            unsaved: Vec::new(),
            unsaved_effects: 0,
        }
    }
}
