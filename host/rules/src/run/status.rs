//! The words for where a run, a step or an effect stands. They are stored and printed as they are.

use serde::{Deserialize, Serialize};

use crate::base::caps::{self, OverCap};
use crate::base::{Json, text};
use crate::words;

words! {
    /// Where a run stands.
    Status {
        Queued = "queued",
        Running = "running",
        Waiting = "waiting",
        Pausing = "pausing",
        Paused = "paused",
        Cancelling = "cancelling",
        Blocked = "blocked",
        Failed = "failed",
        Done = "done",
        Cancelled = "cancelled",
    }
}

impl Status {
    /// All that are not final.
    pub const UNFINISHED: [Self; 8] = {
        use Status::{Blocked, Cancelling, Failed, Paused, Pausing, Queued, Running, Waiting};
        [Queued, Running, Waiting, Pausing, Paused, Cancelling, Blocked, Failed]
    };

    /// Whether the run's own steps will never run again.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Done | Self::Cancelled)
    }

    /// Whether the run has a result, though a failed one can be resumed.
    pub fn has_ended(self) -> bool {
        self.is_final() || self == Self::Failed
    }

    /// Whether the run has come to something by itself, and was not only paused.
    pub fn is_outcome(self) -> bool {
        self.has_ended() || self == Self::Blocked
    }

    /// Whether the run will go no further without an operator, or at all.
    pub fn is_stopped(self) -> bool {
        match self {
            Self::Paused | Self::Blocked | Self::Failed | Self::Done | Self::Cancelled => true,
            Self::Queued | Self::Running | Self::Waiting | Self::Pausing | Self::Cancelling => {
                false
            }
        }
    }
}

words! {
    /// Where a step stands.
    StepStatus {
        /// Not begun, or to be run again from the start.
        Pending = "pending",
        /// Ready for its next attempt.
        Queued = "queued",
        Running = "running",
        /// Asleep, backing off before a retry, or held by its [`Wait`](super::Wait).
        Waiting = "waiting",
        Paused = "paused",
        Blocked = "blocked",
        Failed = "failed",
        Done = "done",
        Skipped = "skipped",
        Cancelled = "cancelled",
        /// A call that had not started when its caller no longer wanted it.
        Withdrawn = "withdrawn",
    }
}

impl StepStatus {
    /// Whether steps that need this one may begin.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Done | Self::Skipped)
    }

    /// Whether this stops the run.
    pub fn is_trouble(self) -> bool {
        matches!(self, Self::Failed | Self::Blocked)
    }
}

words! {
    /// What a waiting run or step is waiting for. The first needs an operator most.
    Awaited {
        /// A step has stopped, and the run will once its other rounds have ended.
        Operator = "operator",
        Approval = "approval",
        Lane = "lane",
        Signal = "signal",
        /// Another call with the same `once` value.
        Once = "once",
        /// A grant's `rate`, or a `Retry-After`.
        Rate = "rate",
        Timer = "timer",
        /// The `confirm` of a write in doubt.
        Confirm = "confirm",
        Checks = "checks",
        Calls = "calls",
        Items = "items",
    }
}

words! {
    /// Where an effect stands.
    EffectStatus {
        /// It waits for approval, and has not been sent.
        Held = "held",
        /// Its intent is committed, and it may be on its way.
        Started = "started",
        /// It was answered, with any status.
        Done = "done",
        /// It took no effect and got no answer.
        Failed = "failed",
        InDoubt = "in-doubt",
    }
}

words! {
    /// Why a step failed or is blocked.
    Reason {
        Error = "error",
        Trap = "trap",
        BadInput = "bad-input",
        BadOutput = "bad-output",
        Denied = "denied",
        OutOfFuel = "out-of-fuel",
        Timeout = "timeout",
        Memory = "memory",
        Limit = "limit",
        Budget = "budget",
        Crashed = "crashed",
        InDoubt = "in-doubt",
        /// It was in doubt, and an operator has settled that.
        Resolved = "resolved",
        /// The run is in a backup, which does not know what it did afterwards.
        Restored = "restored",
        /// Calls wait for each other's `once` values.
        Deadlock = "deadlock",
        Diverged = "diverged",
        Precondition = "precondition",
        LeaseExpired = "lease-expired",
        MissingSecret = "missing-secret",
        /// The machine has run out of something.
        Shortage = "shortage",
    }
}

impl Reason {
    /// Whether it would stop any other step of the run just the same.
    pub(super) fn holds_for_all(self) -> bool {
        matches!(self, Self::Budget | Self::LeaseExpired | Self::MissingSecret | Self::Shortage)
    }

    /// Whether this is the step's own verdict (`failed`), and not the host's (`blocked`).
    pub(crate) fn is_failure(self) -> bool {
        matches!(self, Self::Error | Self::Trap | Self::BadInput | Self::BadOutput | Self::Denied)
    }
}

/// What stops a step, and with it the run.
#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    pub reason: Reason,
    pub message: String,
    /// Details from the step, for programs.
    pub data: Option<Json>,
}

impl Trouble {
    pub fn new(reason: Reason, message: impl AsRef<str>) -> Self {
        let message = text::clip(message.as_ref(), caps::MESSAGE_BYTES).into_owned();
        Self { reason, message, data: None }
    }

    /// The same, with what ran out as its data.
    pub fn because(self, cause: &Exhausted) -> Self {
        Self { data: serde_json::to_value(cause).ok().map(Json::from), ..self }
    }
}

/// What has run out, where the reason alone does not say.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exhausted {
    /// The run's budget with this key.
    Budget(String),
    /// The cap of a meter with this key.
    Meter(String),
}

impl Exhausted {
    /// Reads the data of a trouble.
    pub fn in_data(data: Option<&Json>) -> Option<Self> {
        serde_json::from_str(data?.as_str()).ok()
    }
}

impl From<OverCap> for Trouble {
    fn from(over: OverCap) -> Self {
        Self::new(Reason::Limit, over.to_string())
    }
}
