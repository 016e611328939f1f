//! How other processes reach a run, which only its owner may change.

use serde::{Deserialize, Serialize};

use super::{Decision, StopRequest};
use crate::base::{Digest, Json};

/// Messages wait in the store, in order, and are taken in exactly once. One that no longer fits
/// the step that it names is dropped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Message {
    /// Stays queued until a step waits for it.
    Signal(Signal),
    /// For a step that is held with the input of this hash.
    Approve {
        step: u32,
        input: Digest,
    },
    Deny {
        step: u32,
        input: Digest,
        message: String,
    },
    /// For a write that is held.
    Decide {
        step: u32,
        decision: Decision,
    },
    Skip {
        path: String,
    },
    /// There may be room for a step that its lane holds.
    LaneOpen {
        step: u32,
    },
    /// The call that another was waiting for, because of `once`, has ended.
    OnceSettled {
        step: u32,
    },
    /// A step's lane is paused, and its round in flight has until these deadlines.
    LanePaused {
        step: u32,
        request: StopRequest,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signal {
    pub name: String,
    pub payload: Json,
}
