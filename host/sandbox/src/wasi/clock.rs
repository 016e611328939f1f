//! The guest's time. It moves when an effect is answered or a sleep ends, and at no other moment.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use stepwell_rules::base::Timestamp;
use wasmtime_wasi::{HostMonotonicClock, HostWallClock};

use crate::clock;

pub(super) const TICK: Duration = Duration::from_millis(1);

#[derive(Clone)]
pub struct Clock(Arc<Mutex<State>>);

struct State {
    now: Timestamp,
    is_first_attempt: bool,
    /// The earliest timer that was looked at and found not to be due.
    alarm: Option<Timestamp>,
    are_timers_held: bool,
}

impl Clock {
    pub fn new(now: Timestamp, is_first_attempt: bool) -> Self {
        Self(Arc::new(Mutex::new(State {
            now,
            is_first_attempt,
            alarm: None,
            are_timers_held: false,
        })))
    }

    pub fn now(&self) -> Timestamp {
        self.0.lock().now
    }

    pub fn advance_to(&self, time: Timestamp) {
        let mut state = self.0.lock();
        state.now = state.now.max(time);
    }

    /// Lets `look` see every timer as not due.
    pub(super) fn holding_timers<T>(&self, look: impl FnOnce() -> T) -> T {
        self.0.lock().are_timers_held = true;
        let seen = look();
        self.0.lock().are_timers_held = false;
        seen
    }

    pub(super) fn are_timers_held(&self) -> bool {
        self.0.lock().are_timers_held
    }

    /// Notes a timer that is not due.
    pub(super) fn set_alarm(&self, due_at: Timestamp) {
        let alarm = &mut self.0.lock().alarm;
        *alarm = Some(alarm.map_or(due_at, |earlier| earlier.min(due_at)));
    }

    /// The earliest timer that was not due, of those that were polled since the last call.
    pub(super) fn take_alarm(&self) -> Option<Timestamp> {
        self.0.lock().alarm.take()
    }

    /// A later attempt starts from the first one's time. So it waits only for what is left of a
    /// sleep, and not at all for one that an earlier attempt got through.
    pub(super) async fn sleep_until(&self, time: Timestamp) {
        let is_first_attempt = self.0.lock().is_first_attempt;
        let end = if is_first_attempt { clock::now() + (time - self.now()) } else { time };
        clock::sleep_until(end).await;
        self.advance_to(time);
    }
}

impl HostWallClock for Clock {
    fn resolution(&self) -> Duration {
        TICK
    }

    fn now(&self) -> Duration {
        Self::now(self).since_epoch()
    }
}

impl HostMonotonicClock for Clock {
    fn resolution(&self) -> u64 {
        TICK.as_nanos() as u64
    }

    fn now(&self) -> u64 {
        Self::now(self).since_epoch().as_nanos().try_into().unwrap_or(u64::MAX)
    }
}
