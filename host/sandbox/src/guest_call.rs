//! What a guest asks of the task that drives it.

use stepwell_rules::effect::{Answer, Request};
use stepwell_rules::run::{Hold, Level};
use tokio::sync::oneshot;

/// What a guest asks of the task that drives it.
pub enum GuestCall {
    Effect(Request, oneshot::Sender<Answer>),
    /// A hold, or with `None` a release.
    Lease(String, Option<Hold>),
    Log(Level, String),
    /// A line of stderr.
    Stderr(String),
}
