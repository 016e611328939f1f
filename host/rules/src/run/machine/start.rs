//! What stands between a ready step and its round: `when`, its input, `once`, approval, checks,
//! leases and the budget, in that order. Its lane has the last word, at the commit.

use std::sync::Arc;

use super::Machine;
use super::queues::Ready;
use crate::base::Timestamp;
use crate::plan::{Budget, Called, StepPlan, Task, Tool};
use crate::run::{
    Change, Exhausted, Launch, Once, Reason, Role, Step, StepStatus, Trouble, Wait, step_key,
};

/// Steps that are skipped need no round, so nothing else bounds how many one checkpoint has.
const CHANGES_PER_CHECKPOINT: usize = 2000;

impl Machine {
    /// Starts what can start. The launches come with the next checkpoint.
    pub fn start(&mut self, now: Timestamp) {
        let most = self.next.changes.len() + CHANGES_PER_CHECKPOINT;
        while self.can_start()
            && self.next.changes.len() < most
            && let Some(next) = self.queues.next_ready()
        {
            let step = match next {
                Ready::Begin(position) => Some(self.begin(position)),
                Ready::Continue(number) => self.active.remove(&number),
                Ready::Feed(number) => {
                    self.feed_items(number, now);
                    None
                }
            };
            if let Some(mut step) = step {
                step.set_status(StepStatus::Queued);
                step.began_at.get_or_insert(now);
                if let Err(trouble) = self.start_step(&mut step, now) {
                    step.stop(trouble);
                }
                self.update(step, now);
            }
            self.follow_children(now);
        }
        self.avoid_deadlock();
    }

    /// Whether [`start`](Self::start) has anything to do.
    pub fn can_start(&self) -> bool {
        !self.is_halted()
            && !self.queues.ready.is_empty()
            && self.executing + self.next.questions < self.plan.caps.parallel_rounds.amount
    }

    /// Leaves the step running with a launch queued, or else waiting or skipped.
    fn start_step(&mut self, step: &mut Step, now: Timestamp) -> Result<(), Trouble> {
        let plan = self.plan.clone();
        let missing = || Trouble::new(Reason::Error, "it is missing from the run's plan");
        if plan.is_one_call && step.role == Role::Planned {
            step.role = Role::Call {
                tool: step.path.clone(),
                ticket: 0,
                given: None,
                asked: None,
                made: None,
            };
        }
        if step.role.is_check() {
            let check = plan.task(step.task_id()).ok_or_else(missing)?;
            self.give_input(step, check)?;
            return self.launch(step, check, now);
        }
        let planned = self.planned(&plan, step).ok_or_else(missing)?;
        if planned.each.is_some() && !step.role.is_item() {
            return self.begin_items(step, planned);
        }
        if let Some(tool) = step.role.tool().and_then(|name| plan.tools.get(name)) {
            self.give_run_input(step, tool)?;
        }
        if !self.is_cleared(step, planned, now)? {
            return Ok(());
        }
        self.leases.lock().test(now)?;
        self.launch(step, &planned.task, now)
    }

    fn is_cleared(
        &mut self,
        step: &mut Step,
        planned: &StepPlan,
        now: Timestamp,
    ) -> Result<bool, Trouble> {
        if step.input.is_none() {
            if self.inputs.skips(step, planned)? {
                step.status = StepStatus::Skipped;
                return Ok(false);
            }
            self.give_labels_and_once(step, planned)?;
        }
        self.give_input(step, &planned.task)?;
        if !self.has_claim(step, &planned.id) {
            return Ok(false);
        }
        // After its first round, only a new input needs another approval.
        let may_ask =
            step.clock.is_none() && (step.round == 0 || step.clearance.approved.is_some());
        if planned.approve && may_ask && step.clearance.approved != Some(step.input_hash()) {
            step.wait_for(Wait::Approval);
            step.wake_at = planned.approval.within.map(|within| now + within);
            self.tell_of_held_step(step, now);
            step.clearance.lapse();
            return Ok(false);
        }
        Ok(self.has_passed_checks(step, planned))
    }

    fn give_labels_and_once(&mut self, step: &mut Step, planned: &StepPlan) -> Result<(), Trouble> {
        step.labels = self.inputs.render_labels(step, planned)?;
        self.next
            .changes
            .extend((!step.labels.is_empty()).then(|| Change::Label(step.labels.clone())));
        // One that goes on with a new input keeps the value that it has claimed.
        if step.once.is_none() {
            step.once = self.inputs.render_once(&self.plan, step, planned)?.map(Once::from);
        }
        Ok(())
    }

    fn give_input(&mut self, step: &mut Step, task: &Task) -> Result<(), Trouble> {
        if step.input.is_none() {
            let input = self.plan.with_plain_integers(task, self.inputs.render(step, task)?);
            self.next.changes.push(Change::Input { step: step.number, input: input.clone() });
            step.input = Some(input);
        }
        Ok(())
    }

    /// A call that a step has made has its input from the start. One that is a whole run gets it
    /// here.
    fn give_run_input(&mut self, step: &mut Step, tool: &Tool) -> Result<(), Trouble> {
        if let (None, Role::Call { given: kept, .. }) = (&step.input, &mut step.role) {
            let Called { input, once, given } = self.inputs.render_call(&self.plan, tool, None)?;
            self.next.changes.push(Change::Input { step: step.number, input: input.clone() });
            (step.input, step.once, *kept) = (Some(input), once.map(Once::from), given);
        }
        Ok(())
    }

    pub(super) fn next_start(&mut self) -> u32 {
        self.latest_start += 1;
        self.latest_start
    }

    fn launch(&mut self, step: &mut Step, task: &Arc<Task>, now: Timestamp) -> Result<(), Trouble> {
        let Budget { rounds, fuel, .. } = self.budget;
        if rounds.is_some_and(|rounds| self.totals.rounds + self.executing as u64 >= rounds) {
            return Err(out_of("rounds", rounds));
        }
        let fuel_left = fuel.map_or(u64::MAX, |fuel| fuel.saturating_sub(self.totals.fuel));
        if fuel_left == 0 {
            return Err(out_of("fuel", fuel));
        }
        let mut limits = self.overrides.apply(step.number, task.limits);
        limits.fuel = limits.fuel.min(fuel_left);
        let plugin = self.plan.code_of(task).ok_or_else(|| {
            Trouble::new(Reason::Error, format!("the plugin `{}` is not pinned", task.plugin))
        })?;

        let is_first = step.clock.is_none();
        if is_first {
            step.cue.expired_leases = self.leases.lock().returned_to(step, now);
        }
        if is_first && step.round == 0 {
            step.start = self.next_start();
        }
        let clock = *step.clock.get_or_insert(now);
        step.status = StepStatus::Running;
        let key = step_key(self.id, &step.path);
        let (plan, seed) = (self.plan_hash, step.seed(self.seed, key));
        let (step, task) = (step.clone(), task.clone());
        self.next.launches.push(Launch {
            step,
            task,
            key,
            plan,
            plugin,
            limits,
            clock,
            seed,
            is_first,
            history: None,
        });
        self.executing += 1;
        Ok(())
    }
}

/// The trouble of a run that has used all of one budget.
pub fn out_of(what: &str, budget: Option<u64>) -> Trouble {
    let budget = budget.unwrap_or_default();
    let trouble =
        Trouble::new(Reason::Budget, format!("the run has used its budget of {what} = {budget}"));
    trouble.because(&Exhausted::Budget(what.to_owned()))
}
