//! What is stored about a step.

use serde::{Deserialize, Serialize};

use super::call::CallFailure;
use super::{
    Awaited, CallResult, CatchUp, Clearance, Cursor, Decision, Delay, DelayCause, Deltas, Event,
    Handover, Heap, Once, Parent, Role, RunId, Signal, StepStatus, Trouble, Waits,
};
use crate::base::{Digest, Json, Timestamp};
use crate::plan::{Labels, StepPlan, TaskId};

/// A step that has begun, or was skipped.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// Counts a run's steps in the order in which they got their records.
    pub number: u32,
    /// Counts them from 1 in the order in which their code first ran, which a wait may change.
    pub start: u32,
    pub path: String,
    pub lane: String,
    pub role: Role,
    pub parent: Option<Parent>,
    pub once: Option<Once>,
    pub labels: Labels,
    pub status: StepStatus,
    /// What stopped the step, what it is backing off from, or the failure that `optional` has let
    /// pass.
    pub trouble: Option<Trouble>,
    pub input: Option<Json>,
    /// What the latest round saved.
    pub state: Option<Json>,
    /// What it saved, if it is a script.
    pub heap: Heap,
    pub deltas: Deltas,
    /// Set if it has `each`, and has begun.
    pub cursor: Option<Cursor>,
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
    pub waits: Waits,
    /// When its next timer, its backoff or its parking ends.
    pub wake_at: Option<Timestamp>,
    /// The calls for which its round was last parked, with the earliest first.
    pub delays: Vec<Delay>,
    pub decisions: Vec<Decision>,
    /// When it first had its turn, since the latest of its `stops`.
    pub began_at: Option<Timestamp>,
    /// How often it has gone on from having failed, blocked or finished.
    pub stops: u32,
    /// When it ended, if it is a call. Its caller hears of calls in that order.
    pub ended_at: Option<Timestamp>,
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
    /// The approval of a write.
    Writes,
    Checks,
    /// Its `confirm`: first the time for that, then the store's word on what is in doubt, and then the
    /// child with this number.
    Confirm {
        child: Option<u32>,
        has_settled: bool,
    },
    /// Its lane is paused or full.
    Lane,
    /// Its [`Waits`].
    Set,
    /// The items of its `each`.
    Items,
    /// The calls that it had open when its code returned or failed.
    Leftovers,
    /// The call that has its `once` value, in the run with this handle. `None` while it is asking.
    Once(Option<String>),
}

/// What a round is told about the time before it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cue {
    pub wake: Wake,
    pub expired_leases: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub catch_up: Option<CatchUp>,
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
    /// In the order in which they happened.
    Events(Vec<Event>),
}

impl Wake {
    /// Those of a set of waits. Any other wake has none.
    pub fn events(&self) -> &[Event] {
        if let Self::Events(events) = self { events } else { &[] }
    }
}

impl Step {
    pub fn new(number: u32, path: String, lane: String) -> Self {
        Self {
            number,
            start: 0,
            path,
            lane,
            role: Role::Planned,
            parent: None,
            once: None,
            labels: Labels::new(),
            status: StepStatus::Pending,
            trouble: None,
            input: None,
            state: None,
            heap: Heap::default(),
            deltas: Deltas::default(),
            cursor: None,
            output: None,
            round: 0,
            clock: None,
            cue: Cue::default(),
            take: 0,
            retries: 0,
            crashes: 0,
            restarts: 0,
            wait: None,
            waits: Waits::default(),
            wake_at: None,
            delays: Vec::new(),
            decisions: Vec::new(),
            began_at: None,
            stops: 0,
            ended_at: None,
            clearance: Clearance::default(),
            has_open_writes: false,
            fuel: 0,
        }
    }

    /// The record of a step of a plan, or of an undo.
    pub fn of(number: u32, planned: &StepPlan) -> Self {
        let role = planned.undoes.clone().map_or(Role::Planned, |of| Role::Undo { of });
        Self { role, ..Self::new(number, planned.id.clone(), planned.lane.clone()) }
    }

    /// The record of a step that this one starts.
    pub(super) fn child(&self, number: u32, path: String, role: Role, handover: Handover) -> Self {
        let parent = Some(Parent { number: self.number, handover });
        Self {
            role,
            parent,
            status: StepStatus::Queued,
            ..Self::new(number, path, self.lane.clone())
        }
    }

    pub fn task_id(&self) -> TaskId<'_> {
        match &self.role {
            Role::Planned => TaskId::Step(&self.path),
            Role::Item { of, is_undo: false, .. } => TaskId::Step(of),
            Role::Undo { of } | Role::Item { of, is_undo: true, .. } => TaskId::Undo(of),
            Role::Check { name, .. } => TaskId::Check(name),
            Role::Confirm { of, is_of_tool: false, .. } => TaskId::StepConfirm(of),
            Role::Confirm { of, is_of_tool: true, .. } => TaskId::ToolConfirm(of),
            Role::Call { tool, .. } => TaskId::Tool(tool),
        }
    }

    /// Whether its code has ever run, or it has begun an item.
    pub fn has_started(&self) -> bool {
        self.round > 0 || self.clock.is_some() || self.restarts > 0 || self.has_items()
    }

    pub(super) fn has_items(&self) -> bool {
        self.cursor.is_some_and(|cursor| cursor.counts.begun > 0)
    }

    /// Whether it is a check or an item that has ended, which the run never looks at again.
    pub fn is_spent(&self) -> bool {
        match self.role {
            Role::Check { .. } | Role::Confirm { .. } => {
                self.is_over() || self.status == StepStatus::Cancelled
            }
            Role::Item { .. } => self.is_over(),
            Role::Planned | Role::Undo { .. } | Role::Call { .. } => false,
        }
    }

    /// Whether only its turn stands between it and its next attempt.
    pub(super) fn is_ready(&self) -> bool {
        matches!(self.status, StepStatus::Pending | StepStatus::Queued | StepStatus::Paused)
    }

    /// What it is waiting for, if it is.
    pub fn awaits(&self) -> Option<Awaited> {
        (self.status == StepStatus::Waiting).then(|| match self.wait {
            Some(Wait::Approval | Wait::Writes) => Awaited::Approval,
            Some(Wait::Confirm { .. }) => Awaited::Confirm,
            Some(Wait::Checks) => Awaited::Checks,
            Some(Wait::Lane) => Awaited::Lane,
            Some(Wait::Set) => self.waits.awaited(),
            Some(Wait::Items) => Awaited::Items,
            Some(Wait::Leftovers) => Awaited::Calls,
            Some(Wait::Once(_)) => Awaited::Once,
            None if self.delays.first().is_some_and(|delay| delay.cause == DelayCause::Rate) => {
                Awaited::Rate
            }
            None => Awaited::Timer,
        })
    }

    /// Whether it waits for the approval of its input, and so has done nothing yet.
    pub fn is_held(&self) -> bool {
        self.status == StepStatus::Waiting && self.wait == Some(Wait::Approval)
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
    pub(crate) fn take_on_resume(&self) -> u32 {
        self.take.wrapping_add(self.status.is_trouble().into())
    }

    /// How often the current or last round was attempted, pauses aside.
    pub fn attempts(&self) -> u32 {
        let has_run = self.clock.is_some() || self.round > 0;
        u32::from(has_run) + self.retries + self.crashes
    }

    /// Ends any wait, and gives the step a status that has none.
    pub(super) fn set_status(&mut self, status: StepStatus) {
        if (self.status.is_trouble() || self.status.is_finished()) && !status.is_trouble() {
            (self.began_at, self.stops) = (None, self.stops.saturating_add(1));
        }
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

    /// The number of the step that has started it.
    pub fn parent_number(&self) -> Option<u32> {
        self.parent.map(|parent| parent.number)
    }

    /// The same, if it is a call.
    pub fn caller(&self) -> Option<u32> {
        self.parent_number().filter(|_| self.role.is_call())
    }

    /// The handle of the run whose result it has, because of `once`.
    pub fn reused_from(&self) -> Option<&str> {
        self.once.as_ref()?.reused_from.as_deref()
    }

    /// Whether it has ended without stopping the run, as it also does if its parent gets its trouble.
    pub fn is_over(&self) -> bool {
        let handover = self.parent.map_or(Handover::Nothing, |parent| parent.handover);
        match self.status {
            StepStatus::Failed => handover >= Handover::Failures,
            StepStatus::Blocked => handover == Handover::Everything,
            status => status.is_finished() || status == StepStatus::Withdrawn,
        }
    }

    /// What a call that will go no further has come to.
    pub fn result(&self) -> CallResult {
        match (&self.output, &self.trouble) {
            (Some(output), _) => Ok(output.clone()),
            (_, Some(trouble)) if self.status.is_trouble() => Err(trouble.into()),
            _ if self.status == StepStatus::Withdrawn => {
                Err(CallFailure::of_host("withdrawn", "the call was withdrawn".to_owned()))
            }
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
