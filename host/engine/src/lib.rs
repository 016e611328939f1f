//! Stepwell as a library: durable runs of sandboxed steps, inside your own service.
//!
//! Start with [`Settings`] and [`Stepwell`]. `examples/embed.rs` is a whole program.
//!
//! Inside, each module uses only those after it in this list: `drill`, `control`, `worker`, `load`,
//! `ledger`, `effect`, `store`, `schedule`, `token`, `settings`, `trace`, `model_reply`,
//! `json_rpc`, `os`.

mod control;
#[doc(hidden)]
pub mod drill;
mod effect;
mod helper;
#[doc(hidden)]
pub mod json_rpc;
mod ledger;
mod load;
mod model_reply;
#[doc(hidden)]
pub mod operator;
#[doc(hidden)]
pub mod os;
mod schedule;
mod settings;
#[cfg(test)]
#[path = "../../../tests/simulation/mod.rs"]
mod simulation;
mod store;
mod token;
mod trace;
mod worker;

pub use stepwell_rules::base::Json;
pub use stepwell_rules::base::caps::HostCaps;
pub use stepwell_rules::run::{Objection, RunId, Signal, Status};
pub use stepwell_sandbox::helper::{Helper, HelperAllocator};

pub use self::control::{Report, ResumeOptions, Started, Stepwell, Summary, Verdict};
pub use self::helper::run_helper_if_asked;
pub use self::load::{LoadedPlan, Loader};
pub use self::settings::{Secrets, Settings};
pub use self::store::Location;
pub use self::trace::Tracer;
pub use self::worker::{Worker, WorkerOptions};
