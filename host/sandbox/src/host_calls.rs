//! Watches a guest's calls to the host, which burn no fuel.

use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;
use wasmtime::{CallHook, CallHookHandler, Result, Store, StoreContextMut};

use super::guest::Guest;
use crate::guest::CallCount;

/// A guest that computes gives way this often, which is about once a millisecond at the slowest.
pub const YIELD_FUEL: u64 = 500_000;
/// A guest that keeps the host busy gives way after this long.
const TIME_SLICE: Duration = Duration::from_millis(1);

pub fn install(store: &mut Store<Guest>) -> Result<()> {
    store.call_hook_async(Hook);
    store.fuel_async_yield_interval(Some(YIELD_FUEL))
}

/// Sets the fuel, and counts calls from here on.
pub fn refuel(store: &mut Store<Guest>, fuel: u64) -> Result<()> {
    store.data_mut().call_count = CallCount { fuel, ..CallCount::default() };
    store.set_fuel(fuel)
}

struct Hook;

#[async_trait]
impl CallHookHandler<Guest> for Hook {
    async fn handle_call_event(
        &self,
        mut store: StoreContextMut<'_, Guest>,
        event: CallHook,
    ) -> Result<()> {
        if !matches!(event, CallHook::CallingHost) {
            return Ok(());
        }
        let fuel_left = store.get_fuel()?;
        let Guest { call_count, caps, .. } = store.data_mut();
        call_count.calls += 1;
        // Giving way for fuel is a call too, but not one that the guest has made.
        let yields = call_count.fuel.saturating_sub(fuel_left) / YIELD_FUEL;
        caps.host_calls.check(
            "the number of the round's calls to the host",
            call_count.calls.saturating_sub(yields as usize),
        )?;
        if call_count.slice_began.elapsed() >= TIME_SLICE {
            tokio::task::yield_now().await;
            call_count.slice_began = Instant::now();
        }
        Ok(())
    }
}
