//! `undo`.

#![allow(missing_docs, reason = "a plain field goes by its name")]

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;
use stepwell_rules::base::Json;
use stepwell_rules::plan::{Role, StepPlan};
use stepwell_rules::run::{
    Change, Effect, NewLimits, Objection, Resumption, RunId, Status, StepStatus, Verb, WorkerId,
};
use stepwell_sandbox::clock;

use super::{EffectReport, Report, Started, Stepwell, Verdict};

/// How far the undoing of a run has come.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "RunWithUndo")]
pub struct UndoReport {
    #[serde(flatten)]
    pub run: Report,
    #[serde(flatten)]
    pub preview: UndoPreview,
}

/// What an undo does, and what it cannot.
#[derive(Debug, Serialize, JsonSchema)]
pub struct UndoPreview {
    /// In the order in which they run.
    pub undo_steps: Vec<UndoStep>,
    pub writes_without_undo: Vec<EffectReport>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct UndoStep {
    pub path: String,
    pub uses: String,
    pub status: StepStatus,
    /// Absent if a reference in it cannot be followed.
    pub input: Option<Json>,
    /// Whether the step that it undoes gave no output, so that references to that are null.
    #[serde(rename = "partial")]
    pub is_partial: bool,
}

impl Stepwell {
    /// A run's report, with what its undo does.
    pub async fn report_undo(&self, id: RunId) -> Result<UndoReport> {
        Ok(UndoReport { run: self.report(id, false).await?, preview: self.preview_undo(id).await? })
    }

    /// What an undo of the run would do now, or has done.
    pub async fn preview_undo(&self, id: RunId) -> Result<UndoPreview> {
        let snapshot = self.store.snapshot(id).await?;
        let statuses: HashMap<&str, _> =
            snapshot.steps.iter().map(|step| (&*step.path, step.status)).collect();
        let step = |(StepPlan { id, task, .. }, input)| UndoStep {
            is_partial: statuses.get(Role::of(&id).step_id()) != Some(&StepStatus::Done),
            status: statuses.get(id.as_str()).copied().unwrap_or(StepStatus::Pending),
            path: id,
            uses: task.uses(),
            input,
        };
        let undo_steps: Vec<_> = snapshot.undo_steps().into_iter().map(step).collect();
        let undoable = undo_steps.iter().filter(|step| step.status != StepStatus::Skipped);
        let undoable: HashSet<&str> = undoable.map(|step| Role::of(&step.path).step_id()).collect();
        // An undo knows of a step's latest output only, and not of what was set aside.
        let is_left = |write: &Effect| {
            (write.is_aside || !undoable.contains(&*write.path)) && !Role::of(&write.path).is_undo()
        };
        let writes_without_undo = self.landed_writes(id, is_left).await?;
        Ok(UndoPreview { undo_steps, writes_without_undo })
    }

    /// Refuses a run whose own steps may still run. Once one passes, it always will.
    async fn can_undo(&self, id: RunId) -> Result<Verdict<()>> {
        let run = self.store.run(id).await?;
        let (name, status) = (run.handle(), run.status);
        Ok(match status.is_final() || run.undo.is_some() {
            true => Ok(()),
            false => Err(Objection::Forbidden(format!(
                "run {name} is {status}, and only a run that is done or cancelled can be undone; cancel it first"
            ))),
        })
    }

    /// Begins or continues the undo of a run, with `owner` or else with any worker. One that is
    /// complete, or that a live worker has, is left as it is.
    pub async fn undo(&self, id: RunId, owner: Option<&WorkerId>) -> Result<Verdict<Started>> {
        if let Err(forbidden) = self.can_undo(id).await? {
            return Ok(Err(forbidden));
        }
        loop {
            let snapshot = self.unattended(id).await?.ok();
            let Some(snapshot) =
                snapshot.filter(|snapshot| snapshot.run.undo_status() != Some(Status::Done))
            else {
                return Ok(Ok(Started::found(id)));
            };
            let run = snapshot.run.clone();
            let mut resumption = Resumption::new(snapshot, &[], clock::now());
            resumption.undo();
            let mut changes = resumption.finish(NewLimits::default(), false, owner.cloned());
            changes.push(Change::Act(self.act(Verb::Undo, "")));
            if self.try_commit(&run, changes).await? {
                let owned_at = owner.map(|_| run.epoch + 1);
                return Ok(Ok(Started { owned_at, ..Started::found(id) }));
            }
        }
    }
}
