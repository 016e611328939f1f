//! The guest's time. It moves when an effect is answered or a sleep ends, and at no other moment.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use wasmtime::component::{LinkerInstance, Resource};
use wasmtime::{Result, StoreContextMut};
use wasmtime_wasi::p2::{DynPollable, Pollable, subscribe};
use wasmtime_wasi::{HostMonotonicClock, HostWallClock};

use crate::base::Timestamp;
use crate::sandbox::guest::Guest;

const TICK: Duration = Duration::from_millis(1);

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

    /// The earliest timer that was not due, of those that were polled since the last call.
    pub(super) fn take_alarm(&self) -> Option<Timestamp> {
        self.0.lock().alarm.take()
    }

    /// A later attempt starts from the first one's time. So it waits only for what is left of a
    /// sleep, and not at all for one that an earlier attempt got through.
    pub(super) async fn sleep_until(&self, time: Timestamp) {
        let is_first_attempt = self.0.lock().is_first_attempt;
        if is_first_attempt { Timestamp::now() + (time - self.now()) } else { time }.arrive().await;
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

struct Timer {
    clock: Clock,
    due_at: Timestamp,
}

#[async_trait]
impl Pollable for Timer {
    /// Never wakes by itself: `poll` sees the alarm, sleeps, and looks again.
    async fn ready(&mut self) {
        if self.clock.0.lock().are_timers_held {
            std::future::pending().await
        } else if self.clock.now() < self.due_at {
            let alarm = self.clock.take_alarm().map_or(self.due_at, |alarm| alarm.min(self.due_at));
            self.clock.0.lock().alarm = Some(alarm);
            std::future::pending().await
        }
    }
}

pub fn replace(clock: &mut LinkerInstance<'_, Guest>) -> Result<()> {
    clock.func_wrap("subscribe-instant", |store, (nanos,)| timer(store, Timestamp(0), nanos))?;
    clock.func_wrap("subscribe-duration", |store: StoreContextMut<'_, Guest>, (nanos,)| {
        let now = store.data().clock.now();
        timer(store, now, nanos)
    })
}

fn timer(
    mut store: StoreContextMut<'_, Guest>,
    from: Timestamp,
    nanos: u64,
) -> Result<(Resource<DynPollable>,)> {
    let guest = store.data_mut();
    let due_at = from + Duration::from_millis(nanos.div_ceil(TICK.as_nanos() as u64));
    let timer = guest.handles.push(Timer { clock: guest.clock.clone(), due_at })?;
    Ok((subscribe(&mut guest.handles, timer)?,))
}
