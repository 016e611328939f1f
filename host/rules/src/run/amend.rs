//! Swapping a run's plan or code: `resume --amend` and `resume --plugin`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{
    CatchUp, Change, DelayCause, Handover, Objection, Resumption, Role, Step, StepStatus, Wait,
};
use crate::base::names;
use crate::plan::{Catalogue, Plan, undo_path};
use crate::syntax::Template;

impl Resumption {
    /// The plan that the run goes on with.
    pub fn plan(&self) -> &Arc<Plan> {
        &self.snapshot.plan
    }

    /// Swaps the plan for what has not started. A step that has started must be in the new plan as
    /// the same call, and keeps the code that it began with. If its round was restarted, it may
    /// have another input from that round on.
    pub fn amend(&mut self, new: &Plan) -> Result<(), Objection> {
        let old = self.snapshot.plan.clone();
        let new = &match &old.steps[..] {
            [call] if old.is_one_call => new.calling(&call.id).map_err(Objection::Invalid)?,
            _ => new.clone(),
        };
        let (old_task, new_task) = (old.task_finder(), new.task_finder());
        let (old_arrays, new_arrays) = (arrays_of(&old), arrays_of(new));
        let has_same_items = |id: &str| match (old_arrays.get(id), new_arrays.get(id)) {
            (Some(old), Some(new)) => old.is_equivalent(new),
            (old, new) => old.is_none() && new.is_none(),
        };
        let unstarted = self.unstarted();
        let (mut pins, mut changed, mut renewed) = (HashMap::new(), HashSet::new(), HashMap::new());
        let is_past =
            |step: &Step| step.role.is_check() || (step.parent.is_some() && step.is_over());
        for step in self.snapshot.steps.iter().filter(|step| !is_past(step)) {
            let (path, task) = (&step.path, step.task_id());
            let Some(before) = old_task(task) else { continue };
            let is_bound = step.status != StepStatus::Skipped && !unstarted.contains(&step.number);
            let after = new_task(task);
            let has_same_uses = after.is_some_and(|after| after.uses() == before.uses());
            if is_bound && step.role == Role::Planned && after.is_some() && !has_same_items(path) {
                return Err(Objection::Invalid(format!(
                    "step {path} has started, and the amended plan gives it another `each`; keep that as it was"
                )));
            }
            // A call or an item keeps its input, so `with` is only for those to come.
            let keeps_input = has_same_uses
                && (step.role.is_call()
                    || (self.has_each(step) && !step.status.is_finished())
                    || after.is_some_and(|after| after.is_same_call(before)));
            let can_renew = has_same_uses && !keeps_input && is_bound && step.round > 0;
            let is_renewed = can_renew && self.restarted.contains(&step.number);
            let difference = match after {
                Some(after) if keeps_input || is_renewed => {
                    renewed.extend(is_renewed.then_some((step.number, step.round)));
                    let is_under_way = is_bound
                        && !step.status.is_finished()
                        && self.snapshot.run.is_working_on(&step.role);
                    let code = old.code_of(before).filter(|&code| Some(code) != new.code_of(after));
                    pins.extend(code.filter(|_| is_under_way).map(|code| (task, code)));
                    continue;
                }
                Some(_) if has_same_uses => "gives it another `with`",
                Some(_) => "gives it another `uses`",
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
                    _ if can_renew => (
                        "is under way",
                        format!("add --restart {path} to go on from its state with the new input"),
                    ),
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
        plan.edit_tasks(|id, task| task.pinned = pins.get(&id).copied());
        self.snapshot.plan = Arc::new(plan);
        self.reopen(&unstarted);
        let working = self.snapshot.working_plan();
        let by_path: HashMap<_, _> =
            working.steps.iter().map(|step| (step.id.clone(), step)).collect();
        let used: HashSet<_> = self.snapshot.plan.outputs_used().map(str::to_owned).collect();
        let supersede = |(&step, &round)| Change::Supersede { step, round };
        self.changes.extend(renewed.iter().map(supersede));
        self.edit_current(|step| {
            step.input.take_if(|_| renewed.contains_key(&step.number));
            step.reconsider_writes();
            // An approval was for the call as it was.
            step.clearance.approved.take_if(|_| changed.contains(&step.number));
            let planned = match &step.role {
                Role::Call { tool, .. } => working.tools.get(tool).map(|tool| &tool.step),
                Role::Item { of, is_undo: false, .. } => by_path.get(of).copied(),
                Role::Item { of, is_undo: true, .. } => by_path.get(&undo_path(of)).copied(),
                _ => by_path.get(&step.path).copied(),
            };
            if let Some(planned) = planned.filter(|_| !step.is_over()) {
                step.move_to(&planned.lane);
                if let (Some(parent), Some(each)) = (&mut step.parent, &planned.each) {
                    parent.handover = Handover::of_items(each.keep_going);
                }
            }
            // Its output was left with its items, since nothing referred to it.
            if step.status == StepStatus::Done
                && step.output.is_none()
                && used.contains(&step.path)
                && step.cursor.is_some()
            {
                step.wait_for(Wait::Items);
            }
        });
        Ok(())
    }

    /// Swaps the code of a plugin, from the next attempt on.
    pub fn swap(&mut self, name: &str, file: &str, catalogue: &Catalogue) -> Result<(), Objection> {
        let mut plan = Plan::clone(&self.snapshot.plan);
        if plan.grants.get(name).is_some_and(|grant| grant.server().is_some()) {
            return Err(Objection::Invalid(format!(
                "`{name}` is a server; --amend lists its tools again"
            )));
        }
        if plan.plugins.insert(name.to_owned(), catalogue.plugin).is_none() {
            let help = names::suggest(name, self.snapshot.plan.plugins.keys().map(String::as_str));
            return Err(Objection::Invalid(format!(
                "the run's plan has no plugin `{name}`; {help}"
            )));
        }
        let finished = self.snapshot.steps.iter().filter(|step| step.status.is_finished());
        let finished: HashSet<_> =
            finished.filter(|step| !step.role.is_call()).map(Step::task_id).collect();
        let mut needed = Vec::new();
        plan.edit_tasks(|id, task| {
            let is_swapped = task.code_name() == name;
            task.pinned.take_if(|_| is_swapped);
            needed.extend((!finished.contains(&id)).then(|| task.clone()));
        });
        for task in needed.iter().filter(|task| task.code_name() == name) {
            catalogue
                .usable(task)
                .map_err(|why| Objection::Invalid(format!("in {file}, {why}")))?;
        }
        plan.describe(name, catalogue);
        plan.plugin_files.insert(name.to_owned(), file.to_owned());
        self.catch_up(name, file, catalogue)?;
        self.snapshot.plan = Arc::new(plan);
        Ok(())
    }

    /// Has the steps that are under way with other code of a script go through their history again.
    fn catch_up(&mut self, name: &str, file: &str, new: &Catalogue) -> Result<(), Objection> {
        let (plan, mut behind) = (self.snapshot.plan.clone(), HashMap::new());
        let task_of = plan.task_finder();
        for step in &self.snapshot.steps {
            let is_swapped = task_of(step.task_id()).is_some_and(|task| {
                task.code_name() == name && plan.code_of(task) != Some(new.plugin)
            });
            let has_ended =
                step.is_over() || step.wait == Some(Wait::Leftovers) || step.role.is_check();
            let (path, end) = (&step.path, self.ledger_ends.get(&step.number).copied());
            if !is_swapped || has_ended || (step.round == 0 && step.clock.is_none()) {
                continue;
            }
            if step.round > 0 && step.deltas.is_heap != new.is_script {
                let kind = if new.is_script { "a component" } else { "a script" };
                return Err(Objection::Invalid(format!(
                    "step {path} is under way as {kind}, and {file} cannot go on from there; give it {kind}"
                )));
            }
            if new.is_script && self.in_doubt.contains(&step.number) {
                return Err(Objection::Forbidden(format!(
                    "step {path} has a write in doubt; settle that with `stepwell resolve` before its code is swapped"
                )));
            }
            let swaps = [step.cue.swaps(), &[end.unwrap_or(step.cue.first_ordinal())]].concat();
            let catch_up = CatchUp { swaps, next_ticket: step.waits.next_ticket };
            behind.extend(new.is_script.then_some((step.number, catch_up)));
        }
        let holds_writes = !plan.held_grants.is_empty();
        self.changes
            .extend(behind.keys().filter(|_| holds_writes).map(|&step| Change::DropHeld { step }));
        self.edit_current(|step| {
            let Some(catch_up) = behind.remove(&step.number) else { return };
            step.reconsider_writes();
            step.delays.retain(|delay| !matches!(delay.cause, DelayCause::Approval(_)));
            step.cue.catch_up = Some(catch_up);
            // The new code opens its own.
            step.waits.timers.clear();
            step.waits.signals.clear();
            if step.wait == Some(Wait::Set) {
                step.set_status(StepStatus::Queued);
            }
        });
        Ok(())
    }
}

/// The array of each step that has `each`, by its id.
fn arrays_of(plan: &Plan) -> HashMap<&str, &Template> {
    plan.steps.iter().filter_map(|step| Some((&*step.id, &step.each.as_ref()?.array))).collect()
}
