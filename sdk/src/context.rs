//! What a round may know about itself and the world. All of it is the same on every attempt.

use std::cell::RefCell;
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;

use crate::step::decode;
use crate::{Result, host, tools};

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
    /// What ended the previous round's wait.
    pub wake: Wake,
    /// This step's renewable [leases](crate::leases) that have run out. Take them again before
    /// relying on them.
    pub expired_leases: Vec<String>,
}

/// What ended a wait.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wake {
    /// This is the first round, there was no wait, or a sleep is over.
    #[default]
    Ready,
    /// The oldest queued signal that the step waited for.
    Signal(Signal),
    /// No such signal came in time.
    TimedOut,
    /// One for each [tool call](crate::tools), in the order asked.
    Results(Vec<Result<tools::Output>>),
}

/// What `stepwell signal` sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signal {
    /// The signal's name.
    pub name: String,
    pub(crate) payload: String,
}

impl Signal {
    /// The payload, which is `null` if none was given.
    pub fn payload<T: DeserializeOwned>(&self) -> Result<T> {
        decode("signal's payload", &self.payload)
    }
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
