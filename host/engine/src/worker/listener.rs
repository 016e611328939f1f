//! Takes what other processes want of a worker to the tasks that it concerns.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use stepwell_rules::run::RunId;
use stepwell_sandbox::clock;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::ledger::{LastLook, Notices};
use crate::store::{Registration, Store};

/// How often the store is asked for work and requests, in case a notification was lost.
const POLL: Duration = Duration::from_millis(250);

pub struct Listener {
    pub registration: Box<dyn Registration>,
    /// By run and epoch.
    pub runs: Mutex<BTreeMap<(RunId, u64), Notices>>,
    /// There may be runs to claim.
    pub work: Notify,
    pub last_look: LastLook,
}

impl Listener {
    pub fn new(registration: Box<dyn Registration>) -> Self {
        Self {
            registration,
            runs: Mutex::default(),
            work: Notify::new(),
            last_look: Arc::new(clock::steady().into()),
        }
    }

    pub async fn listen(self: Arc<Self>, store: Store) {
        let mut unstalled = Instant::now();
        loop {
            tokio::time::timeout(POLL, self.registration.notified()).await.ok();
            self.work.notify_one();
            // A store that fails here fails the runs' own commits too, and is reported there.
            let began = clock::steady();
            if let Ok(found) = store.notices(self.registration.id()).await {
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
