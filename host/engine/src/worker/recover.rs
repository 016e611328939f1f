//! Letting go of a run whose driver has failed, so that no live process owns it without driving it.

use std::time::Duration;

use anyhow::{Error, Result};
use stepwell_rules::base::Timestamp;
use stepwell_rules::run::{Change, Machine, Reason, RunId, Standing, Status, Trouble, WorkerId};
use stepwell_sandbox::clock;

use crate::ledger::StopSignal;
use crate::store::{Commit, Store, WriteError};

/// How long the store, or a run that it failed on, is left alone after an error.
pub const RESPITE: Duration = Duration::from_secs(2);

/// A run as one worker has claimed it.
pub struct Failed {
    pub store: Store,
    pub worker: WorkerId,
    pub run: RunId,
    pub epoch: u64,
}

impl Failed {
    /// If the error is a full disk, blocks the rounds that could not be stored, and says whether it
    /// has. Any other worker would only fail them again.
    pub async fn block_if_full(&self, error: &Error) -> bool {
        let Some(WriteError::Full(why)) = error.downcast_ref() else { return false };
        let block = async {
            let (snapshot, now) = (self.store.snapshot(self.run).await?, clock::now());
            let (run, cause) = (snapshot.run.clone(), Trouble::new(Reason::Shortage, why));
            let changes = Machine::blocked_by(snapshot, &cause, now).into_released(now, None);
            let is_blocked = matches!(
                changes.last(),
                Some(Change::Transfer(Standing { status: Status::Blocked, .. }))
            );
            if run.epoch != self.epoch || !is_blocked {
                return anyhow::Ok(false);
            }
            // A deadline lets it use the store's reserve.
            let commit =
                Commit { deadline: Some(Timestamp::LAST), ..Commit::decided_on(&run, changes) };
            let is_applied = self.store.commit(commit).await?.applied;
            self.store.withdraw_sender(self.run, &self.worker).await.map(|()| is_applied)
        };
        block.await.unwrap_or(false)
    }

    /// Leaves the run to be taken over like any orphan, once the store takes that. A worker that is
    /// `leaving` need not, since it will be dead.
    pub async fn give_up(self, leaving: StopSignal) {
        while leaving.current().is_none() {
            tokio::time::sleep(RESPITE).await;
            match self.abandon().await {
                Ok(()) => return,
                Err(error) => tracing::error!(run = %self.run, "{error:#}"),
            }
        }
    }

    async fn abandon(&self) -> Result<()> {
        self.store.withdraw_sender(self.run, &self.worker).await?;
        loop {
            let run = self.store.run(self.run).await?;
            if run.epoch != self.epoch {
                return Ok(());
            }
            let changes = vec![Change::Transfer(Standing::abandoned(run.request, clock::now()))];
            self.store.commit(Commit::decided_on(&run, changes)).await?;
        }
    }
}
