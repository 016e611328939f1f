//! What is stored about a step.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::call::CallFailure;
use super::{Awaited, CallResult, Clearance, Invocation, RunId, Signal, StepStatus, Trouble};
use crate::base::{Digest, Json, Timestamp};
use crate::plan::{Role, TaskId};

/// A step that has begun, or was skipped.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// Counts a run's steps in the order in which they got their records.
    pub number: u32,
    /// Counts them from 1 in the order in which their code first ran, which a wait may change.
    pub start: u32,
    pub path: String,
    pub lane: String,
    pub call: Option<Invocation>,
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
    pub cue: Cue,
    /// Rises with every retry, and tells the ledger which answers are from an earlier one.
    pub take: u32,
    /// Retries used in this round since the last `resume`.
    pub retries: u32,
    /// Crashes in this round since the last `resume` from a stop.
    pub crashes: u32,
    /// How often an operator has set part of its ledger aside.
    pub restarts: u32,
    pub wait: Option<Wait>,
    /// When a sleep or a backoff ends, or a wait for a signal times out.
    pub wake_at: Option<Timestamp>,
    pub clearance: Clearance,
    /// Whether an earlier round left a write that may or may not have taken effect.
    pub has_open_writes: bool,
    pub fuel: u64,
}

/// What holds a waiting step, other than the time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Wait {
    Approval,
    Checks,
    /// Its lane is paused or full.
    Lane,
    /// A signal with one of these names.
    Signal(Vec<String>),
    /// The calls with these numbers.
    Calls(Range<u32>),
    /// The call that has its `once` value, in the run with this handle. `None` while it is asking.
    Once(Option<String>),
}

/// What a round is told about the time before it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cue {
    pub wake: Wake,
    pub expired_leases: Vec<String>,
}

/// What ended the previous round's wait.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Wake {
    #[default]
    Ready,
    Signal(Signal),
    TimedOut,
    /// One for each tool call, in the order asked.
    Results(Vec<CallResult>),
}

impl Step {
    pub fn new(number: u32, path: String, lane: String) -> Self {
        Self {
            number,
            start: 0,
            path,
            lane,
            call: None,
            status: StepStatus::Pending,
            trouble: None,
            input: None,
            state: None,
            output: None,
            round: 0,
            clock: None,
            cue: Cue::default(),
            take: 0,
            retries: 0,
            crashes: 0,
            restarts: 0,
            wait: None,
            wake_at: None,
            clearance: Clearance::default(),
            has_open_writes: false,
            fuel: 0,
        }
    }

    pub fn role(&self) -> Role<'_> {
        Role::of(&self.path)
    }

    pub fn task_id(&self) -> TaskId<'_> {
        match (&self.call, self.role()) {
            (Some(call), _) => TaskId::Tool(&call.tool),
            (None, Role::Undo { of }) => TaskId::Undo(of),
            (None, Role::Check { name, .. }) => TaskId::Check(name),
            (None, Role::Planned(_) | Role::Call { .. }) => TaskId::Step(&self.path),
        }
    }

    /// Whether its code has ever run.
    pub fn has_started(&self) -> bool {
        self.round > 0 || self.clock.is_some() || self.restarts > 0
    }

    /// Whether it is a check that has ended, which the run never looks at again.
    pub fn is_spent(&self) -> bool {
        let status = self.status;
        (status.is_finished() || status.is_trouble() || status == StepStatus::Cancelled)
            && self.role().is_check()
    }

    /// What it is waiting for, if it is.
    pub fn awaits(&self) -> Option<Awaited> {
        (self.status == StepStatus::Waiting).then_some(match self.wait {
            Some(Wait::Approval) => Awaited::Approval,
            Some(Wait::Checks) => Awaited::Checks,
            Some(Wait::Lane) => Awaited::Lane,
            Some(Wait::Signal(_)) => Awaited::Signal,
            Some(Wait::Calls(_)) => Awaited::Calls,
            Some(Wait::Once(_)) => Awaited::Once,
            None => Awaited::Timer,
        })
    }

    /// The source of its current round's randomness.
    pub fn seed(&self, run_seed: Digest, key: Digest) -> Digest {
        let (round, restarts) = (self.round.to_le_bytes(), self.restarts.to_le_bytes());
        Digest::of_parts([&run_seed.0[..], &key.0, &round, &restarts])
    }

    /// What an approval is tied to.
    pub fn input_hash(&self) -> Digest {
        Digest::of(self.input.as_ref().map_or("", Json::as_str))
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

    /// Ends any wait, and gives the step a status that has none.
    pub(super) fn set_status(&mut self, status: StepStatus) {
        (self.status, self.wait, self.wake_at, self.trouble) = (status, None, None, None);
    }

    pub(super) fn wait_for(&mut self, wait: Wait) {
        (self.status, self.wait) = (StepStatus::Waiting, Some(wait));
    }

    /// Takes back an attempt that was about to be launched. If it was the round's first, the
    /// round has not begun, and must not see this moment as its time.
    pub(super) fn withdraw(&mut self, is_first: bool) {
        self.status = StepStatus::Queued;
        if is_first {
            self.clock = None;
            self.cue.expired_leases.clear();
        }
    }

    /// The number of the step that is waiting for its result.
    pub fn caller(&self) -> Option<u32> {
        self.call.as_ref()?.caller
    }

    /// Whether it has ended without stopping the run, as a call also does by failing.
    pub fn is_over(&self) -> bool {
        self.status.is_finished() || (self.status == StepStatus::Failed && self.caller().is_some())
    }

    /// What a call that will go no further has come to.
    pub(super) fn result(&self) -> CallResult {
        match (&self.output, &self.trouble) {
            (Some(output), _) => Ok(output.clone()),
            (_, Some(trouble)) if self.status == StepStatus::Failed => Err(trouble.into()),
            _ if self.status == StepStatus::Skipped => {
                Err(CallFailure::of_host("skipped", "an operator has skipped this call".to_owned()))
            }
            _ => Err(CallFailure::of_host("cancelled", "the call was cancelled".to_owned())),
        }
    }
}

/// The key of the step at `path`.
pub fn step_key(run: RunId, path: &str) -> Digest {
    Digest::of(format!("{run}{path}"))
}
