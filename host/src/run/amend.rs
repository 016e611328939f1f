//! Swapping a run's plan or code: `resume --amend` and `resume --plugin`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Objection, Resumption, StepStatus};
use crate::base::names;
use crate::plan::{Catalogue, Plan};

impl Resumption {
    /// The plan that the run goes on with.
    pub fn plan(&self) -> &Arc<Plan> {
        &self.snapshot.plan
    }

    /// Swaps the plan for what has not started. A step that has started must be in the new plan as
    /// the same call, and keeps the code that it began with.
    pub fn amend(&mut self, new: &Plan) -> Result<(), Objection> {
        let old = self.snapshot.plan.clone();
        let (old_task, new_task) = (old.task_finder(), new.task_finder());
        let unstarted = self.unstarted();
        let (mut pins, mut changed) = (HashMap::new(), HashSet::new());
        for step in self.snapshot.steps.iter().filter(|step| !step.role().is_check()) {
            let (path, Some(before)) = (&step.path, old_task(&step.path)) else { continue };
            let is_bound = step.status != StepStatus::Skipped && !unstarted.contains(&step.number);
            let difference = match new_task(path) {
                Some(after) if after.is_same_call(before) => {
                    let is_under_way = is_bound
                        && !step.status.is_finished()
                        && self.snapshot.run.is_working_on(step.role());
                    let code = old.code_of(before).filter(|&code| Some(code) != new.code_of(after));
                    pins.extend(code.filter(|_| is_under_way).map(|code| (path.clone(), code)));
                    continue;
                }
                Some(after) if after.uses() != before.uses() => "gives it another `uses`",
                Some(_) => "gives it another `with`",
                None => "does not have it",
            };
            if is_bound {
                let (state, way) = match step.status {
                    StepStatus::Done => {
                        ("is done", format!("add --restart {path} to run it again"))
                    }
                    _ if step.round == 0 => {
                        ("has written", format!("add --restart {path} to set that aside"))
                    }
                    _ => (
                        "is under way",
                        format!("skip it, then add --restart {path} to run it afresh"),
                    ),
                };
                return Err(Objection::Invalid(format!(
                    "step {path} {state}, and the amended plan {difference}; keep it as it was, or {way}"
                )));
            }
            changed.insert(step.number);
        }

        let mut plan = new.clone();
        plan.edit_tasks(|role, task| task.pinned = pins.get(&role.to_string()).copied());
        self.snapshot.plan = Arc::new(plan);
        self.reopen(&unstarted);
        let working = self.snapshot.working_plan();
        let lanes: HashMap<_, _> =
            working.steps.iter().map(|step| (&step.id, &step.lane)).collect();
        self.edit_current(|step| {
            // An approval was for the call as it was.
            step.clearance.approved.take_if(|_| changed.contains(&step.number));
            if let Some(lane) = lanes.get(&step.path).filter(|_| !step.status.is_finished()) {
                step.move_to(lane);
            }
        });
        Ok(())
    }

    /// Swaps the code of a plugin, from the next attempt on.
    pub fn swap(&mut self, name: &str, file: &str, catalogue: &Catalogue) -> Result<(), Objection> {
        let mut plan = Plan::clone(&self.snapshot.plan);
        if plan.plugins.insert(name.to_owned(), catalogue.plugin).is_none() {
            let help = names::suggest(name, self.snapshot.plan.plugins.keys().map(String::as_str));
            return Err(Objection::Invalid(format!(
                "the run's plan has no plugin `{name}`; {help}"
            )));
        }
        let finished = self.snapshot.steps.iter().filter(|step| step.status.is_finished());
        let finished: HashSet<&str> = finished.map(|step| step.path.as_str()).collect();
        let mut needed: Vec<_> = plan.checks.values().map(|task| (**task).clone()).collect();
        plan.edit_tasks(|role, task| {
            task.pinned.take_if(|_| task.plugin == name);
            needed.extend((!finished.contains(&*role.to_string())).then(|| task.clone()));
        });
        for task in needed.iter().filter(|task| task.plugin == name) {
            catalogue
                .usable(task)
                .map_err(|why| Objection::Invalid(format!("in {file}, {why}")))?;
        }
        plan.plugin_files.insert(name.to_owned(), file.to_owned());
        self.snapshot.plan = Arc::new(plan);
        Ok(())
    }
}
