//! A worker. It owns a run from its claim until its driver lets go, whether it takes whatever is
//! due or only the runs that it is given.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use stepwell_rules::run::{Goal, Run, RunId, StopRequest, WorkerId};
use stepwell_sandbox::{Sandbox, clock};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::driver::Driver;
use super::executor::{Executor, Slot, WorkerOptions};
use super::listener::Listener;
use super::recover::Failed;
use crate::effect::Outside;
use crate::ledger::{Deposed, Notices, StopSignal};
use crate::store::{Poller, Store};

/// Executes runs. It counts as alive until it is dropped or its process dies.
pub struct Worker {
    pub(super) executor: Executor,
    pub(super) listener: Arc<Listener>,
    /// Raised once it hands back all that it drives.
    pub(super) leaving: StopSignal,
    /// The listener's task, and those that give up runs. They end with the worker.
    tasks: Mutex<JoinSet<()>>,
}

impl Worker {
    pub(crate) async fn start(
        store: Store,
        sandbox: Arc<Sandbox>,
        outside: Arc<dyn Outside>,
        concurrency: usize,
        options: WorkerOptions,
    ) -> Result<Arc<Self>> {
        let (listener, mut tasks) =
            (Arc::new(Listener::new(store.register().await?)), JoinSet::new());
        tasks.spawn(listener.clone().listen(store.clone()));
        let (id, slots) =
            (listener.registration.id().clone(), Arc::new(Semaphore::new(concurrency)));
        let executor =
            Executor { id, store, sandbox, outside, options, slots, outbox: Default::default() };
        Ok(Arc::new(Self {
            executor,
            listener,
            leaving: StopSignal::default(),
            tasks: tasks.into(),
        }))
    }

    /// What the store knows it by.
    pub fn id(&self) -> &WorkerId {
        &self.executor.id
    }

    /// Hands its runs back to the store within a budget, after which [`serve`](Self::serve)
    /// returns.
    pub fn drain(&self, budget: Duration) {
        self.leave(StopRequest::new(Goal::HandBack, clock::steady(), budget, false));
    }

    /// Drains every run that it drives, now or later, as a request to hand back says.
    pub fn leave(&self, request: StopRequest) {
        self.leaving.raise(request);
        self.listener.runs.lock().values().for_each(|notices| notices.stop.raise(request));
    }

    /// The request that it is leaving by, if it is.
    pub fn leaving(&self) -> Option<StopRequest> {
        self.leaving.current()
    }

    /// Whether it has been told to leave.
    pub fn is_leaving(&self) -> bool {
        self.leaving().is_some()
    }

    /// Executes a run that it has claimed at `epoch`, until it has let go of it or lost it. After
    /// an error, it leaves the run to others as soon as the store lets it.
    pub(crate) async fn execute(&self, run: RunId, epoch: u64, slot: Option<Slot>) -> Result<()> {
        let Err(error) = self.drive(run, epoch, slot).await else { return Ok(()) };
        let failed =
            Failed { store: self.executor.store.clone(), worker: self.id().clone(), run, epoch };
        // Boxed, or every run that waits for a slot would carry this large future.
        if !Box::pin(failed.block_if_full(&error)).await {
            let mut tasks = self.tasks.lock();
            while tasks.try_join_next().is_some() {}
            tasks.spawn(failed.give_up(self.leaving.clone()));
        }
        Err(error)
    }

    async fn drive(&self, run: RunId, epoch: u64, slot: Option<Slot>) -> Result<()> {
        let notices = Notices::new(self.listener.last_look.clone());
        self.listener.runs.lock().insert((run, epoch), notices.clone());
        self.leaving().into_iter().for_each(|request| notices.stop.raise(request));
        // The run is loaded only once it has a slot or news, so a long queue takes little memory.
        let slot = match slot {
            Some(slot) => Some(slot),
            None => tokio::select! {
                biased;
                () = notices.stop.changed_from(None) => None,
                () = notices.mail_after(0) => None,
                slot = self.executor.slots.clone().acquire_owned() => slot.ok(),
            },
        };
        let driven = Driver::drive(&self.executor, run, epoch, notices, slot).await;
        self.listener.runs.lock().remove(&(run, epoch));
        match driven {
            Err(error) if error.is::<Deposed>() => {
                tracing::warn!(%run, "{error}");
                self.executor.store.withdraw_sender(run, self.id()).await
            }
            driven => driven,
        }
    }

    /// Executes one run whenever no other live worker has it, until it has stopped or this is
    /// leaving.
    pub(crate) async fn attend(&self, id: RunId, mut owned_at: Option<u64>) -> Result<Run> {
        let (store, poller) = (&self.executor.store, Poller::start());
        loop {
            if let Some(epoch) = owned_at.take() {
                self.execute(id, epoch, None).await?;
            }
            let run = store.run(id).await?;
            if run.status.is_stopped() || self.is_leaving() {
                return Ok(run);
            } else if store.has_live_owner(&run).await? {
                poller.wait().await;
            } else {
                owned_at = store.claim_run(self.id(), &run).await?;
            }
        }
    }
}
