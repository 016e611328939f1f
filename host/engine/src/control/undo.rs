//! `undo`.

#![allow(missing_docs, reason = "a plain field goes by its name")]

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;
use stepwell_rules::base::Json;
use stepwell_rules::plan::{StepPlan, TaskId, undo_path};
use stepwell_rules::run::{
    Change, Effect, NewLimits, Objection, Resumption, RunId, Snapshot, Status, StepStatus,
    UndoneItem, Verb, WorkerId,
};
use stepwell_sandbox::clock;

use super::{EffectReport, Report, Started, Stepwell, Verdict};

const ITEMS_PER_PAGE: usize = 256;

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
    /// The id of the step that it undoes.
    #[serde(skip)]
    pub of: String,
    pub uses: String,
    pub status: StepStatus,
    /// Absent if a reference in it cannot be followed.
    pub input: Option<Json>,
    /// For a step with `each`, how many items it takes back. Each has an input of its own.
    pub items: Option<usize>,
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
        let items = self.undone_items(&snapshot).await?;
        let (mut undo_steps, mut undoable, mut undos) =
            (Vec::new(), HashSet::new(), HashSet::new());
        for (StepPlan { id, task, undoes, .. }, input) in snapshot.undo_steps() {
            let of = undoes.unwrap_or_default();
            let status = statuses.get(id.as_str()).copied().unwrap_or(StepStatus::Pending);
            let own = items.get(&of).into_iter().flatten().map(|item| item.of.clone());
            for path in own.chain([of.clone()]) {
                undos.insert(undo_path(&path));
                undoable.extend((status != StepStatus::Skipped).then_some(path));
            }
            let (is_partial, items) =
                (statuses.get(&*of) != Some(&StepStatus::Done), items.get(&of).map(Vec::len));
            undo_steps.push(UndoStep {
                path: id,
                of,
                uses: task.uses(),
                status,
                input,
                items,
                is_partial,
            });
        }

        // An undo knows of a step's latest output only, and not of what was set aside.
        let is_left = |write: &Effect| {
            (write.is_aside || !undoable.contains(&write.path)) && !undos.contains(&write.path)
        };
        let writes_without_undo = self.landed_writes(id, is_left).await?;
        Ok(UndoPreview { undo_steps, writes_without_undo })
    }

    /// The items that have started, newest first, of each step that has `each` and an undo.
    async fn undone_items(&self, snapshot: &Snapshot) -> Result<HashMap<String, Vec<UndoneItem>>> {
        let (mut all, task_of) = (HashMap::new(), snapshot.plan.task_finder());
        for step in snapshot.steps.iter().filter(|step| !step.role.is_undo()) {
            let (Some(mut rest), Some(array), Some(undo)) =
                (step.items(), &step.input, task_of(TaskId::Undo(&step.path)))
            else {
                continue;
            };
            let mut undone = Vec::new();
            while let page = self.store.items(snapshot.run.id, rest, ITEMS_PER_PAGE).await?
                && let Some(last) = page.last()
            {
                rest.first_number = last.number + 1;
                undone
                    .extend(page.into_iter().filter_map(|item| UndoneItem::of(item, array, undo)));
            }
            undone.reverse();
            all.insert(step.path.clone(), undone);
        }
        Ok(all)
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
            let items = self.undone_items(&snapshot).await?;
            let mut resumption = Resumption::new(snapshot, &[], clock::now());
            resumption.undo(items);
            let mut changes = resumption.finish(NewLimits::default(), false, owner.cloned());
            changes.push(Change::Act(self.act(Verb::Undo, "")));
            if self.try_commit(&run, changes).await? {
                let owned_at = owner.map(|_| run.epoch + 1);
                return Ok(Ok(Started { owned_at, ..Started::found(id) }));
            }
        }
    }
}
