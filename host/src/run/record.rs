//! What is stored about a run and its steps.

use std::fmt;
use std::ops::AddAssign;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};
use uuid::Uuid;

use super::{PauseReport, Reason, Status, StepStatus, StopRequest, Trouble};
use crate::base::units::MAX_COUNT;
use crate::base::{Digest, Json, Timestamp};
use crate::plan::{Budget, Limits, Plan};

/// A run's id: a UUIDv7.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct WorkerId(pub String);

/// Where a run stands, without its plan, input or steps.
#[derive(Clone, Debug)]
pub struct Run {
    pub id: RunId,
    pub name: Option<String>,
    pub plan_name: String,
    pub created_at: Timestamp,
    pub status: Status,
    pub reason: Option<Reason>,
    pub message: Option<String>,
    pub output: Option<Json>,
    /// The owner, which may be dead.
    pub worker: Option<WorkerId>,
    /// Rises with every change of owner. A commit from an earlier epoch is refused.
    pub epoch: u64,
    /// A pause or cancel that has not been carried out yet.
    pub request: Option<StopRequest>,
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

/// Limits that an operator gave to `resume`. They replace the plan's for the rest of the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overrides {
    pub fuel: Option<u64>,
    pub memory: Option<u64>,
    pub timeout: Option<Duration>,
    pub budget: Budget,
}

impl Overrides {
    /// These overrides, and the `earlier` ones where there are none.
    pub fn or(self, earlier: Self) -> Self {
        Self {
            fuel: self.fuel.or(earlier.fuel),
            memory: self.memory.or(earlier.memory),
            timeout: self.timeout.or(earlier.timeout),
            budget: self.budget.or(earlier.budget),
        }
    }

    pub fn apply(&self, limits: Limits) -> Limits {
        Limits {
            fuel: self.fuel.unwrap_or(limits.fuel),
            memory: self.memory.unwrap_or(limits.memory),
            timeout: self.timeout.unwrap_or(limits.timeout),
            ..limits
        }
    }
}

/// A step that has begun, or was skipped.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// Counts a run's steps in the order in which they began.
    pub number: u32,
    pub path: String,
    pub lane: String,
    pub status: StepStatus,
    /// What stopped the step, or what it is backing off from.
    pub trouble: Option<Trouble>,
    pub input: Option<Json>,
    /// What the latest round saved.
    pub state: Option<Json>,
    pub output: Option<Json>,
    /// The current round, which is also how many have ended.
    pub round: u32,
    /// When the current round began, once it has. Every attempt sees this as the time.
    pub clock: Option<Timestamp>,
    /// Rises with every retry, and tells the ledger which answers are from an earlier one.
    pub take: u32,
    /// Retries used in this round since the last `resume`.
    pub retries: u32,
    /// Crashes in this round since the last `resume` from a stop.
    pub crashes: u32,
    pub wake_at: Option<Timestamp>,
    /// Whether an earlier round left a write that may or may not have taken effect.
    pub has_open_writes: bool,
    pub fuel: u64,
}

impl Step {
    pub fn new(number: u32, path: String, lane: String) -> Self {
        Self {
            number,
            path,
            lane,
            status: StepStatus::Pending,
            trouble: None,
            input: None,
            state: None,
            output: None,
            round: 0,
            clock: None,
            take: 0,
            retries: 0,
            crashes: 0,
            wake_at: None,
            has_open_writes: false,
            fuel: 0,
        }
    }

    /// The take of the step's next attempt. To resume a failed or blocked step is to retry it.
    pub fn take_on_resume(&self) -> u32 {
        self.take.wrapping_add(self.status.is_trouble().into())
    }

    /// How often the current or last round was attempted, pauses aside.
    pub fn attempts(&self) -> u32 {
        let has_run = self.clock.is_some() || self.round > 0;
        u32::from(has_run) + self.retries + self.crashes
    }
}

/// The key of the step at `path`.
pub fn step_key(run: RunId, path: &str) -> Digest {
    Digest::of(format!("{run}{path}"))
}

/// All that it takes to go on with a run. Its size does not depend on how many rounds are past.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub run: Run,
    pub plan: Arc<Plan>,
    pub input: Json,
    /// The source of all of the run's randomness.
    pub seed: Digest,
    pub overrides: Overrides,
    pub steps: Vec<Step>,
}
