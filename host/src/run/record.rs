//! What is stored about a run.

use std::fmt;
use std::ops::AddAssign;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use uuid::Uuid;

use super::{
    Awaited, Leases, Letter, Objection, Overrides, PauseReport, Reason, Status, Step, StopRequest,
    Undoing,
};
use crate::base::units::MAX_COUNT;
use crate::base::{Digest, Json, Timestamp, names};
use crate::plan::{Plan, Role};

/// A run's id: a UUIDv7.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId(pub Uuid);

impl RunId {
    /// The run's name if it has one, or else the end of its id, which is the random part.
    pub fn handle(self, name: Option<&str>) -> String {
        name.map_or_else(|| self.to_string().split_off(28), str::to_owned)
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.hyphenated().fmt(f)
    }
}

impl Serialize for RunId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// One life of a process that executes runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct WorkerId(pub String);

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
    /// The owner, which may be dead.
    pub worker: Option<WorkerId>,
    /// Rises with every change of owner. A commit from an earlier epoch is refused.
    pub epoch: u64,
    /// Rises with every commit that changes the run, but for one that only posts a letter.
    pub revision: u64,
    /// A pause or cancel that has not been carried out yet.
    pub request: Option<StopRequest>,
    /// The number of the latest [`Letter`] to the run. They count from 1.
    pub mail: u64,
    /// The number of the latest letter that an owner has taken in.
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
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

/// All that it takes to go on with a run. Its size does not depend on how many rounds are past.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub run: Run,
    pub plan: Arc<Plan>,
    /// What the store knows the plan by.
    pub plan_hash: Digest,
    pub input: Json,
    /// The source of all of the run's randomness.
    pub seed: Digest,
    pub overrides: Overrides,
    /// In the order of their numbers, without the checks that have ended and the calls that are retired.
    pub steps: Vec<Step>,
    /// The number of the next step to begin.
    pub next_number: u32,
    pub leases: Leases,
    /// The letters that are unread, and the signals that are queued, oldest first.
    pub mail: Vec<(u64, Letter)>,
}

impl Snapshot {
    /// The step that an operator has named, or `None` if it has not begun.
    pub fn step_at(&self, path: &str) -> Result<Option<&Step>, Objection> {
        let (plan, handle) = (self.working_plan(), self.run.handle());
        let is_open_call = |step: &&Step| step.caller().is_some() && self.run.undo.is_none();
        let calls = self.steps.iter().filter(is_open_call).map(|call| call.path.as_str());
        let known = || plan.steps.iter().map(|planned| planned.id.as_str()).chain(calls.clone());
        if known().any(|known| known == path) {
            return Ok(self.steps.iter().find(|step| step.path == path));
        }
        // A near path is another call, which nobody should be nudged into approving.
        Err(match Role::of(path).is_call() {
            true => Objection::Forbidden(format!("run {handle} has no call under way at `{path}`")),
            false => {
                let help = names::suggest(path, known());
                Objection::Invalid(format!("run {handle} has no step `{path}`; {help}"))
            }
        })
    }
}
