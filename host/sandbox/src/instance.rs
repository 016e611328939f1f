//! Makes the wasmtime store of one instance.

use std::sync::Arc;

use stepwell_rules::base::caps::{Caps, HostCaps};
use stepwell_rules::base::{Digest, Timestamp};
use tokio::sync::mpsc;
use wasmtime::component::ResourceTable;
use wasmtime::{Engine, Result, Store};

use super::host_calls;
use super::memory::MemoryCap;
use super::wasi::{Clock, Wasi};
use crate::guest::{CallCount, Guest, Toolbox, random_stream};
use crate::guest_call::GuestCall;

/// What an instance starts with.
pub struct Setting {
    pub clock: Timestamp,
    pub seed: Digest,
    /// Whether the round has not been attempted before.
    pub is_first: bool,
    pub memory: u64,
    pub host_caps: Arc<HostCaps>,
    pub caps: Caps,
    pub toolbox: Option<Toolbox>,
}

impl Guest {
    /// A store with the start-up fuel in it, and the receiver of its guest's messages.
    pub fn store(
        engine: &Engine,
        setting: Setting,
    ) -> Result<(Store<Self>, mpsc::UnboundedReceiver<GuestCall>)> {
        let Setting { clock, seed, is_first, memory, host_caps, caps, toolbox } = setting;
        let (messages, inbox) = mpsc::unbounded_channel();
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(caps.handles.amount);
        let guest = Self {
            messages,
            caps,
            toolbox,
            clock: Clock::new(clock, is_first),
            seed,
            random: random_stream(seed, "host"),
            call_count: CallCount::default(),
            wasi: Wasi::default(),
            handles,
            memory: MemoryCap::new(memory, host_caps.clone()),
        };
        let mut store = Store::new(engine, guest);
        store.limiter(|guest| &mut guest.memory);
        store.set_hostcall_fuel(caps.host_call_bytes.amount);
        host_calls::refuel(&mut store, host_caps.start_fuel.amount as u64)?;
        host_calls::install(&mut store)?;
        Ok((store, inbox))
    }
}
