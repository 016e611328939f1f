//! A request to stop a run within a budget.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Status;
use crate::base::Timestamp;

/// What becomes of a run once it has drained. A later goal outranks an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Goal {
    /// Its worker is leaving, and any other may go on with it.
    HandBack,
    Pause,
    Cancel,
}

/// A stop and its deadlines. From `at` on, no round starts.
///
/// In a process its times are on that process's steady clock. In the store they are on the wall
/// clock of whoever stored it, so others trust only the spans between them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct StopRequest {
    pub goal: Goal,
    pub at: Timestamp,
    /// Guests are cut and no effect starts.
    pub cut_at: Timestamp,
    /// Effects still in flight are dropped.
    pub drop_at: Timestamp,
    /// A worker that still holds the run loses it.
    pub depose_at: Timestamp,
    pub ends_at: Timestamp,
    /// How long after `at` it was stored.
    #[serde(default)]
    age: Duration,
    /// The run's epoch when it was first stored, which tells it from a later stop of that run.
    #[serde(default)]
    pub epoch: u64,
}

impl StopRequest {
    /// How long a stop may take unless the operator says otherwise.
    pub const DEFAULT_BUDGET: Duration = Duration::from_secs(30);

    pub fn new(goal: Goal, at: Timestamp, budget: Duration, cut_at_once: bool) -> Self {
        // Half of the margin is for the worker's last commits, and half for deposing it.
        let margin = (budget / 4).min(Duration::from_secs(1));
        Self {
            goal,
            at,
            cut_at: if cut_at_once { at } else { at + budget * 2 / 3 },
            drop_at: at + (budget - margin),
            depose_at: at + (budget - margin / 2),
            ends_at: at + budget,
            age: Duration::ZERO,
            epoch: 0,
        }
    }

    /// Joins two requests. A second one can only hurry the first, or turn a pause into a cancel.
    pub fn merge(self, other: Option<Self>) -> Self {
        let other = other.unwrap_or(self);
        Self {
            goal: self.goal.max(other.goal),
            at: self.at.min(other.at),
            cut_at: self.cut_at.min(other.cut_at),
            drop_at: self.drop_at.min(other.drop_at),
            depose_at: self.depose_at.min(other.depose_at),
            ends_at: self.ends_at.min(other.ends_at),
            ..self
        }
    }

    /// The same spans, counted from another moment.
    pub fn starting_at(self, at: Timestamp) -> Self {
        let [cut_at, drop_at, depose_at, ends_at] =
            [self.cut_at, self.drop_at, self.depose_at, self.ends_at]
                .map(|time| at + (time - self.at));
        Self { at, cut_at, drop_at, depose_at, ends_at, ..self }
    }

    /// If waiting for the store has used up its time, it starts over. The worker is not to blame
    /// for that, and must not lose its run or its effects in flight.
    pub fn renewed_if_late(self, now: Timestamp) -> Self {
        if now >= self.drop_at { self.starting_at(now) } else { self }
    }

    /// As it is stored at this moment, given on the wall clock and on the steady one.
    pub fn for_store(self, wall: Timestamp, steady: Timestamp) -> Self {
        let request = self.renewed_if_late(steady);
        let age = steady - request.at;
        Self { age, ..request.starting_at(wall.earlier_by(age)) }
    }

    /// The request that a run has once this is added to an `earlier` one, at an epoch.
    pub fn added_to(self, earlier: Option<Self>, epoch: u64) -> Self {
        let epoch = earlier.map_or(epoch, |earlier| earlier.epoch);
        Self { epoch, ..self.merge(earlier.map(|earlier| earlier.starting_at(self.at))) }
    }

    /// A stored request on the steady clock, given that it was stored no longer ago than `at_most`.
    pub fn received(self, wall: Timestamp, steady: Timestamp, at_most: Duration) -> Self {
        let stored_for = (wall - (self.at + self.age)).min(at_most);
        self.starting_at(steady.earlier_by(self.age + stored_for))
    }

    /// Whether it cuts rounds in flight at once, as `--now` does.
    pub fn is_urgent(&self) -> bool {
        self.cut_at == self.at
    }

    /// The run's status until the request is carried out.
    pub fn status(&self) -> Status {
        match self.goal {
            Goal::HandBack => Status::Running,
            Goal::Pause => Status::Pausing,
            Goal::Cancel => Status::Cancelling,
        }
    }
}

/// A stop in progress, on the steady clock.
#[derive(Clone, Copy)]
pub struct Drain {
    pub request: StopRequest,
    noticed_at: Timestamp,
    /// When the latest attempt ended.
    pub drained_at: Timestamp,
}

impl Drain {
    pub fn new(request: StopRequest, now: Timestamp) -> Self {
        Self { request, noticed_at: now, drained_at: now }
    }

    /// A hand-back has none.
    pub fn report(&self, now: Timestamp) -> Option<PauseReport> {
        (self.request.goal != Goal::HandBack)
            .then(|| PauseReport::new(&self.request, self.noticed_at, self.drained_at, now))
    }
}

/// Where the time of a pause or cancel went.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PauseReport {
    /// Until the run's owner knew.
    pub signal_ms: u64,
    /// Until no round was in flight.
    pub drain_ms: u64,
    /// Until what those rounds left was stored.
    pub checkpoint_ms: u64,
    pub total_ms: u64,
    pub budget_ms: u64,
}

impl PauseReport {
    pub fn new(
        request: &StopRequest,
        noticed_at: Timestamp,
        drained_at: Timestamp,
        now: Timestamp,
    ) -> Self {
        let millis = |from: Timestamp, to: Timestamp| (to - from).as_millis() as u64;
        let signal_ms = millis(request.at, noticed_at);
        let drain_ms = millis(noticed_at, drained_at);
        let checkpoint_ms = millis(drained_at, now);
        let total_ms = signal_ms + drain_ms + checkpoint_ms;
        let budget_ms = millis(request.at, request.ends_at);
        Self { signal_ms, drain_ms, checkpoint_ms, total_ms, budget_ms }
    }
}
