//! The rules of a run. Nothing here does I/O or reads a clock.
//!
//! A [`Machine`] is told what happened and what time it is. It answers with [`Change`]s for the
//! store to commit, and with rounds for the worker to launch once they are committed.

mod attempt;
mod change;
mod effect;
mod machine;
mod record;
mod release;
mod resume;
mod status;
mod stop;
#[cfg(test)]
mod tests;
mod verdict;

pub use attempt::{Attempt, Ending, Launch};
pub use change::{Act, Change, Level, LogLine, Round, Standing};
pub use effect::{
    Answer, Effect, EffectId, ErrorCode, FolderEntry, Head, Impact, Kind, Resolution,
};
pub use machine::{Machine, Phase, Transition, out_of};
pub use record::{Overrides, Run, RunId, Snapshot, Step, Totals, WorkerId, step_key};
pub use resume::resume;
pub use status::{EffectStatus, Reason, Status, StepStatus, Trouble};
pub use stop::{Goal, PauseReport, StopRequest};
