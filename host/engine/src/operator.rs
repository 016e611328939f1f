//! What the rest of the operator's verbs take and give. Their JSON is that of the commands.

pub use crate::control::{
    Advice, Choice, Committed, Diagnosis, Difference, EffectReport, LaneReport, LaneStop,
    ListedAct, ListedEffect, PlanHealth, Problem, Replay, ResumeReport, Resumed, StepReport,
    Timeline, UndoPreview, UndoReport, check_input_hash, stop_request,
};
pub use crate::load::{Admitted, Inspection};
pub use crate::store::{
    Drilled, EffectFilter, IfAbsent, LanePause, Poller, Purpose, Reading, RunFilter, RunLabel,
    Selection, WorkerReport, copy as copy_store,
};
