//! The operator's verbs, a file for each, as methods of [`Stepwell`].

mod advice;
mod audit;
mod doctor;
mod each;
mod execute;
mod find;
mod handle;
mod lanes;
mod observe;
mod record;
mod replay;
mod report;
mod resolve;
mod resume;
mod shapes;
mod staged;
mod start;
mod steer;
mod stop;
mod timeline;
mod undo;

pub use self::audit::{ListedAct, ListedEffect};
pub use self::doctor::{Diagnosis, PlanHealth, Problem};
pub use self::handle::{Stepwell, Verdict};
pub use self::lanes::{LaneReport, LaneStop};
pub use self::observe::Committed;
pub(crate) use self::record::{Record, RoundRecord};
pub use self::replay::{Difference, Replay};
pub use self::resume::{ResumeOptions, ResumeReport, Resumed};
pub use self::shapes::{Advice, Choice, EffectReport, Report, StepReport, Summary};
pub use self::start::Started;
pub use self::steer::check_input_hash;
pub use self::stop::stop_request;
pub use self::timeline::Timeline;
pub use self::undo::{UndoPreview, UndoReport};
