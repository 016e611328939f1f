//! The host's side of one instance.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use rand::SeedableRng;
use rand::rngs::ChaCha20Rng;
use tokio::sync::{mpsc, oneshot};
use wasmtime::component::ResourceTable;
use wasmtime::{Engine, Result, Store, format_err};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::memory::MemoryCap;
use super::wasi;
use crate::base::{Digest, Timestamp, caps};
use crate::ledger::Request;
use crate::run::{Answer, Hold, Level};

/// For instantiating and for `describe`. Instantiation costs differ by platform, so they are kept
/// apart from a round's fuel.
pub const STARTUP_FUEL: u64 = 1_000_000_000;
/// A busy guest gives way this often, which is about once a millisecond at the slowest.
const YIELD_FUEL: u64 = 500_000;
/// What one call may copy out of the guest. Above every finer cap, so that those speak first.
pub const CALL_BYTES: usize = 4 * caps::DOCUMENT.0;
/// WASI streams and pollables live in the host's memory.
pub const MAX_HANDLES: usize = 10_000;

/// What a guest asks of the task that drives it.
pub enum Message {
    Effect(Request, oneshot::Sender<Answer>),
    /// A hold, or with `None` a release.
    Lease(String, Option<Hold>),
    Log(Level, String),
    /// A line of stderr.
    Complaint(String),
}

/// The guest's time, which only the ledger moves.
#[derive(Clone)]
pub struct Clock(Arc<AtomicI64>);

impl Clock {
    pub fn now(&self) -> Timestamp {
        Timestamp(self.0.load(Ordering::Relaxed))
    }
}

pub struct Guest {
    pub messages: mpsc::UnboundedSender<Message>,
    pub clock: Clock,
    pub random: ChaCha20Rng,
    seed: Digest,
    memory: MemoryCap,
    /// Made on first use, since most guests never touch WASI.
    wasi: Option<WasiCtx>,
    handles: ResourceTable,
}

impl Guest {
    /// A store with the start-up fuel in it, and the receiver of its guest's messages.
    pub fn store(
        engine: &Engine,
        clock: Timestamp,
        seed: Digest,
        memory: u64,
    ) -> Result<(Store<Self>, mpsc::UnboundedReceiver<Message>)> {
        let (messages, inbox) = mpsc::unbounded_channel();
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(MAX_HANDLES);
        let guest = Self {
            messages,
            clock: Clock(Arc::new(clock.0.into())),
            random: random_stream(seed, "host"),
            seed,
            memory: MemoryCap::new(memory),
            wasi: None,
            handles,
        };
        let mut store = Store::new(engine, guest);
        store.limiter(|guest| &mut guest.memory);
        store.set_hostcall_fuel(CALL_BYTES);
        store.set_fuel(STARTUP_FUEL)?;
        store.fuel_async_yield_interval(Some(YIELD_FUEL))?;
        Ok((store, inbox))
    }

    /// Waits for the gate's answer. If the gate halts instead, the guest is dropped here.
    pub async fn ask(&mut self, request: Request) -> Result<Answer> {
        let (reply, answer) = oneshot::channel();
        self.messages.send(Message::Effect(request, reply)).ok();
        let answer = answer.await.map_err(|_| format_err!("effects can be made only in `run`"))?;
        self.clock.0.store(answer.at.0, Ordering::Relaxed);
        Ok(answer)
    }
}

/// One of the independent streams that a round's seed gives.
pub fn random_stream(seed: Digest, name: &str) -> ChaCha20Rng {
    ChaCha20Rng::from_seed(Digest::of_parts([&seed.0, name.as_bytes()]).0)
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let ctx =
            self.wasi.get_or_insert_with(|| wasi::context(&self.clock, self.seed, &self.messages));
        WasiCtxView { ctx, table: &mut self.handles }
    }
}
