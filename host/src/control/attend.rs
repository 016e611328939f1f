//! Staying with a run until it stops.

use std::sync::Arc;

use anyhow::Result;

use super::{Control, Pace, Started, Summary};
use crate::run::{Change, Standing};
use crate::worker::Worker;

impl Control {
    /// Executes a run here whenever no other live worker does, and gives it once it has stopped
    /// or the worker is leaving.
    pub async fn attend(&self, worker: &Arc<Worker>, started: Started) -> Result<Summary> {
        let Started { id, mut owned_at, .. } = started;
        let pace = Pace::start();
        loop {
            if let Some(epoch) = owned_at.take() {
                worker.drive(id, epoch).await?;
            }
            let run = self.store.run(id).await?;
            if run.status.is_stopped() || worker.is_leaving() {
                return self.summarise(run).await;
            }
            if self.has_live_owner(&run).await? {
                pace.wait().await;
                continue;
            }
            let owner = Some(worker.id().clone());
            let ours = Standing {
                owner,
                request: run.request,
                awaits: run.awaits,
                ..Standing::at_rest(run.status)
            };
            if self.try_commit(&run, vec![Change::Transfer(ours)]).await? {
                owned_at = Some(run.epoch + 1);
            }
        }
    }
}
