//! Across runs: what was sent, who did what, and clearing away what is over.

#![allow(missing_docs, reason = "a plain field goes by its name")]

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;
use stepwell_rules::base::units::Span;
use stepwell_rules::run::{Act, Effect, EffectStatus, LogLine, RunId, Verb};
use stepwell_sandbox::clock;

use super::{EffectReport, RequestReport, Stepwell, Summary};
use crate::store::{
    EffectFilter, EffectSet, LaneEffect, Listed, Pruned, RunFilter, RunLabel, WorkerReport,
};

/// An effect in a list that spans runs.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ListedEffect {
    pub run: Option<RunLabel>,
    pub lane: String,
    #[serde(flatten)]
    pub effect: EffectReport,
}

impl ListedEffect {
    pub(super) fn run_id(&self) -> Option<RunId> {
        self.run.as_ref().map(|run| run.id)
    }
}

/// An operator's act in a list that spans runs.
#[derive(Debug, Serialize, JsonSchema)]
pub struct ListedAct {
    pub run: Option<RunLabel>,
    #[serde(flatten)]
    pub act: Act,
}

impl Stepwell {
    /// The latest effects that a filter selects, newest first.
    pub async fn effects(&self, filter: EffectFilter, limit: usize) -> Result<Vec<ListedEffect>> {
        let mut listed = Vec::new();
        for Listed { run, item: LaneEffect { lane, effect } } in
            self.store.effects(filter, limit).await?
        {
            let is_orphaned = match &run {
                Some(run) if effect.status == EffectStatus::Started => {
                    self.summary(run.id).await?.orphaned
                }
                _ => false,
            };
            listed.push(ListedEffect { run, lane, effect: EffectReport::new(effect, is_orphaned) });
        }
        Ok(listed)
    }

    /// The effects of these runs that are in doubt.
    pub async fn effects_in_doubt(&self, runs: &[Summary]) -> Result<Vec<ListedEffect>> {
        let ids: HashSet<_> = runs.iter().map(|run| Some(run.id)).collect();
        let mut doubts = self.doubts(EffectFilter::default()).await?;
        doubts.retain(|doubt| ids.contains(&doubt.run_id()));
        Ok(doubts)
    }

    /// The effects in doubt, among those that a filter selects.
    pub async fn doubts(&self, among: EffectFilter) -> Result<Vec<ListedEffect>> {
        self.effects_with(Some(EffectStatus::InDoubt), among, usize::MAX).await
    }

    /// The same as [`effects`](Self::effects), but only those with a status, if one is given.
    pub async fn effects_with(
        &self,
        status: Option<EffectStatus>,
        filter: EffectFilter,
        limit: usize,
    ) -> Result<Vec<ListedEffect>> {
        // Whether an unsettled one is in doubt depends on its worker's life too.
        let (among, most) = match status {
            None => (filter.among, limit),
            Some(EffectStatus::Started | EffectStatus::InDoubt) => {
                (EffectSet::Unsettled, usize::MAX)
            }
            Some(EffectStatus::Held) => (EffectSet::Held, limit),
            Some(EffectStatus::Done) => (EffectSet::Done, limit),
            Some(EffectStatus::Failed) => (EffectSet::Failed, limit),
        };
        let effects = self.effects(EffectFilter { among, ..filter }, most).await?.into_iter();
        Ok(effects
            .filter(|listed| status.is_none_or(|status| status == listed.effect.status))
            .take(limit)
            .collect())
    }

    /// Gives each of some effects its request.
    pub async fn add_requests(&self, effects: &mut [ListedEffect]) -> Result<()> {
        for listed in effects {
            if let Some(id) = listed.run_id() {
                listed.effect.request = Some(RequestReport::of(
                    &self.store.effect(id, listed.effect.id).await?,
                    usize::MAX,
                ));
            }
        }
        Ok(())
    }

    /// Those of a run's writes that `is_wanted` and may have taken effect, oldest first.
    pub(super) async fn landed_writes(
        &self,
        id: RunId,
        is_wanted: impl Fn(&Effect) -> bool,
    ) -> Result<Vec<EffectReport>> {
        let filter = EffectFilter { run: Some(id), writes_only: true, ..EffectFilter::default() };
        let writes = self
            .store
            .effects(filter, usize::MAX)
            .await?
            .into_iter()
            .rev()
            .map(|listed| listed.item.effect);
        let landed = writes.filter(|write| write.may_have_landed() && is_wanted(write));
        Ok(landed.map(|write| EffectReport::new(write, true)).collect())
    }

    /// The latest acts on one run or on all, newest first.
    pub async fn history(&self, run: Option<RunId>, limit: usize) -> Result<Vec<ListedAct>> {
        let acts = self.store.acts(run, limit).await?;
        Ok(acts.into_iter().map(|Listed { run, item }| ListedAct { run, act: item }).collect())
    }

    /// Up to `limit` of a run's log lines after a cursor, each with its own. The first cursor is 0.
    pub async fn logs(&self, id: RunId, after: u64, limit: usize) -> Result<Vec<(u64, LogLine)>> {
        self.store.logs(id, after, limit).await
    }

    /// The live workers, and the dead ones whose runs nobody has taken over yet.
    pub async fn workers(&self) -> Result<Vec<WorkerReport>> {
        self.store.workers().await
    }

    /// Deletes the runs that have been done or cancelled for at least `age`. Also gives their
    /// writes that were still in doubt, of which nothing else will tell.
    pub async fn prune(&self, age: Duration) -> Result<(Pruned, Vec<ListedEffect>)> {
        self.remove_staged_files().await;
        let mut doubts =
            self.doubts(EffectFilter { writes_only: true, ..EffectFilter::default() }).await?;
        let act = self.act(Verb::Prune, &format!("--older-than {}", Span(age)));
        let pruned = self.store.prune(clock::now().earlier_by(age), act).await?;
        let ids = doubts.iter().filter_map(ListedEffect::run_id).collect();
        let kept = self.store.runs(RunFilter::Ids(ids), usize::MAX).await?;
        let kept: HashSet<_> = kept.iter().map(|run| Some(run.id)).collect();
        doubts.retain(|doubt| !kept.contains(&doubt.run_id()));
        Ok((pruned, doubts))
    }
}
