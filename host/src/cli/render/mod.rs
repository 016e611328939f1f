//! Reports as text for people. All foreign text is escaped here.

mod audit;
mod evidence;
mod exchange;
mod lane;
mod plan;
mod recurring;
mod run;
mod shell;
mod standing;
mod table;
mod tokens;
mod transcript;
mod undo;
mod wait;

pub use audit::{effects, history, requests, resolved, workers};
pub use evidence::{diagnosis, drill, replay};
pub use exchange::{exchange, request};
pub use lane::{lane, lane_stop, lanes};
pub use plan::{inspection, plan};
pub use recurring::{once_values, schedules};
pub use run::{details, introduction, items, line, list};
pub use shell::Shell;
pub use standing::standing;
pub use table::{count, table};
pub use tokens::tokens;
pub use transcript::conversation;
pub use undo::{dry_run, undo, writes};
pub use wait::{awaited, title, wait_advice};
