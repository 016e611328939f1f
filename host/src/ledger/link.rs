//! What all attempts of one run share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;

use super::{Outside, StopSignal};
use crate::plan::Plan;
use crate::run::{Change, RunId, Totals, Trouble, out_of};
use crate::store::{Commit, Guard, Store};

/// A worker's hold on one run, shared by all of its attempts.
pub struct RunLink {
    pub store: Arc<dyn Store>,
    pub outside: Arc<dyn Outside>,
    pub run: RunId,
    pub epoch: u64,
    pub plan: Arc<Plan>,
    pub signal: StopSignal,
    pub allowance: Allowance,
}

impl RunLink {
    /// Commits as the run's owner, and passes on a stop request that the commit finds.
    pub async fn commit(&self, changes: Vec<Change>, spent: Totals) -> Result<()> {
        let commit = Commit { spent, ..Commit::new(self.run, Guard::Epoch(self.epoch), changes) };
        let receipt = self.store.commit(commit).await?;
        if !receipt.applied {
            return Err(Deposed.into());
        }
        receipt.request.into_iter().for_each(|request| self.signal.raise(request));
        Ok(())
    }
}

/// The run is in other hands now, so this worker must forget it.
#[derive(Debug, thiserror::Error)]
#[error("the run was taken from this worker")]
pub struct Deposed;

/// The run's budget of effects, which its parallel steps share.
pub struct Allowance {
    budget: Option<u64>,
    used: AtomicU64,
}

impl Allowance {
    pub fn new(budget: Option<u64>, used: u64) -> Self {
        Self { budget, used: used.into() }
    }

    pub(super) fn take(&self) -> Result<(), Trouble> {
        let next = |used| (used < self.budget.unwrap_or(u64::MAX)).then_some(used + 1);
        let taken = self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, next);
        taken.map(drop).map_err(|_| out_of("effects", self.budget))
    }

    pub(super) fn give_back(&self) {
        self.used.fetch_sub(1, Ordering::Relaxed);
    }
}
