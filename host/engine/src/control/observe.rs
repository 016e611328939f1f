//! Figures for monitoring.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use stepwell_rules::run::{Change, PauseReport, Status, Totals};
use tokio::time::Instant;

use super::handle::Stepwell;
use crate::store::{Commit, CommitHook, Drilled, Receipt, Store};

/// A commit that this process has made.
pub struct Committed {
    /// Until it was synced.
    pub took: Duration,
    /// What it has added to its run's totals.
    pub spent: Totals,
    /// The pause or cancel that it has completed.
    pub pause: Option<PauseReport>,
}

struct Observer<F>(F);

#[async_trait]
impl<F: Fn(Committed) + Send + Sync> CommitHook for Observer<F> {
    async fn commit(&self, store: &Store, commit: Commit) -> Result<Receipt> {
        let pause = commit.changes.iter().find_map(|change| match change {
            Change::Transfer(standing) => standing.pause,
            _ => None,
        });
        let (spent, since) = (commit.spent, Instant::now());
        let receipt = store.commit(commit).await?;
        let (spent, pause) = if receipt.applied { (spent, pause) } else { Default::default() };
        self.0(Committed { took: since.elapsed(), spent, pause });
        Ok(receipt)
    }
}

impl Stepwell {
    /// Tells `observer` of each commit through this handle, its clones and their workers.
    #[must_use]
    pub fn observing(self, observer: impl Fn(Committed) + Send + Sync + 'static) -> Self {
        Self { store: self.store.with_hook(Arc::new(Observer(observer))), ..self }
    }

    /// How many runs have each status.
    pub async fn census(&self) -> Result<Vec<(Status, u64)>> {
        self.store.census().await
    }

    /// The latest drill of each plan that has a run, by the plan's name.
    pub async fn drills(&self) -> Result<BTreeMap<String, Option<Drilled>>> {
        self.store.drills().await
    }
}
