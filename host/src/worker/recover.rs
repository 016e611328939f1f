//! Letting go of a run whose driver has failed, so that no live process owns it without driving it.

use std::time::Duration;

use anyhow::{Error, Result};

use super::Worker;
use crate::base::Timestamp;
use crate::run::{Change, Machine, Reason, RunId, Standing, Status, Trouble};
use crate::store::{Commit, Failure};

/// How long the store, or a run that it failed on, is left alone after an error.
pub const RESPITE: Duration = Duration::from_secs(2);

impl Worker {
    /// If the error is a full disk, blocks the rounds that could not be stored, and says whether it
    /// has. Any other worker would only fail them again.
    pub(super) async fn block_if_full(&self, id: RunId, epoch: u64, error: &Error) -> bool {
        let Some(Failure::Full(why)) = error.downcast_ref() else { return false };
        let block = async {
            let (snapshot, now) = (self.store.snapshot(id).await?, Timestamp::now());
            let run = snapshot.run.clone();
            let mut machine =
                Machine::blocked_by(snapshot, &Trouble::new(Reason::Shortage, why), now);
            let mut changes = machine.checkpoint().changes;
            changes.extend(machine.release(now, None));
            let is_blocked = matches!(
                changes.last(),
                Some(Change::Transfer(Standing { status: Status::Blocked, .. }))
            );
            if run.epoch != epoch || !is_blocked {
                return anyhow::Ok(false);
            }
            // A deadline lets it use the store's reserve.
            let commit =
                Commit { deadline: Some(Timestamp::LAST), ..Commit::decided_on(&run, changes) };
            let is_applied = self.store.commit(commit).await?.applied;
            self.store.withdraw_sender(id, self.id()).await.map(|()| is_applied)
        };
        block.await.unwrap_or(false)
    }

    /// Leaves the run to be taken over like any orphan, once the store takes that.
    pub(super) async fn give_up(&self, id: RunId, epoch: u64) {
        while !self.is_leaving() {
            tokio::time::sleep(RESPITE).await;
            match self.abandon(id, epoch).await {
                Ok(()) => return,
                Err(error) => tracing::error!(run = %id, "{error:#}"),
            }
        }
    }

    async fn abandon(&self, id: RunId, epoch: u64) -> Result<()> {
        self.store.withdraw_sender(id, self.id()).await?;
        loop {
            let run = self.store.run(id).await?;
            if run.epoch != epoch {
                return Ok(());
            }
            let changes =
                vec![Change::Transfer(Standing::abandoned(run.request, Timestamp::now()))];
            self.store.commit(Commit::decided_on(&run, changes)).await?;
        }
    }
}
