//! What all attempts of one run share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use stepwell_rules::plan::Plan;
use stepwell_rules::run::{Change, Leases, RunId, SharedLeases, Totals, Trouble, WorkerId, out_of};
use tokio::time::Instant;

use super::Notices;
use crate::effect::Outside;
use crate::store::{Commit, Guard, Receipt, SendRequest, SendVerdict, Store};

/// For so long after a commit, reads are made without asking whether the run is still ours.
const TRUST: Duration = Duration::from_millis(200);

/// A worker's hold on one run, shared by all of its attempts.
pub struct OwnedRun {
    pub store: Store,
    pub outside: Arc<dyn Outside>,
    pub worker: WorkerId,
    pub id: RunId,
    pub epoch: u64,
    pub plan: Arc<Plan>,
    pub notices: Notices,
    pub effect_budget: EffectBudget,
    pub leases: SharedLeases,
    /// The version of the leases that the store is known to have.
    pub saved_leases: AtomicU64,
    /// A moment at which the run was still ours.
    pub confirmed_at: Mutex<Instant>,
}

impl OwnedRun {
    /// Commits as the run's owner, with the leases if they have changed, and passes on the news
    /// that the commit finds. There is no receipt if there was nothing to commit.
    pub async fn commit(&self, changes: Vec<Change>, spent: Totals) -> Result<Option<Receipt>> {
        self.commit_if(None, changes, spent).await
    }

    /// The same, but with a `send` the changes apply only if that may go.
    pub async fn commit_if(
        &self,
        send: Option<Box<SendRequest>>,
        mut changes: Vec<Change>,
        spent: Totals,
    ) -> Result<Option<Receipt>> {
        let leases = self.unsaved_leases();
        let version = leases.as_ref().map(|leases| leases.version);
        changes.extend(leases.map(Change::Leases));
        if changes.is_empty() && send.is_none() {
            return Ok(None);
        }
        let commit =
            Commit { spent, send, ..Commit::new(self.id, Guard::Epoch(self.epoch), changes) };
        let asked_at = Instant::now();
        let receipt = self.store.commit(commit).await?;
        if receipt.found.epoch != self.epoch {
            return Err(Deposed.into());
        }
        if let Some(version) = version.filter(|_| receipt.applied) {
            self.saved_leases.fetch_max(version, Ordering::Relaxed);
        }
        self.notices.pass_on(receipt.found);
        *self.confirmed_at.lock() = asked_at;
        Ok(Some(receipt))
    }

    /// A read has no intent to commit, so it commits only if it has something to ask.
    pub async fn ask_to_read(&self, send: Option<Box<SendRequest>>) -> Result<SendVerdict> {
        if send.is_none() {
            return Ok(SendVerdict::default());
        }
        let receipt = self.commit_if(send, Vec::new(), Totals::default()).await?;
        Ok(receipt.map(|receipt| receipt.verdict).unwrap_or_default())
    }

    /// The leases, if the store is not known to have them as they are.
    pub fn unsaved_leases(&self) -> Option<Leases> {
        let leases = self.leases.lock();
        (leases.version > self.saved_leases.load(Ordering::Relaxed)).then(|| leases.clone())
    }

    /// Fails if the run has changed hands, for a worker that may have been frozen since it last
    /// heard from the store.
    pub async fn confirm(&self) -> Result<()> {
        let now = Instant::now();
        if now - *self.confirmed_at.lock() > TRUST {
            ensure!(self.store.run(self.id).await?.epoch == self.epoch, Deposed);
            *self.confirmed_at.lock() = now;
        }
        Ok(())
    }
}

/// The run is in other hands now, so this worker must forget it.
#[derive(Debug, thiserror::Error)]
#[error("the run was taken from this worker")]
pub struct Deposed;

/// The run's budget of effects, which its parallel steps share.
pub struct EffectBudget {
    budget: Option<u64>,
    used: AtomicU64,
}

impl EffectBudget {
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
