//! Reports as text for people. All foreign text is escaped here.

mod advice;
mod audit;
mod evidence;
mod lane;
mod plan;
mod remedy;
mod run;
mod shell;
mod standing;
mod table;
mod undo;
mod wait;

pub use audit::{effects, history, workers};
pub use evidence::{diagnosis, drill, replay};
pub use lane::{lane, lane_stop, lanes};
pub use plan::{inspection, plan};
pub use run::{details, introduction, line, list};
pub use shell::{Shell, quote};
pub use standing::standing;
pub use table::{headed, table};
pub use undo::{dry_run, undo, writes};
pub use wait::{awaited, title, wait_advice};

/// `1 step`, `2 steps`.
pub fn count(number: impl Into<u64>, noun: &str) -> String {
    match number.into() {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// The parts that are not empty, with a blank line between them.
fn paragraphs<const N: usize>(parts: [String; N]) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}
