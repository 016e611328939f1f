//! The one way from a step to the outside world.
//!
//! For each request the `gate` checks the grant and looks at what earlier attempts recorded. If
//! that has no answer, `send` commits an intent, makes the call, and commits its outcome.

mod approval;
mod deadlines;
mod gate;
mod live;
mod meter;
mod notices;
mod owned_run;
mod pace;
mod pending;
mod proof;
mod send;
mod watched;

pub use self::deadlines::{Deadlines, StopSignal};
pub use self::gate::LedgerGate;
pub use self::notices::{LastLook, Notices};
pub use self::owned_run::{Deposed, EffectBudget, OwnedRun};
pub use self::watched::Watched;
