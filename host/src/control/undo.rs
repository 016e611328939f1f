//! `undo`.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde::Serialize;

use super::{Control, EffectReport, Forbidden, Started, Verdict};
use crate::base::{Json, Timestamp};
use crate::plan::{Role, StepPlan};
use crate::run::{Change, NewLimits, Resumption, RunId, Status, StepStatus, WorkerId};

/// What an undo does, and what it cannot.
#[derive(Debug, Serialize)]
pub struct UndoPreview {
    /// In the order in which they run.
    pub undo_steps: Vec<UndoStep>,
    pub writes_without_undo: Vec<EffectReport>,
}

#[derive(Debug, Serialize)]
pub struct UndoStep {
    pub path: String,
    pub uses: String,
    pub status: StepStatus,
    /// Absent if a reference in it cannot be followed.
    pub input: Option<Json>,
}

impl Control {
    pub async fn preview_undo(&self, id: RunId) -> Result<Verdict<UndoPreview>> {
        let snapshot = self.store.snapshot(id).await?;
        let run = &snapshot.run;
        if !run.status.is_final() && run.undo.is_none() {
            let (name, status) = (run.handle(), run.status);
            return Ok(Err(Forbidden(format!(
                "run {name} is {status}, and only a run that is done or cancelled can be undone; cancel it first"
            ))));
        }
        let statuses: HashMap<&str, _> =
            snapshot.steps.iter().map(|step| (&*step.path, step.status)).collect();
        let step = |(StepPlan { id, task, .. }, input)| UndoStep {
            status: statuses.get(id.as_str()).copied().unwrap_or(StepStatus::Pending),
            path: id,
            uses: task.uses(),
            input,
        };
        let undo_steps: Vec<_> = snapshot.undo_steps().into_iter().map(step).collect();
        let undoable = undo_steps.iter().filter(|step| step.status != StepStatus::Skipped);
        let undoable: HashSet<&str> = undoable.map(|step| Role::of(&step.path).step_id()).collect();
        let writes_without_undo = self
            .landed_writes(id, |write| {
                !undoable.contains(&*write.path) && !Role::of(&write.path).is_undo()
            })
            .await?;
        Ok(Ok(UndoPreview { undo_steps, writes_without_undo }))
    }

    /// Begins or continues the undo of a run that has a preview, with `owner` or else with any
    /// worker. One that is complete, or that a live worker has, is left as it is.
    pub async fn undo(&self, id: RunId, owner: Option<&WorkerId>) -> Result<Started> {
        loop {
            let snapshot = self.unattended(id).await?.ok();
            let Some(snapshot) =
                snapshot.filter(|snapshot| snapshot.run.undo_status() != Some(Status::Done))
            else {
                return Ok(Started::found(id));
            };
            let run = snapshot.run.clone();
            let mut resumption = Resumption::new(snapshot, &[], Timestamp::now());
            resumption.undo();
            let mut changes = resumption.finish(NewLimits::default(), false, owner.cloned());
            changes.push(Change::Act(self.act("undo")));
            if self.try_commit(&run, changes).await? {
                return Ok(Started {
                    owned_at: owner.map(|_| run.epoch + 1),
                    ..Started::found(id)
                });
            }
        }
    }
}
