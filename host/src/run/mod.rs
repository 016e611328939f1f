//! The rules of a run. Nothing here does I/O or reads a clock.
//!
//! A [`Machine`] is told what happened and what time it is. It answers with [`Change`]s for the
//! store to commit, and with rounds for the worker to launch once they are committed. While a run
//! has no owner, a [`Resumption`] applies what an operator has decided.

mod agenda;
mod amend;
mod attempt;
mod call;
mod change;
mod clearance;
mod effect;
mod inputs;
mod lane;
mod lease;
mod letter;
mod machine;
mod overrides;
mod record;
mod resolve;
mod resume;
mod status;
mod step;
mod stop;
#[cfg(test)]
mod tests;
mod undo;
mod verdict;

pub use attempt::{Attempt, Ending, Launch};
pub use call::{CallFailure, CallResult, Claim, Invocation, ToolCall};
pub use change::{Act, Change, Level, LogLine, Round, Standing};
pub use clearance::Clearance;
pub use effect::{
    Answer, Effect, EffectId, ErrorCode, FolderEntry, Head, Impact, Kind, Resolution,
};
pub use lane::{LaneRule, Seat};
pub use lease::{Hold, Lease, Leases, SharedLeases};
pub use letter::{Letter, Signal};
pub use machine::{Machine, Phase, Transition, out_of};
pub use overrides::{NewLimits, Overrides};
pub use record::{Run, RunId, Snapshot, Totals, WorkerId};
pub use resume::{Objection, Resumption};
pub(crate) use status::words;
pub use status::{Awaited, EffectStatus, Exhausted, Reason, Status, StepStatus, Trouble};
pub use step::{Cue, Step, Wait, Wake, step_key};
pub use stop::{Drain, Goal, PauseReport, StopRequest};
pub use undo::Undoing;
