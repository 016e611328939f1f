//! Executing runs in this process, and waiting for them.

use std::sync::Arc;

use anyhow::Result;
use stepwell_rules::run::RunId;

use super::handle::Stepwell;
use super::shapes::Summary;
use super::start::Started;
use crate::effect::World;
use crate::store::Poller;
use crate::{Worker, WorkerOptions};

impl Stepwell {
    /// Starts a worker. It executes nothing until [`Worker::serve`] or [`attend`](Self::attend) is
    /// called.
    pub async fn worker(&self, options: WorkerOptions) -> Result<Arc<Worker>> {
        let settings = &self.loader.settings;
        let world = Arc::new(World { peers: self.loader.peers.clone(), files: self.files.clone() });
        Worker::start(
            self.store.clone(),
            self.loader.sandbox()?,
            world,
            settings.concurrency.into(),
            options,
        )
        .await
    }

    /// Executes one run on `worker` whenever no other live worker does, and gives it once it has
    /// stopped or the worker is leaving.
    pub async fn attend(&self, worker: &Worker, run: Started) -> Result<Summary> {
        self.summarise(worker.attend(run.id, run.owned_at).await?).await
    }

    /// Waits until a run is done, or will go no further without an operator. Any worker may execute
    /// it.
    pub async fn wait(&self, id: RunId) -> Result<Summary> {
        self.wait_until(id, |run| run.progress().is_stopped()).await
    }

    /// Looks at a run again and again, until it is as wanted.
    pub async fn wait_until(
        &self,
        id: RunId,
        mut is_wanted: impl FnMut(&Summary) -> bool,
    ) -> Result<Summary> {
        let poller = Poller::start();
        loop {
            let run = self.summary(id).await?;
            if is_wanted(&run) {
                return Ok(run);
            }
            poller.wait().await;
        }
    }
}
