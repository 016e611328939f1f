//! Changes to a stored run. A store applies them as they are, and decides nothing.

use serde::Serialize;

use super::status::words;
use super::{
    Effect, EffectId, Overrides, PauseReport, Reason, RunId, Status, Step, StopRequest, WorkerId,
};
use crate::base::{Digest, Json, Timestamp};

/// One change to the run that a commit names.
#[derive(Clone, Debug)]
pub enum Change {
    /// Gives the run to another owner, or to none, and raises its epoch.
    Transfer(Standing),
    /// Tells `running` from `waiting`, unless a request has set the status.
    Activity(Status),
    /// Sets the request, and the status that goes with it.
    Request(StopRequest),
    Overrides(Overrides),
    Output(Json),
    /// Stores a step, all but its input.
    Step(Step),
    /// Stores a step's input. It may be large, and never changes.
    Input {
        step: u32,
        input: Json,
    },
    Round(Round),
    Effect(Effect),
    /// Sets [`Effect::continued`].
    Continued(EffectId),
    /// Puts every `started` effect in doubt, with this note.
    DoubtStarted(&'static str),
    /// Stores the proven fate of an effect of any run, if it is still unsettled.
    Proof {
        run: RunId,
        effect: Effect,
    },
    Log(LogLine),
    Act(Act),
}

/// Where a run stands after a change of owner.
#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    pub owner: Option<WorkerId>,
    pub status: Status,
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

    /// A run taken from a worker that did not heed `request`, which anyone may now carry out.
    pub fn deposed(request: StopRequest) -> Self {
        Self { request: Some(request), due_at: Some(request.at), ..Self::at_rest(request.status()) }
    }
}

/// A round that has ended. With the run's seed and the ledger, it is enough to replay the round.
#[derive(Clone, Debug, PartialEq)]
pub struct Round {
    pub step: u32,
    pub round: u32,
    pub plugin: Digest,
    pub clock: Timestamp,
    pub fuel: u64,
    /// A hash of what the round returned.
    pub outcome: Digest,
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
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LogLine {
    #[serde(serialize_with = "Timestamp::as_text")]
    pub at: Timestamp,
    /// The step's path.
    pub step: String,
    pub round: u32,
    pub level: Level,
    pub message: String,
}

/// Something that an operator did to a run.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Act {
    #[serde(serialize_with = "Timestamp::as_text")]
    pub at: Timestamp,
    pub actor: String,
    /// The command, with the flags that matter.
    pub action: String,
    pub reason: Option<String>,
}
