//! A worker's main loop, which claims whatever is due or orphaned.

use std::iter;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use stepwell_rules::base::Timestamp;
use stepwell_rules::run::StopRequest;
use stepwell_sandbox::clock;
use tokio::task::JoinSet;

use super::claim::Worker;
use super::recover::RESPITE;
use super::ticks;

/// With `until_idle`, a run that wakes within this time is still waited for.
const IDLE_HORIZON: Duration = Duration::from_secs(60);

/// The runs that the loop has claimed.
type Claimed = JoinSet<Result<()>>;

impl Worker {
    /// Executes runs and fires schedules until it is told to [`leave`](Self::leave), and has handed
    /// its runs back.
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
        clock::sleep_until_steady(
            self.leaving().map_or_else(clock::steady, |request| request.ends_at),
        )
        .await;
    }

    async fn serve_until_drained(self: &Arc<Self>, until_idle: bool) -> Result<()> {
        let mut claimed = Claimed::default();
        let store = &self.executor.store;
        if until_idle {
            ticks::fire_due(store).await?;
        }
        let mut served = tokio::select! {
            biased;
            served = self.claim_until_leaving(&mut claimed, until_idle) => served,
            () = ticks::fire_for_ever(store), if !until_idle => Ok(()),
        };
        // Dropping the other runs would put their writes in flight in doubt.
        if served.is_err() && !claimed.is_empty() {
            self.drain(StopRequest::DEFAULT_BUDGET);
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
            is_known = is_known || self.executor.store.add_claimer(self.id()).await.is_ok();
            let next_due = match self.claim(claimed, until_idle).await {
                Ok(next_due) => next_due,
                Err(error) if until_idle => return Err(error),
                Err(error) => {
                    tracing::error!("{error:#}");
                    Some(clock::now() + RESPITE)
                }
            };
            let nothing_soon = next_due.is_none_or(|due| due > clock::now() + IDLE_HORIZON);
            if until_idle && claimed.is_empty() && nothing_soon {
                return Ok(());
            }
            tokio::select! {
                biased;
                Some(joined) = claimed.join_next() => joined??,
                () = clock::sleep_until(next_due.unwrap_or_default()), if next_due.is_some() => {}
                () = self.listener.work.notified() => {}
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
            slot = self.executor.slots.clone().acquire_owned() => slot.ok(),
        };
        let others = iter::from_fn(|| self.executor.slots.clone().try_acquire_owned().ok());
        let Some(first) = first else { return Ok(None) };
        let slots: Vec<_> = iter::once(first).chain(others).collect();

        if until_idle && claimed.is_empty() {
            self.executor.store.unstall_lanes().await?;
        }
        let runs = self.executor.store.claim(self.id(), slots.len(), clock::now()).await?;
        let may_be_more = runs.len() == slots.len();
        for ((run, epoch), slot) in runs.into_iter().zip(slots) {
            let worker = self.clone();
            claimed.spawn(async move {
                match worker.execute(run, epoch, Some(slot)).await {
                    Err(error) if !until_idle && !worker.is_leaving() => {
                        tracing::error!(%run, "{error:#}");
                        Ok(())
                    }
                    executed => executed,
                }
            });
        }
        if may_be_more { Ok(Some(clock::now())) } else { self.executor.store.next_due().await }
    }
}
