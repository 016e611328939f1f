//! Runs as operators and their scripts see them. These shapes are the JSON of the commands.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde::Serialize;

use super::Control;
use crate::base::{Digest, Json, Timestamp};
use crate::plan::{Budget, Limits};
use crate::run::{
    Act, Effect, EffectStatus, Kind, PauseReport, Reason, Run, RunId, Status, Step, StepStatus,
    Totals, WorkerId, step_key,
};
use crate::store::{Detail, RunFilter};

/// How many settled steps and effects a report has, unless it is asked for in full.
const LATEST: usize = 100;

#[derive(Debug, Serialize)]
pub struct Summary {
    pub id: RunId,
    pub name: Option<String>,
    pub plan: String,
    pub status: Status,
    pub reason: Option<Reason>,
    pub message: Option<String>,
    pub output: Option<Json>,
    /// The live worker that has the run.
    pub worker: Option<WorkerId>,
    /// Whether the run's worker has died.
    pub orphaned: bool,
    #[serde(serialize_with = "Timestamp::as_text")]
    pub created_at: Timestamp,
    pub totals: RunTotals,
    pub pause: Option<PauseReport>,
    /// What to call the run in a command.
    #[serde(skip)]
    pub handle: String,
}

#[derive(Debug, Serialize)]
pub struct RunTotals {
    pub steps: u32,
    #[serde(flatten)]
    pub used: Totals,
}

#[derive(Debug, Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub summary: Summary,
    pub steps: Vec<StepReport>,
    pub effects: Vec<EffectReport>,
    pub history: Vec<Act>,
    #[serde(skip)]
    pub finished_steps: usize,
    #[serde(skip)]
    pub budget: Budget,
}

#[derive(Debug, Serialize)]
pub struct StepReport {
    pub path: String,
    pub key: Digest,
    pub lane: String,
    pub status: StepStatus,
    pub reason: Option<Reason>,
    pub message: Option<String>,
    pub data: Option<Json>,
    pub input: Option<Json>,
    pub output: Option<Json>,
    pub rounds: u32,
    pub attempts: u32,
    pub fuel: u64,
    #[serde(serialize_with = "Timestamp::as_optional_text")]
    pub wake_at: Option<Timestamp>,
    #[serde(skip)]
    pub limits: Limits,
}

#[derive(Debug, Serialize)]
pub struct EffectReport {
    pub key: Digest,
    pub step: String,
    pub kind: Kind,
    pub grant: String,
    pub write: bool,
    pub status: EffectStatus,
    pub sends: u32,
    #[serde(serialize_with = "Timestamp::as_text")]
    pub at: Timestamp,
    pub summary: String,
    /// The HTTP status, `ok`, or the error's code.
    pub answer: Option<String>,
    /// Why it is in doubt.
    pub note: Option<String>,
}

impl Control {
    /// A run with all that is unsettled, and its latest or else `full` steps and effects.
    pub async fn report(&self, id: RunId, full: bool) -> Result<Report> {
        let latest = if full { usize::MAX } else { LATEST };
        let Detail { run, plan, overrides, mut steps, begun, effects, acts } =
            self.store.detail(id, latest).await?;
        let summary = self.summarise(run).await?;

        let finished_steps =
            begun.len() - steps.iter().filter(|step| !step.status.is_finished()).count();

        // Pending steps have no record. They come from the plan, as far as there is room.
        let begun: HashSet<String> = begun.into_iter().collect();
        let pending = plan.steps.iter().filter(|planned| !begun.contains(&planned.id));
        let room = latest.saturating_sub(steps.len());
        steps.extend(
            pending.take(room).map(|planned| Step::new(0, planned.id.clone(), plan.lane(planned))),
        );
        let mut by_path: HashMap<_, _> =
            steps.into_iter().map(|step| (step.path.clone(), step)).collect();
        let steps = plan.steps.iter().filter_map(|planned| {
            Some(StepReport::new(id, by_path.remove(&planned.id)?, overrides.apply(planned.limits)))
        });

        Ok(Report {
            steps: steps.collect(),
            effects: effects
                .into_iter()
                .map(|effect| EffectReport::new(effect, summary.orphaned))
                .collect(),
            history: acts,
            finished_steps,
            budget: overrides.budget.or(plan.budget),
            summary,
        })
    }

    /// The latest runs that a filter selects, newest first.
    pub async fn list(&self, filter: RunFilter, limit: usize) -> Result<Vec<Summary>> {
        let mut summaries = Vec::new();
        for run in self.store.runs(filter, limit).await? {
            summaries.push(self.summarise(run).await?);
        }
        Ok(summaries)
    }

    pub async fn summary(&self, id: RunId) -> Result<Summary> {
        self.summarise(self.store.run(id).await?).await
    }

    pub(super) async fn summarise(&self, run: Run) -> Result<Summary> {
        let is_attended = self.has_live_owner(&run).await?;
        Ok(Summary {
            handle: run.handle(),
            id: run.id,
            name: run.name,
            plan: run.plan_name,
            status: run.status,
            reason: run.reason,
            message: run.message,
            output: run.output,
            orphaned: run.worker.is_some() && !is_attended,
            worker: run.worker.filter(|_| is_attended),
            created_at: run.created_at,
            totals: RunTotals { steps: run.steps, used: run.totals },
            pause: run.pause,
        })
    }
}

impl StepReport {
    fn new(run: RunId, step: Step, limits: Limits) -> Self {
        let trouble = step.trouble.as_ref();
        Self {
            key: step_key(run, &step.path),
            attempts: step.attempts(),
            // A step that is backing off keeps the message of its last failure, but has not stopped.
            reason: trouble.map(|trouble| trouble.reason).filter(|_| step.status.is_trouble()),
            message: trouble.map(|trouble| trouble.message.clone()),
            data: trouble.and_then(|trouble| trouble.data.clone()),
            path: step.path,
            lane: step.lane,
            status: step.status,
            input: step.input,
            output: step.output,
            rounds: step.round,
            fuel: step.fuel,
            wake_at: step.wake_at,
            limits,
        }
    }
}

impl EffectReport {
    pub(super) fn new(mut effect: Effect, is_orphaned: bool) -> Self {
        // The store learns of this at the takeover, but it is true already.
        if is_orphaned && effect.status == EffectStatus::Started {
            effect.doubt(Effect::WORKER_LOST);
        }
        Self {
            key: effect.key,
            step: effect.path,
            kind: effect.kind,
            grant: effect.grant,
            write: effect.write,
            status: effect.status,
            sends: effect.sends,
            at: effect.at,
            summary: effect.summary,
            answer: effect.answer.map(|answer| answer.head.brief()),
            note: effect.note,
        }
    }
}
