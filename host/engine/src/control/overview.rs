//! What the console shows of many runs, or of a long one, at a glance.

#![allow(missing_docs, reason = "a plain field goes by its name")]

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;
use stepwell_rules::base::Json;
use stepwell_rules::run::{RunId, StepStatus};

use super::{Report, Stepwell};
use crate::store::{RunFilter, Selection};

/// How many steps a graph has at most.
const GRAPH_STEPS: usize = 100;

/// How many runs a selection has.
#[derive(Serialize, JsonSchema)]
pub struct Count {
    pub runs: u64,
    pub by_plan: BTreeMap<String, u64>,
}

/// A stretch of a plan's steps, in its order.
#[derive(Serialize, JsonSchema)]
pub struct Graph {
    /// The position of the first of them.
    pub from: usize,
    /// How many the plan has.
    pub total: usize,
    /// Whether any of them has an `undo`.
    pub has_undo: bool,
    pub steps: Vec<GraphStep>,
}

#[derive(Serialize, JsonSchema)]
pub struct GraphStep {
    id: String,
    uses: String,
    status: StepStatus,
    /// The positions of the steps that must end first.
    needs: Vec<usize>,
}

impl Stepwell {
    /// Counts the selected runs.
    pub async fn count(&self, selection: Selection) -> Result<Count> {
        let by_plan = BTreeMap::from_iter(self.store.count(selection).await?);
        Ok(Count { runs: by_plan.values().sum(), by_plan })
    }

    /// A number that changes whenever runs are pruned.
    pub async fn prune_mark(&self) -> Result<i64> {
        self.store.missing_runs().await
    }

    /// The latest of the selected runs that need a person, each with only the steps and the effects
    /// that do.
    pub async fn inbox(&self, selection: Selection, limit: usize) -> Result<Vec<Report>> {
        let mut reports = Vec::new();
        for run in self
            .store
            .runs(RunFilter::Matching(Selection { needs_person: true, ..selection }), limit)
            .await?
        {
            let mut report = self.report(run.id, false).await?;
            report.effects.retain(|effect| effect.request.is_some());
            let writers: HashSet<_> = report.effects.iter().map(|effect| &effect.step).collect();
            report.steps.retain(|step| {
                step.stops_run() || step.input_hash.is_some() || writers.contains(&step.path)
            });
            reports.push(Report { input: Json::null(), history: Vec::new(), ..report });
        }
        Ok(reports)
    }

    /// A run's steps from a position on, or else around the first that is unfinished.
    pub async fn graph(&self, id: RunId, from: Option<usize>) -> Result<Graph> {
        let detail = self.store.detail(id, 0).await?;
        let begun: HashMap<_, _> =
            detail.begun.iter().map(|(path, status, _)| (path, *status)).collect();
        let status_of = |id| begun.get(id).copied().unwrap_or(StepStatus::Pending);
        let all = &detail.plan.steps;
        let front =
            all.iter().position(|step| !status_of(&step.id).is_finished()).unwrap_or(all.len());
        let from =
            from.unwrap_or(front.saturating_sub(2)).min(all.len().saturating_sub(GRAPH_STEPS));
        let steps = all[from..].iter().take(GRAPH_STEPS).map(|step| GraphStep {
            id: step.id.clone(),
            uses: step.task.uses(),
            status: status_of(&step.id),
            needs: step.needs.clone(),
        });
        Ok(Graph {
            from,
            total: all.len(),
            has_undo: all.iter().any(|step| step.undo.is_some()),
            steps: steps.collect(),
        })
    }
}
