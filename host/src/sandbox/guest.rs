//! The host's side of one instance.

use std::sync::Arc;

use rand::SeedableRng;
use rand::rngs::ChaCha20Rng;
use tokio::sync::{mpsc, oneshot};
use wasmtime::component::ResourceTable;
use wasmtime::{Engine, Result, Store, format_err};

use super::memory::MemoryCap;
use super::meter::{self, Meter};
use super::wasi::{Clock, Wasi};
use crate::base::caps::{self, Caps};
use crate::base::{Digest, Timestamp};
use crate::ledger::Request;
use crate::plan::{Plan, Task};
use crate::run::{Answer, Hold, Level};

/// What a guest asks of the task that drives it.
pub enum Message {
    Effect(Request, oneshot::Sender<Answer>),
    /// A hold, or with `None` a release.
    Lease(String, Option<Hold>),
    Log(Level, String),
    /// A line of stderr.
    Complaint(String),
}

/// What an instance starts with.
pub struct Setting {
    pub clock: Timestamp,
    pub seed: Digest,
    /// Whether the round has not been attempted before.
    pub is_first: bool,
    pub memory: u64,
    pub caps: Caps,
    pub toolbox: Option<Toolbox>,
}

/// A task, with the plan that describes its tools.
pub type Toolbox = (Arc<Task>, Arc<Plan>);

pub struct Guest {
    pub messages: mpsc::UnboundedSender<Message>,
    pub caps: Caps,
    pub toolbox: Option<Toolbox>,
    pub clock: Clock,
    pub seed: Digest,
    pub random: ChaCha20Rng,
    pub meter: Meter,
    pub wasi: Wasi,
    pub handles: ResourceTable,
    memory: MemoryCap,
}

impl Guest {
    /// A store with the start-up fuel in it, and the receiver of its guest's messages.
    pub fn store(
        engine: &Engine,
        setting: Setting,
    ) -> Result<(Store<Self>, mpsc::UnboundedReceiver<Message>)> {
        let Setting { clock, seed, is_first, memory, caps, toolbox } = setting;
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
            meter: Meter::default(),
            wasi: Wasi::default(),
            handles,
            memory: MemoryCap::new(memory),
        };
        let mut store = Store::new(engine, guest);
        store.limiter(|guest| &mut guest.memory);
        store.set_hostcall_fuel(caps.host_call_bytes.amount);
        meter::refuel(&mut store, caps::host().start_fuel.amount as u64)?;
        meter::install(&mut store)?;
        Ok((store, inbox))
    }

    /// Waits for the gate's answer. If the gate halts instead, the guest is dropped here.
    pub async fn ask(&mut self, request: Request) -> Result<Answer> {
        let (reply, answer) = oneshot::channel();
        self.messages.send(Message::Effect(request, reply)).ok();
        let answer = answer.await.map_err(|_| format_err!("effects can be made only in `run`"))?;
        self.clock.advance_to(answer.at);
        Ok(answer)
    }
}

/// One of the independent streams that a round's seed gives.
pub fn random_stream(seed: Digest, name: &str) -> ChaCha20Rng {
    ChaCha20Rng::from_seed(Digest::of_parts([&seed.0, name.as_bytes()]).0)
}
