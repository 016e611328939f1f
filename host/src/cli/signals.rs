//! Ctrl-C and SIGTERM.

use anyhow::Result;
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

/// For work that has to clean up after itself: tells whether a signal has come.
pub fn watch() -> Result<impl Fn() -> bool> {
    let mut interrupts = Interrupts::catch()?;
    let waiting = tokio::spawn(async move { interrupts.next(Goal::Pause).await });
    Ok(move || waiting.is_finished())
}
