//! What all runs of one worker share.

use std::sync::Arc;
use std::time::Duration;

use stepwell_rules::run::{Change, RunId, WorkerId};
use stepwell_sandbox::Sandbox;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::notifications::Outbox;
use crate::effect::Outside;
use crate::store::Store;

/// The right of one run to execute rounds.
pub type Slot = OwnedSemaphorePermit;

type Observer = Box<dyn Fn(RunId, &Change) + Send + Sync>;

/// How a worker behaves.
pub struct WorkerOptions {
    /// The longest sleep for which a run is kept, and not left in the store for any worker.
    pub patience: Duration,
    /// Told of each change to a step or to a run's status, once it is committed.
    pub observer: Observer,
}

impl Default for WorkerOptions {
    fn default() -> Self {
        // Leaving a run in the store and loading it again is not worth it for a shorter sleep.
        Self { patience: Duration::from_secs(1), observer: Box::new(|_, _| {}) }
    }
}

pub struct Executor {
    pub id: WorkerId,
    pub store: Store,
    pub sandbox: Arc<Sandbox>,
    pub outside: Arc<dyn Outside>,
    pub options: WorkerOptions,
    pub slots: Arc<Semaphore>,
    pub outbox: Outbox,
}
