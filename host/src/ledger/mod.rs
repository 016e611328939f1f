//! The one way from a step to the outside world.
//!
//! A [`Gate`] serves one attempt at a round. For each [`Request`] it checks the grant (`permit`),
//! looks at what earlier attempts recorded (`book`), and either answers from the record or commits
//! an intent, performs the call and records the outcome (`courier`).

mod address;
mod book;
mod call;
mod courier;
mod gate;
mod journal;
mod leash;
mod link;
mod meter;
mod notices;
mod outside;
mod permit;
mod proof;

pub use call::{Call, FileOp, Refusal, Request};
pub use gate::{Gate, LiveGate, ReplayGate};
pub use leash::{Leash, StopSignal};
pub use link::{Allowance, Deposed, RunLink};
pub use notices::{LastLook, Notices};
pub use outside::{
    Channel, Finding, Outside, Sent, Staging, Unopened, World, check_grant, check_secrets,
    remove_staged, warden,
};
pub use permit::Permits;

use crate::run::{Ending, Reason, Trouble};

/// Why the guest must not go on.
#[derive(Debug)]
pub enum Halt {
    /// The attempt is over, like this.
    End(Ending),
    /// The store failed, or the run has changed hands. Nothing more can be recorded.
    Fault(anyhow::Error),
}

impl Halt {
    fn blocked(reason: Reason, message: impl AsRef<str>) -> Self {
        Trouble::new(reason, message).into()
    }
}

impl From<Trouble> for Halt {
    fn from(trouble: Trouble) -> Self {
        Self::End(Ending::Stopped(trouble))
    }
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::Fault(error)
    }
}
