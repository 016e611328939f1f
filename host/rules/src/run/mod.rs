//! The rules of a run. Nothing here does I/O or reads a clock.
//!
//! A [`Machine`] is told what happened and what time it is. It answers with [`Change`]s for the
//! store to commit, and with rounds for the worker to launch once they are committed. While a run
//! has no owner, a [`Resumption`] applies what an operator has decided.

mod act;
mod actor;
mod agenda;
mod amend;
mod attempt;
mod call;
mod change;
mod clearance;
mod decision;
mod delay;
mod delta;
mod effect;
mod history;
mod ids;
mod inputs;
mod items;
mod lane;
mod launch;
mod lease;
mod machine;
mod made;
mod message;
mod notification;
mod objection;
mod once;
mod overrides;
mod record;
mod resolve;
mod resume;
mod role;
mod round_ledger;
mod snapshot;
mod status;
mod step;
mod stop;
#[cfg(test)]
mod tests;
mod undo;
mod verdict;
mod waits;

pub use act::{Act, Verb};
pub use actor::Actor;
pub use attempt::{Attempt, Ending};
pub use call::{CallFailure, CallResult, ToolCall};
pub use change::{Change, Level, LogLine, Output, Round, Standing};
pub use clearance::Clearance;
pub use decision::{Decision, HeldWrite};
pub use delay::{Delay, DelayCause};
pub use delta::{Deltas, Heap, HeapDelta, restore_state};
pub use effect::{Doubt, Effect, EffectId, Resolution};
pub use history::{Asked, CatchUp, History, Past, PastAsk, PastOutcome, Recorded, signal_content};
pub use ids::{RunId, WorkerId};
pub use items::{Cursor, ItemCounts, Items, UndoneItem};
pub use lane::{LaneRule, LaneState};
pub use launch::Launch;
pub use lease::{Hold, Lease, Leases, SharedLeases};
pub use machine::{Machine, Phase, Ruling, Transition, out_of};
pub use message::{Message, Signal};
pub use notification::{Notification, RunEvent};
pub use objection::Objection;
pub use once::{Claim, Once};
pub use overrides::{NewLimits, Overrides};
pub use record::{Run, Totals, Undoing};
pub use resume::Resumption;
pub use role::{Handover, Parent, Role, call_path};
pub use round_ledger::{Entry, Lookup, RoundLedger};
pub use snapshot::Snapshot;
pub use status::{Awaited, EffectStatus, Exhausted, Reason, Status, StepStatus, Trouble};
pub use step::{Cue, Step, Wait, Wake, step_key};
pub use stop::{Drain, Goal, PauseReport, StopRequest};
pub use waits::{Checkpoint, Event, Happened, Opening, Ticket, Waits, Wakes};
