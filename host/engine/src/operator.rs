//! What the rest of the operator's verbs take and give. Their JSON is that of the commands.

pub use crate::control::{
    Advice, AnswerReport, BodyReport, CallKey, Choice, Committed, Conversation, Count, Decided,
    Diagnosis, Difference, EffectReport, Exchange, Fate, Finding, Graph, InnerCall, ItemsReport,
    LaneReport, LaneStop, ListedAct, ListedEffect, NewSchedule, PlanHealth, Problem, Replay,
    RequestReport, ResolveOptions, Resolved, ResumeReport, Resumed, ScheduleReport, StepReport,
    Timeline, Turn, TurnCall, UndoPreview, UndoReport, check_input_hash, stop_request,
};
pub use crate::effect::{Login, is_too_short_for_a_secret, save_secret};
pub use crate::load::{Admitted, Inspection};
pub use crate::schedule::{Overlap, Timing, parse_time};
pub use crate::store::{
    Drilled, EffectFilter, EffectSet, IfAbsent, LanePause, OnceFilter, OnceReport, Poller, Purpose,
    Reading, RunFilter, RunLabel, Selection, WorkerReport, copy as copy_store,
};
pub use crate::token::{Role, Token};
pub use crate::worker::Notifier;
