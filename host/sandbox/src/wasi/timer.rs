//! Timers on the guest's clock.

use std::time::Duration;

use async_trait::async_trait;
use stepwell_rules::base::Timestamp;
use wasmtime::component::{LinkerInstance, Resource};
use wasmtime::{Result, StoreContextMut};
use wasmtime_wasi::p2::{DynPollable, Pollable, subscribe};

use super::clock::{Clock, TICK};
use crate::guest::Guest;

struct Timer {
    clock: Clock,
    due_at: Timestamp,
}

#[async_trait]
impl Pollable for Timer {
    /// Never wakes by itself: `poll` sees the alarm, sleeps, and looks again.
    async fn ready(&mut self) {
        if self.clock.are_timers_held() {
            std::future::pending().await
        } else if self.clock.now() < self.due_at {
            self.clock.set_alarm(self.due_at);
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
