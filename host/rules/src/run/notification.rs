//! What a run has to tell people. Each notification is a run of its own, with its own ledger.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Reason;
use crate::base::{Digest, Json, Timestamp};
use crate::plan::{Occasion, Plan};

#[derive(Clone, Debug)]
pub struct Notification {
    pub plan: Arc<Plan>,
    pub event: RunEvent,
    pub at: Timestamp,
    /// Tells it from every other.
    pub seed: Digest,
    /// What like events have in common, and for how long they join the first.
    pub group: Option<(Digest, Duration)>,
}

/// `${event}`, which is the input of a notification's run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunEvent {
    pub run: String,
    /// What to call the run: its name, or else the end of its id.
    pub name: String,
    pub plan: String,
    pub status: Occasion,
    pub reason: Option<Reason>,
    pub message: String,
    pub step: Option<String>,
    /// What is to be approved.
    pub input: Json,
    /// The store fills this in.
    pub link: String,
    /// The command to type.
    pub next: String,
    /// How many events it stands for. All else is of the first.
    pub count: u64,
}
