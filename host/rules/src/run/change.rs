//! Changes to a stored run. A store applies them as they are, and decides nothing.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use schemars::JsonSchema;
use serde::Serialize;

use super::act::Act;
use super::{
    Awaited, CallResult, Cue, Effect, EffectId, Items, Leases, Message, Notification, Overrides,
    PauseReport, Reason, RunId, Status, Step, StopRequest, Undoing, WorkerId,
};
use crate::base::{Digest, Json, Timestamp};
use crate::effect::{Answer, Impact};
use crate::plan::{Labels, OnceValue, Plan};
use crate::words;

/// One change to the run that a commit names.
#[derive(Clone, Debug)]
pub enum Change {
    /// Gives the run to another owner, or to none, and raises its epoch.
    Transfer(Standing),
    /// Tells `queued`, `running` and `waiting` apart, unless a request has set the status.
    Activity(Status, Option<Awaited>),
    /// Adds to the run's request, and sets the status that goes with it. A run with no owner is
    /// due.
    Request(StopRequest),
    Overrides(Overrides),
    /// Gives the run another plan, with the plugins that are new in it. Its earlier plans and their
    /// plugins are kept for as long as the run is.
    Plan(Arc<Plan>, Vec<(Digest, Bytes)>),
    Undoing(Undoing),
    /// Stores the leases, unless a later version is there.
    Leases(Leases),
    Output(Output),
    /// Stores a step, all but its input.
    Step(Step),
    /// Stores a step that is to make an attempt, if its [`LaneRule`](super::LaneRule) has room.
    /// Otherwise stores it [`held`](Step::held), and says so in the receipt.
    Begin {
        step: Step,
        is_first: bool,
    },
    /// Stores a step's input, which may be large.
    Input {
        step: u32,
        input: Json,
    },
    /// Takes a step's input away, and keeps it for replays of the rounds before this one.
    Supersede {
        step: u32,
        round: u32,
    },
    /// Stores a delta of a step's state. The one at index 0 is a new base, and replaces all others.
    Delta {
        step: u32,
        index: u32,
        bytes: Bytes,
    },
    /// Lets the run be found by these.
    Label(Labels),
    /// Asks for the array of the outputs of a step's items. The receipt has it.
    Gather(Items),
    Round(Round),
    /// Leaves the calls with these numbers out of snapshots, now that no step waits for them.
    Retire(Range<u32>),
    /// Asks for a `once` value on behalf of a step. The receipt has the [`Claim`](super::Claim).
    Claim {
        step: u32,
        parent: Option<u32>,
        /// That of the tool, or the id of the plan's step.
        name: String,
        value: OnceValue,
    },
    /// Ends a call's claim, if it has one, and posts a message to each call that waits for it. A
    /// failure frees the value, unless the call or one under it has a write that may have landed.
    Settle {
        step: u32,
        value: OnceValue,
        result: CallResult,
    },
    /// Ends a step's claim or its wait for one, with no result, as it begins afresh.
    Free {
        step: u32,
        key: Digest,
    },
    /// Keeps all sends under the grants with this key back until a time.
    Hold {
        key: Digest,
        until: Timestamp,
    },
    /// Adds to a grant's meter, for the run and for the plan's day, in place of what was reserved.
    Metered {
        grant: String,
        amount: f64,
        /// Whether an answer has said so, and it is no estimate.
        is_reported: bool,
        reservation: Option<Digest>,
        at: Timestamp,
    },
    /// Forgets the input, the state and the rounds of the step with this number.
    Reset(u32),
    /// Removes the deltas of the step with this number.
    DropDeltas(u32),
    /// Forgets a step's last round, which is to be attempted again.
    Rewind {
        step: u32,
        round: u32,
    },
    /// Sets [`Effect::is_aside`] on a step's effects, and drops those that are held.
    SetAside {
        step: u32,
        from_round: u32,
    },
    Effect(Effect),
    /// Sets [`Effect::continued`].
    Continued(EffectId),
    /// Puts every `started` effect in doubt, with this note.
    DoubtStarted(&'static str),
    /// Puts a step's [open](Effect::is_open) writes in doubt. They keep their answers.
    DoubtOpen {
        step: u32,
    },
    /// Asks for the first of a step's writes in doubt. The receipt has it.
    FindDoubt {
        step: u32,
    },
    /// Stores what a `confirm` has found, if the write is still unsettled.
    Confirmed {
        write: EffectId,
        take: u32,
        found: Option<(Answer, Impact)>,
    },
    /// Records that a step's held writes will not be sent.
    DropHeld {
        step: u32,
    },
    /// Creates its run, or adds one to the count of its group.
    Notify(Box<Notification>),
    /// Stores the proven fate of an effect of any run, if it is still unsettled.
    Proof {
        run: RunId,
        effect: Effect,
    },
    /// Adds a message under the next number, and makes the run due if it waits with no owner.
    Post {
        message: Message,
        /// Remembered for as long as the run is.
        id: Option<String>,
    },
    /// Sets [`Run::mail_read`](super::Run::mail_read).
    MailRead(u64),
    /// Removes the message with this number.
    Consume(u64),
    Log(LogLine),
    Act(Act),
}

impl Change {
    /// Whether it raises the run's [revision](super::Run::revision). A message does not, or a
    /// stream of signals could keep every other act from ever applying.
    pub fn revises(&self) -> bool {
        !matches!(self, Self::Post { .. } | Self::Act(_))
    }

    /// The step that this stores, if any.
    pub fn step(&self) -> Option<&Step> {
        match self {
            Self::Step(step) | Self::Begin { step, .. } => Some(step),
            _ => None,
        }
    }
}

/// What a run has come to.
#[derive(Clone, Debug)]
pub enum Output {
    Whole(Json),
    /// An array that is too large to be kept in one piece.
    ByItem(Items),
}

/// Where a run stands after a change of owner.
#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    pub owner: Option<WorkerId>,
    pub status: Status,
    pub awaits: Option<Awaited>,
    pub reason: Option<Reason>,
    pub message: Option<String>,
    pub request: Option<StopRequest>,
    /// When any worker may claim the run. Set only if it has no owner.
    pub due_at: Option<Timestamp>,
    /// When the run became final.
    pub ended_at: Option<Timestamp>,
    /// `None` keeps the previous report.
    pub pause: Option<PauseReport>,
}

impl Standing {
    /// A run that nobody owns or may claim.
    pub fn at_rest(status: Status) -> Self {
        Self {
            owner: None,
            status,
            awaits: None,
            reason: None,
            message: None,
            request: None,
            due_at: None,
            ended_at: None,
            pause: None,
        }
    }

    /// A run that `owner` is about to execute, or else the first worker that comes.
    pub fn queued(owner: Option<WorkerId>, now: Timestamp) -> Self {
        Self { due_at: owner.is_none().then_some(now), owner, ..Self::at_rest(Status::Queued) }
    }

    /// A run that its worker has not let go of properly. Anyone may take it, and carry out its
    /// request.
    pub fn abandoned(request: Option<StopRequest>, now: Timestamp) -> Self {
        let status = request.map_or(Status::Queued, |request| request.status());
        Self { request, status, ..Self::queued(None, now) }
    }
}

/// A round that has ended. With the run's seed and the ledger, it is enough to replay the round.
#[derive(Clone, Debug, PartialEq)]
pub struct Round {
    pub step: u32,
    pub round: u32,
    /// The step's restarts at the time, which went into the round's seed.
    pub restarts: u32,
    /// The hash of the plan that the run had then, which pins the plugin and the grants.
    pub plan: Digest,
    pub clock: Timestamp,
    pub cue: Cue,
    pub fuel: u64,
    /// How long the attempt took that ended it.
    pub took_ms: u64,
    /// A hash of what the round returned.
    pub outcome: Digest,
    /// Its input, if the step has had another since. The store fills this in.
    pub former_input: Option<Json>,
}

words! {
    /// How much a log line matters.
    Level {
        Debug = "debug",
        Info = "info",
        Warn = "warn",
        Error = "error",
    }
}

/// A line of a step's log, from the step or from the host.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct LogLine {
    #[serde(serialize_with = "Timestamp::as_text")]
    pub at: Timestamp,
    /// The step's path.
    pub step: String,
    pub round: u32,
    pub level: Level,
    pub message: String,
}
