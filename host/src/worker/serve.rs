//! A worker's main loop: take whatever is due or orphaned.

use std::iter;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::task::JoinSet;

use super::Worker;
use super::recover::RESPITE;
use crate::base::Timestamp;
use crate::run::{Goal, StopRequest};

/// With `until_idle`, a run that wakes within this time is still waited for.
const IDLE_HORIZON: Duration = Duration::from_secs(60);

/// The runs that the loop has claimed.
type Claimed = JoinSet<Result<()>>;

impl Worker {
    /// Executes runs until it is told to [`leave`](Self::leave), and has handed them back.
    ///
    /// A worker that stays outlives errors of the store. One that runs `until_idle` ends with them.
    pub async fn serve(self: &Arc<Self>, until_idle: bool) -> Result<()> {
        tokio::select! {
            biased;
            served = self.serve_until_drained(until_idle) => served,
            () = self.overstayed() => bail!(
                "the store did not take the runs back in time; other workers take them over as after a crash"
            ),
        }
    }

    /// Comes when the budget for leaving is spent.
    pub async fn overstayed(&self) {
        self.leaving.changed_from(None).await;
        self.leaving
            .current()
            .map_or_else(Timestamp::steady, |request| request.ends_at)
            .arrive_steadily()
            .await;
    }

    async fn serve_until_drained(self: &Arc<Self>, until_idle: bool) -> Result<()> {
        let mut claimed = Claimed::default();
        let mut served = self.claim_until_leaving(&mut claimed, until_idle).await;
        // Dropping the other runs would put their writes in flight in doubt.
        if served.is_err() && !claimed.is_empty() {
            let budget = StopRequest::DEFAULT_BUDGET;
            self.leave(StopRequest::new(Goal::HandBack, Timestamp::steady(), budget, false));
            tracing::info!("draining after an error");
        }
        while let Some(joined) = claimed.join_next().await {
            served = served.and(joined.map_err(Into::into).flatten());
        }
        served
    }

    async fn claim_until_leaving(
        self: &Arc<Self>,
        claimed: &mut Claimed,
        until_idle: bool,
    ) -> Result<()> {
        let mut is_known = false;
        while !self.is_leaving() {
            // Only advice depends on this, and a store that fails it fails the claim too.
            is_known = is_known || self.store.add_claimer(self.id()).await.is_ok();
            let next_due = match self.claim(claimed, until_idle).await {
                Ok(next_due) => next_due,
                Err(error) if until_idle => return Err(error),
                Err(error) => {
                    tracing::error!("{error:#}");
                    Some(Timestamp::now() + RESPITE)
                }
            };
            let nothing_soon = next_due.is_none_or(|due| due > Timestamp::now() + IDLE_HORIZON);
            if until_idle && claimed.is_empty() && nothing_soon {
                return Ok(());
            }
            tokio::select! {
                biased;
                Some(joined) = claimed.join_next() => joined??,
                () = next_due.unwrap_or_default().arrive(), if next_due.is_some() => {}
                () = self.switchboard.work.notified() => {}
                () = self.leaving.changed_from(None) => {}
            }
            while let Some(joined) = claimed.try_join_next() {
                joined??;
            }
        }
        Ok(())
    }

    /// Waits for a free slot, fills all that there are, and says when to come back for more.
    async fn claim(
        self: &Arc<Self>,
        claimed: &mut Claimed,
        until_idle: bool,
    ) -> Result<Option<Timestamp>> {
        let first = tokio::select! {
            biased;
            () = self.leaving.changed_from(None) => None,
            slot = self.slots.clone().acquire_owned() => slot.ok(),
        };
        let others = iter::from_fn(|| self.slots.clone().try_acquire_owned().ok());
        let Some(first) = first else { return Ok(None) };
        let slots: Vec<_> = iter::once(first).chain(others).collect();

        if until_idle && claimed.is_empty() {
            self.store.unstall_lanes().await?;
        }
        let runs = self.store.claim(self.id(), slots.len(), Timestamp::now()).await?;
        let may_be_more = runs.len() == slots.len();
        for ((run, epoch), slot) in runs.into_iter().zip(slots) {
            let worker = self.clone();
            claimed.spawn(async move {
                let Err(error) = worker.drive_with(run, epoch, Some(slot)).await else {
                    return Ok(());
                };
                let is_blocked = worker.block_if_full(run, epoch, &error).await;
                if until_idle || worker.is_leaving() {
                    return Err(error);
                }
                tracing::error!(%run, "{error:#}");
                if !is_blocked {
                    worker.give_up(run, epoch).await;
                }
                Ok(())
            });
        }
        if may_be_more { Ok(Some(Timestamp::now())) } else { self.store.next_due().await }
    }
}
