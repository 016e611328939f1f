//! An undo is a second stretch of a final run, whose steps are the undos of its own.

use std::collections::HashMap;
use std::sync::Arc;

use super::inputs::Inputs;
use super::record::Undoing;
use super::{Change, Resumption, Role, Run, Snapshot, Status, Step, StepStatus, UndoneItem, Wait};
use crate::base::Json;
use crate::plan::{Plan, StepPlan};

impl Run {
    /// Where the undo stands, if there is one.
    pub fn undo_status(&self) -> Option<Status> {
        self.undo.map(|undo| match self.status.is_final() {
            true if undo.is_complete => Status::Done,
            true => Status::Cancelled,
            false => self.status,
        })
    }

    /// Whether a step belongs to the stretch that the run is in.
    pub fn is_working_on(&self, role: &Role) -> bool {
        role.is_undo() == self.undo.is_some()
    }
}

impl Snapshot {
    /// The plan that the run is working through.
    pub(super) fn working_plan(&self) -> Arc<Plan> {
        if self.run.undo.is_some() { Arc::new(self.undo_plan()) } else { self.plan.clone() }
    }

    /// What an undo runs, in order, with each input if it can be made.
    pub fn undo_steps(&self) -> Vec<(StepPlan, Option<Json>)> {
        let plan = self.undo_plan();
        let inputs = Inputs::new(self, &plan);
        let with_input = |planned: StepPlan| {
            let input = inputs.render(&Step::of(0, &planned), &planned.task).ok();
            let input = input.filter(|_| planned.each.is_none());
            (planned, input)
        };
        plan.steps.into_iter().map(with_input).collect()
    }

    fn undo_plan(&self) -> Plan {
        let mut started: Vec<_> =
            self.steps.iter().filter(|step| step.parent.is_none() && step.has_started()).collect();
        started.sort_by_key(|step| step.start);
        self.plan.undoing(started.iter().rev().map(|step| step.path.as_str()))
    }
}

impl Resumption {
    /// Begins the undo of a final run, or goes on with one that was cancelled. `items` has what the
    /// undo of each step with `each` goes through, by the step's id.
    pub fn undo(&mut self, mut items: HashMap<String, Vec<UndoneItem>>) {
        let Snapshot { run, leases, .. } = &mut self.snapshot;
        if run.undo.is_none() {
            let undoing = Undoing { of: run.status, is_complete: false };
            run.undo = Some(undoing);
            self.changes.push(Change::Undoing(undoing));
            // They guarded work that is over.
            leases.remove(|_, _| true);
            for planned in &self.snapshot.undo_plan().steps {
                let Some(items) = planned.undoes.as_ref().and_then(|id| items.remove(id)) else {
                    continue;
                };
                let input =
                    serde_json::to_string(&items).ok().and_then(|array| Json::parse(&array).ok());
                self.add_step(planned, input);
            }
        }
        self.edit_current(|step: &mut Step| match step.wait {
            _ if step.status != StepStatus::Cancelled => {}
            Some(Wait::Set | Wait::Items) => step.status = StepStatus::Waiting,
            None if step.wake_at.is_some() => step.status = StepStatus::Waiting,
            _ => step.set_status(StepStatus::Queued),
        });
    }
}
