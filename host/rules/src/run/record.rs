//! What is stored about a run.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ids::{RunId, WorkerId};
use super::{Awaited, Items, PauseReport, Reason, Status, StopRequest};
use crate::base::units::MAX_COUNT;
use crate::base::{Json, Timestamp};
use crate::plan::Labels;

/// Where a run stands, without its plan, input or steps.
#[derive(Clone, Debug)]
pub struct Run {
    pub id: RunId,
    pub name: Option<String>,
    pub plan_name: String,
    pub created_at: Timestamp,
    /// During an undo, that of the undo.
    pub status: Status,
    pub awaits: Option<Awaited>,
    pub reason: Option<Reason>,
    pub message: Option<String>,
    /// In a list, a large one is left out.
    pub output: Option<Json>,
    pub output_bytes: Option<u64>,
    /// Set in place of `output`, for one that is stored by item.
    pub output_items: Option<Items>,
    /// Those that it was started with.
    pub labels: Labels,
    /// The owner, which may be dead.
    pub worker: Option<WorkerId>,
    /// Rises with every change of owner. A commit from an earlier epoch is refused.
    pub epoch: u64,
    /// Rises with every commit that changes the run, but for one that only posts a message.
    pub revision: u64,
    /// A pause or cancel that has not been carried out yet.
    pub request: Option<StopRequest>,
    /// The number of the latest [`Message`] to the run. They count from 1.
    pub mail: u64,
    /// The number of the latest message that an owner has taken in.
    pub mail_read: u64,
    pub undo: Option<Undoing>,
    /// How many steps the run has, begun or not.
    pub steps: u32,
    pub totals: Totals,
    /// The latest pause or cancel.
    pub pause: Option<PauseReport>,
}

impl Run {
    /// The shortest natural way to name this run in a command.
    pub fn handle(&self) -> String {
        self.id.handle(self.name.as_deref())
    }
}

/// What a run has used, or what one commit adds to that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Totals {
    pub rounds: u64,
    pub effects: u64,
    pub fuel: u64,
}

impl AddAssign for Totals {
    fn add_assign(&mut self, more: Self) {
        self.rounds += more.rounds;
        self.effects += more.effects;
        self.fuel = self.fuel.saturating_add(more.fuel).min(MAX_COUNT);
    }
}

/// An undo that has been asked for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Undoing {
    /// The run's final status, to which it returns when the undo ends.
    pub of: Status,
    pub is_complete: bool,
}
