//! Executes runs: claims them, drives their rounds, and drains them when asked.

mod attempt;
mod driver;
mod flight;
mod recover;
mod serve;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio::time::Instant;

use self::driver::Driver;
use crate::base::Timestamp;
use crate::ledger::{Deposed, LastLook, Notices, Outside, StopSignal, World};
use crate::run::{Change, RunId, StopRequest, WorkerId};
use crate::sandbox::Sandbox;
use crate::store::{Presence, Store};

/// How often the store is asked for work and requests, in case a summons was lost.
const POLL: Duration = Duration::from_millis(250);

/// Told of each [`Change::Step`] and [`Change::Transfer`], once it is committed.
pub type Observer = Box<dyn Fn(RunId, &Change) + Send + Sync>;

/// The right of one run to execute rounds.
type Slot = OwnedSemaphorePermit;

/// How a worker behaves.
pub struct Settings {
    /// How many runs execute at once. A run that sleeps does not count.
    pub concurrency: usize,
    /// The longest sleep for which a run is kept, and not left in the store for any worker.
    pub patience: Duration,
    pub observer: Observer,
}

pub struct Worker {
    store: Arc<dyn Store>,
    sandbox: Arc<Sandbox>,
    outside: Arc<dyn Outside>,
    settings: Settings,
    slots: Arc<Semaphore>,
    switchboard: Arc<Switchboard>,
    /// Raised once it hands back all that it drives.
    leaving: StopSignal,
    /// Dropped with the worker, which ends the task in it.
    _listener: JoinSet<()>,
}

/// Takes what other processes want of this worker to the tasks that it concerns.
struct Switchboard {
    presence: Box<dyn Presence>,
    /// By run and epoch.
    runs: Mutex<HashMap<(RunId, u64), Notices>>,
    /// There may be runs to claim.
    work: Notify,
    last_look: LastLook,
}

impl Worker {
    pub async fn start(
        store: Arc<dyn Store>,
        sandbox: Arc<Sandbox>,
        outside: Arc<dyn Outside>,
        settings: Settings,
    ) -> Result<Arc<Self>> {
        let presence = store.enlist().await?;
        let switchboard = Arc::new(Switchboard {
            presence,
            runs: Mutex::default(),
            work: Notify::new(),
            last_look: Arc::new(Timestamp::steady().into()),
        });
        let mut listener = JoinSet::new();
        listener.spawn(switchboard.clone().listen(store.clone()));
        let slots = Arc::new(Semaphore::new(settings.concurrency));
        Ok(Arc::new(Self {
            store,
            sandbox,
            outside,
            settings,
            slots,
            switchboard,
            leaving: StopSignal::default(),
            _listener: listener,
        }))
    }

    /// A worker whose effects reach the real world.
    pub async fn start_live(
        store: Arc<dyn Store>,
        sandbox: Arc<Sandbox>,
        settings: Settings,
    ) -> Result<Arc<Self>> {
        let world = Arc::new(World::new(store.location()));
        Self::start(store, sandbox, world, settings).await
    }

    pub fn id(&self) -> &WorkerId {
        self.switchboard.presence.id()
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// Drains every run that it drives, now or later, as a request to hand back says.
    pub fn leave(&self, request: StopRequest) {
        self.leaving.raise(request);
        self.switchboard.runs.lock().values().for_each(|notices| notices.stop.raise(request));
    }

    /// The request that it is leaving by, if it is.
    pub fn leaving(&self) -> Option<StopRequest> {
        self.leaving.current()
    }

    pub fn is_leaving(&self) -> bool {
        self.leaving().is_some()
    }

    /// Executes a run that this worker owns at `epoch`, until it has let go of it or lost it.
    /// After an error, it leaves the run to others as soon as the store lets it.
    pub async fn drive(self: &Arc<Self>, run: RunId, epoch: u64) -> Result<()> {
        let driven = self.drive_with(run, epoch, None).await;
        if let Err(error) = &driven
            && !self.block_if_full(run, epoch, error).await
        {
            let worker = self.clone();
            tokio::spawn(async move { worker.give_up(run, epoch).await });
        }
        driven
    }

    async fn drive_with(
        self: &Arc<Self>,
        run: RunId,
        epoch: u64,
        slot: Option<Slot>,
    ) -> Result<()> {
        let notices = Notices::new(self.switchboard.last_look.clone());
        self.switchboard.runs.lock().insert((run, epoch), notices.clone());
        self.leaving.current().into_iter().for_each(|request| notices.stop.raise(request));
        // The run is loaded only once it has its turn or news, so a long queue takes little memory.
        let slot = match slot {
            Some(slot) => Some(slot),
            None => tokio::select! {
                biased;
                () = notices.stop.changed_from(None) => None,
                () = notices.mail_after(0) => None,
                slot = self.slots.clone().acquire_owned() => slot.ok(),
            },
        };
        let driven = Box::pin(Driver::drive(self, run, epoch, notices, slot)).await;
        self.switchboard.runs.lock().remove(&(run, epoch));
        match driven {
            Err(error) if error.is::<Deposed>() => {
                tracing::warn!(%run, "{error}");
                self.store.withdraw_sender(run, self.id()).await
            }
            driven => driven,
        }
    }
}

impl Switchboard {
    async fn listen(self: Arc<Self>, store: Arc<dyn Store>) {
        let mut unstalled = Instant::now();
        loop {
            tokio::time::timeout(POLL, self.presence.summoned()).await.ok();
            self.work.notify_one();
            // A store that fails here fails the runs' own commits too, and is reported there.
            let began = Timestamp::steady();
            if let Ok(found) = store.notices(self.presence.id()).await {
                for (run, mark) in found {
                    if let Some(notices) = self.runs.lock().get(&(run, mark.epoch)) {
                        notices.pass_on(mark);
                    }
                }
                *self.last_look.lock() = began;
            }
            if unstalled.elapsed() >= POLL {
                store.unstall_lanes().await.ok();
                unstalled = Instant::now();
            }
        }
    }
}
