//! Ctrl-C and SIGTERM.

use anyhow::{Result, bail};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::base::Timestamp;
use crate::run::{Goal, StopRequest};

/// While this lives, the two signals no longer end the process.
pub struct Interrupts {
    interrupt: Signal,
    terminate: Signal,
    seen: bool,
}

/// A signal, as a request to stop.
pub struct Interrupt {
    pub request: StopRequest,
    /// Whether it is a second one, which means `--now`.
    pub is_urgent: bool,
}

impl Interrupts {
    pub fn catch() -> Result<Self> {
        let (interrupt, terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        Ok(Self { interrupt, terminate, seen: false })
    }

    pub async fn next(&mut self, goal: Goal) -> Interrupt {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
        let is_urgent = std::mem::replace(&mut self.seen, true);
        let request =
            StopRequest::new(goal, Timestamp::now(), StopRequest::DEFAULT_BUDGET, is_urgent);
        Interrupt { request, is_urgent }
    }
}

/// Runs work that is safe to drop. Signals that were caught once never end the process again.
pub async fn unless_interrupted<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut interrupts = Interrupts::catch()?;
    tokio::select! {
        done = work => done,
        _ = interrupts.next(Goal::Pause) => bail!("interrupted"),
    }
}
