//! What a guest asks of the task that drives it.

use stepwell_rules::effect::{Answer, Request};
use stepwell_rules::run::{Hold, Level};
use tokio::sync::oneshot;

use crate::std_imports::Misfit;

/// What a guest asks of the task that drives it.
pub enum GuestCall {
    Effect(Request, oneshot::Sender<Answer>),
    Misfit {
        schema: String,
        value: String,
        reply: oneshot::Sender<Misfit>,
    },
    /// A hold, or with `None` a release.
    Lease(String, Option<Hold>),
    Log(Level, String),
    /// A line of stderr.
    Stderr(String),
}
