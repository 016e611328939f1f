//! The host's side of one instance.

use std::sync::Arc;

use rand::SeedableRng;
use rand::rngs::ChaCha20Rng;
use stepwell_rules::base::Digest;
use stepwell_rules::base::caps::Caps;
use stepwell_rules::effect::{Answer, Request};
use stepwell_rules::plan::{Plan, Task};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use wasmtime::component::ResourceTable;
use wasmtime::{Result, format_err};

use super::memory::MemoryCap;
use super::wasi::{Clock, Wasi};
use crate::guest_call::GuestCall;

/// A task, with the plan that describes its tools.
pub type Toolbox = (Arc<Task>, Arc<Plan>);

pub struct Guest {
    pub messages: mpsc::UnboundedSender<GuestCall>,
    pub caps: Caps,
    pub toolbox: Option<Toolbox>,
    pub clock: Clock,
    pub seed: Digest,
    pub random: ChaCha20Rng,
    pub call_count: CallCount,
    pub wasi: Wasi,
    pub handles: ResourceTable,
    pub memory: MemoryCap,
}

impl Guest {
    /// Waits for the gate's answer. If the gate halts instead, the guest is dropped here.
    pub async fn ask(&mut self, request: Request) -> Result<Answer> {
        let (reply, answer) = oneshot::channel();
        self.messages.send(GuestCall::Effect(request, reply)).ok();
        let answer = answer.await.map_err(|_| format_err!("effects can be made only in `run`"))?;
        self.clock.advance_to(answer.at);
        Ok(answer)
    }
}

/// One of the independent streams that a round's seed gives.
pub fn random_stream(seed: Digest, name: &str) -> ChaCha20Rng {
    ChaCha20Rng::from_seed(Digest::of_parts([&seed.0, name.as_bytes()]).0)
}

/// A guest's calls to the host, since it was last given fuel.
pub struct CallCount {
    pub calls: usize,
    pub schema_checks: usize,
    /// The fuel that the count began with.
    pub fuel: u64,
    pub slice_began: Instant,
}

impl Default for CallCount {
    fn default() -> Self {
        Self { calls: 0, schema_checks: 0, fuel: 0, slice_began: Instant::now() }
    }
}
