//! What a round may know about itself and the world. All of it is the same on every attempt.

use std::cell::RefCell;
use std::time::{Duration, SystemTime};

use crate::bindings::stepwell::plugin::host;

/// Where in a run the current round stands.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Context {
    /// The run's id.
    pub run: String,
    /// The step's path within the run.
    pub step: String,
    /// Unique to this step of this run, as 64 hex digits.
    pub key: String,
    /// Counts from 0.
    pub round: u32,
}

thread_local! {
    pub(crate) static CURRENT: RefCell<Context> = RefCell::default();
}

/// The current round's context.
pub fn context() -> Context {
    CURRENT.with_borrow(Context::clone)
}

/// The time at which the round began, or at which its latest effect was answered.
pub fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(host::now_unix_ms())
}

/// Random bytes, at most 1 MiB in one call.
pub fn random(len: u32) -> Vec<u8> {
    host::random(len)
}
