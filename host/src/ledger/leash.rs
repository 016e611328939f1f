//! What cuts an attempt short: a stop request, or its timeout.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::Halt;
use crate::base::Timestamp;
use crate::base::units::Span;
use crate::run::{Ending, Reason, StopRequest, Trouble};

/// The stop request on one run, shared by all that work on it.
#[derive(Clone, Default)]
pub struct StopSignal(watch::Sender<Option<StopRequest>>);

impl StopSignal {
    /// Merges a request into the signal.
    pub fn raise(&self, request: StopRequest) {
        self.0.send_if_modified(|current| {
            let merged = Some(request.merge(*current));
            std::mem::replace(current, merged) != merged
        });
    }

    pub fn current(&self) -> Option<StopRequest> {
        *self.0.borrow()
    }

    /// Waits until the request is no longer `known`.
    pub async fn changed_from(&self, known: Option<StopRequest>) {
        self.0.subscribe().wait_for(|current| *current != known).await.ok();
    }

    /// Waits until guests are cut and no effect may start.
    pub async fn cut(&self) {
        self.reach(|request| request.cut_at).await;
    }

    /// Waits for one of the request's deadlines, which a later request may bring forward.
    async fn reach(&self, deadline: fn(StopRequest) -> Timestamp) {
        loop {
            let known = self.current();
            tokio::select! {
                () = known.map_or(Timestamp(0), deadline).arrive(), if known.is_some() => return,
                () = self.changed_from(known) => {}
            }
        }
    }
}

/// A stop signal, together with one attempt's timeout.
pub struct Leash {
    signal: StopSignal,
    timeout: Duration,
    deadline: Instant,
}

impl Leash {
    /// Starts the timeout.
    pub fn new(signal: StopSignal, timeout: Duration) -> Self {
        Self { signal, timeout, deadline: Instant::now() + timeout }
    }

    /// Runs work that may be dropped at any point, unless the cut or the timeout comes first.
    pub async fn until_cut<T>(&self, work: impl Future<Output = T>) -> Result<T, Halt> {
        // A timer that is already due may still need a turn of the runtime to fire.
        self.check_time_left()?;
        tokio::select! {
            biased;
            () = self.signal.cut() => Err(Halt::End(Ending::Interrupted)),
            () = sleep_until(self.deadline) => Err(self.timed_out()),
            done = work => Ok(done),
        }
    }

    /// Fails if an effect that began now would be dropped at once.
    pub(super) fn check_time_left(&self) -> Result<(), Halt> {
        match self.signal.current() {
            Some(request) if request.drop_at <= Timestamp::now() => {
                Err(Halt::End(Ending::Interrupted))
            }
            _ if Instant::now() >= self.deadline => Err(self.timed_out()),
            _ => Ok(()),
        }
    }

    /// Runs an effect in flight, which a stop lets finish for as long as its budget allows.
    pub(super) async fn until_dropped<T>(&self, work: impl Future<Output = T>) -> Result<T, Halt> {
        tokio::select! {
            biased;
            done = work => Ok(done),
            () = self.signal.reach(|request| request.drop_at) => Err(Halt::End(Ending::Interrupted)),
            () = sleep_until(self.deadline) => Err(self.timed_out()),
        }
    }

    fn timed_out(&self) -> Halt {
        let message = format!("the round took longer than its timeout of {}", Span(self.timeout));
        Halt::End(Ending::Retry(Trouble::new(Reason::Timeout, message)))
    }
}
