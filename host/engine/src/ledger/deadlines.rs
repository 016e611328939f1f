//! From when an attempt may act, and what cuts it short: a stop request, or its timeout.

use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use stepwell_rules::base::Timestamp;
use stepwell_rules::base::units::Span;
use stepwell_rules::run::{Ending, Reason, StopRequest, Trouble};
use stepwell_sandbox::{Halt, clock};
use tokio::time::{Instant, sleep_until};

use super::Watched;

/// For about so long a guest may compute before it may act. Its lane may have no room for it.
const HEAD_START: Duration = Duration::from_millis(1);

/// The stop request on one run or one attempt, shared by all that work on it.
#[derive(Clone, Default)]
pub struct StopSignal(Watched<Option<StopRequest>>);

impl StopSignal {
    /// Merges a request into the signal.
    pub fn raise(&self, request: StopRequest) {
        self.0.update(|current| Some(request.merge(current)));
    }

    pub fn current(&self) -> Option<StopRequest> {
        self.0.get()
    }

    /// Waits until the request is no longer `known`.
    pub async fn changed_from(&self, known: Option<StopRequest>) {
        self.0.wait_for(|current| current != known).await;
    }

    /// Waits for one of the request's deadlines, which a later request may bring forward.
    async fn reach(&self, deadline: fn(StopRequest) -> Timestamp) {
        loop {
            let known = self.current();
            tokio::select! {
                biased;
                () = clock::sleep_until_steady(known.map_or(Timestamp(0), deadline)), if known.is_some() => return,
                () = self.changed_from(known) => {}
            }
        }
    }
}

/// The stop signals of an attempt's run and of its lane, together with its timeout.
pub struct Deadlines {
    signals: [StopSignal; 2],
    /// Set once the checkpoint that begins it is synced, and has met nothing that forbids it.
    may_act: Watched<bool>,
    began: Instant,
    timeout: Duration,
    deadline: Mutex<Instant>,
}

impl Deadlines {
    pub fn new(signals: [StopSignal; 2], may_act: Watched<bool>, timeout: Duration) -> Self {
        let began = Instant::now();
        Self { signals, may_act, began, timeout, deadline: (began + timeout).into() }
    }

    /// For a replay, which waits for no checkpoint and which no request stops.
    pub fn timeout_only(timeout: Duration) -> Self {
        Self::new(Default::default(), Watched::new(true), timeout)
    }

    /// Waits until the attempt may act. A slow store is not its fault, so this is no part of the timeout.
    pub async fn until_it_may_act(&self) {
        if !self.may_act.get() {
            let since = Instant::now();
            self.may_act.wait_for(|may_act| may_act).await;
            *self.deadline.lock() += since.elapsed();
        }
    }

    /// Runs work that comes before the attempt, unless it is cut. The timeout starts after it.
    pub async fn off_the_clock<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let done = tokio::select! {
            biased;
            () = self.reach(|request| request.cut_at) => None,
            done = work => Some(done),
        };
        *self.deadline.get_mut() = Instant::now() + self.timeout;
        done
    }

    /// Runs work that may be dropped at any point, unless the cut or the timeout comes first.
    pub async fn until_cut<T>(&self, work: impl Future<Output = T>) -> Result<T, Halt> {
        let mut work = pin!(work);
        if !self.may_act.get() {
            if self.began.elapsed() < HEAD_START
                && let Some(done) = work.as_mut().now_or_never()
            {
                return Ok(done);
            }
            self.until_it_may_act().await;
        }
        // A timer that is already due may still need a turn of the runtime to fire.
        self.check_time_left()?;
        tokio::select! {
            biased;
            () = self.reach(|request| request.cut_at) => Err(Halt::End(Ending::Interrupted)),
            done = work => Ok(done),
            // Last, since to set a timer may wake another thread.
            () = sleep_until(self.deadline()) => Err(self.timed_out()),
        }
    }

    fn deadline(&self) -> Instant {
        *self.deadline.lock()
    }

    pub(super) fn timeout(&self) -> Duration {
        self.timeout
    }

    /// Waits a little before a send.
    pub(super) async fn back_off(&self, delay: Duration) -> Result<(), Halt> {
        self.until_cut(clock::sleep_until_steady(clock::steady() + delay)).await
    }

    /// Waits in place of a parking. So this is no part of the timeout, and a stop does not sit it out.
    pub(super) async fn stand_by(&self, delay: Duration) -> Result<(), Halt> {
        *self.deadline.lock() += delay;
        tokio::select! {
            biased;
            () = self.reach(|request| request.at) => Err(Halt::End(Ending::Interrupted)),
            waited = self.back_off(delay) => waited,
        }
    }

    /// Whether a stop has reached the stage at which effects in flight are dropped.
    pub(super) fn is_past_drop(&self) -> bool {
        let mut requests = self.signals.iter().filter_map(StopSignal::current);
        requests.any(|request| request.drop_at <= clock::steady())
    }

    /// Fails if an effect that began now would be dropped at once.
    pub(super) fn check_time_left(&self) -> Result<(), Halt> {
        if self.is_past_drop() {
            return Err(Halt::End(Ending::Interrupted));
        }
        if Instant::now() >= self.deadline() { Err(self.timed_out()) } else { Ok(()) }
    }

    /// Runs an effect in flight, which a stop lets finish for as long as its budget allows.
    pub(super) async fn until_dropped<T>(&self, work: impl Future<Output = T>) -> Result<T, Halt> {
        tokio::select! {
            biased;
            done = work => Ok(done),
            () = self.reach(|request| request.drop_at) => Err(Halt::End(Ending::Interrupted)),
            () = sleep_until(self.deadline()) => Err(self.timed_out()),
        }
    }

    async fn reach(&self, deadline: fn(StopRequest) -> Timestamp) {
        let [run, lane] = &self.signals;
        tokio::select! {
            biased;
            () = run.reach(deadline) => {}
            () = lane.reach(deadline) => {}
        }
    }

    fn timed_out(&self) -> Halt {
        let message = format!("the round took longer than its timeout of {}", Span(self.timeout));
        Halt::End(Ending::Retry(Trouble::new(Reason::Timeout, message)))
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn work_beyond_the_head_start_waits_for_the_checkpoint_and_keeps_its_whole_timeout() {
        let (began, may_act) = (Instant::now(), Watched::new(false));
        let deadlines = Deadlines::new(Default::default(), may_act.clone(), 3 * SECOND);
        deadlines.until_cut(async {}).await.unwrap();
        assert_eq!(began.elapsed(), Duration::ZERO);

        let two_turns = deadlines.until_cut(async {
            sleep(SECOND).await;
            sleep(SECOND).await;
        });
        let commit = async {
            sleep(60 * SECOND).await;
            may_act.update(|_| true);
        };
        tokio::join!(two_turns, commit).0.unwrap();
        assert_eq!(began.elapsed(), 61 * SECOND);
        assert!(deadlines.until_cut(sleep(3 * SECOND)).await.is_err());
    }
}
