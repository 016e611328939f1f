//! The rules of a run. Nothing here does I/O or reads a clock.
//!
//! A [`Machine`] is told what happened and what time it is. It answers with [`Change`]s for the
//! store to commit, and with rounds for the worker to launch once they are committed. While a run
//! has no owner, a [`Resumption`] applies what an operator has decided.

mod act;
mod agenda;
mod amend;
mod attempt;
mod call;
mod change;
mod clearance;
mod effect;
mod ids;
mod inputs;
mod lane;
mod launch;
mod lease;
mod machine;
mod message;
mod objection;
mod overrides;
mod record;
mod resolve;
mod resume;
mod round_ledger;
mod snapshot;
mod status;
mod step;
mod stop;
#[cfg(test)]
mod tests;
mod undo;
mod verdict;

pub use act::{Act, Verb};
pub use attempt::{Attempt, Ending};
pub use call::{CallFailure, CallResult, Claim, Invocation, ToolCall};
pub use change::{Change, Level, LogLine, Round, Standing};
pub use clearance::Clearance;
pub use effect::{Effect, EffectId, Resolution};
pub use ids::{RunId, WorkerId};
pub use lane::{LaneRule, LaneState};
pub use launch::Launch;
pub use lease::{Hold, Lease, Leases, SharedLeases};
pub use machine::{Machine, Phase, Transition, out_of};
pub use message::{Message, Signal};
pub use objection::Objection;
pub use overrides::{NewLimits, Overrides};
pub use record::{Run, Totals, Undoing};
pub use resume::Resumption;
pub use round_ledger::{Entry, Lookup, RoundLedger};
pub use snapshot::Snapshot;
pub use status::{Awaited, EffectStatus, Exhausted, Reason, Status, StepStatus, Trouble};
pub use step::{Cue, Step, Wait, Wake, step_key};
pub use stop::{Drain, Goal, PauseReport, StopRequest};
