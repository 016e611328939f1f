//! A step's checks. Each time that one runs it is a step of its own, with a ledger of its own, so
//! it is never answered from an earlier time.

use super::Machine;
use crate::base::Timestamp;
use crate::plan::StepPlan;
use crate::run::{Awaited, Change, Handover, Reason, Role, Step, StepStatus, Trouble, Wait};

impl Machine {
    /// If the step has a check still to pass, this queues that, and has the step wait for it.
    pub(super) fn has_passed_checks(&mut self, step: &mut Step, planned: &StepPlan) -> bool {
        let Some((name, sweep)) = step.clearance.next_check(&planned.requires, self.epoch) else {
            return true;
        };
        let (path, name) = (format!("{}/check.{name}.{sweep}", step.path), name.to_owned());
        let check =
            step.child(self.new_number(), path, Role::Check { name, sweep }, Handover::Everything);
        step.wait_for(Wait::Checks);
        self.keep_first(check);
        false
    }

    /// Takes in a check after a verdict on it, and passes its result on to its step.
    pub(super) fn update_check(&mut self, mut check: Step, now: Timestamp) {
        let waiter = self.waiter_for(&check);
        if !check.is_spent() {
            if waiter.is_some() || check.status == StepStatus::Running {
                return self.keep(check);
            }
            check.set_status(StepStatus::Cancelled);
            self.next.changes.push(Change::SetAside { step: check.number, from_round: 0 });
        }
        self.next.changes.push(Change::Step(check.clone()));
        let Some(mut step) = waiter.and_then(|number| self.take(number)) else { return };
        match objection(&check) {
            _ if matches!(check.role, Role::Confirm { .. }) => self.confirmed(step, &check, now),
            Some(trouble) => {
                step.stop(trouble);
                self.update(step, now);
            }
            None => {
                step.clearance.pass();
                step.set_status(StepStatus::Queued);
                self.keep_first(step);
            }
        }
    }

    /// Cancels the checks whose results would no longer count, and has their steps start over.
    pub(super) fn drop_stale_checks(&mut self, now: Timestamp) {
        let is_lapsed = |step: &&Step| {
            step.awaits() == Some(Awaited::Checks) && step.clearance.sweep_in(self.epoch).is_none()
        };
        let is_stale = |step: &&Step| {
            step.role.is_check()
                && step.status != StepStatus::Running
                && self.waiter_for(step).is_none()
        };
        let steps = self.active.values().filter(|step| is_lapsed(step) || is_stale(step));
        for number in steps.map(|step| step.number).collect::<Vec<_>>() {
            let Some(mut step) = self.take(number) else { continue };
            step.set_status(StepStatus::Queued);
            self.update(step, now);
        }
    }

    /// The number of the step that is waiting for this very check.
    fn waiter_for(&self, check: &Step) -> Option<u32> {
        let step = self
            .active
            .get(&check.parent_number()?)
            .filter(|step| step.status == StepStatus::Waiting)?;
        let is_waiting = match (&check.role, &step.wait) {
            (&Role::Check { sweep, .. }, Some(Wait::Checks)) => {
                step.clearance.sweep_in(self.epoch) == Some(sweep)
            }
            (Role::Confirm { .. }, &Some(Wait::Confirm { child, .. })) => {
                child == Some(check.number)
            }
            _ => false,
        };
        is_waiting.then_some(step.number)
    }

    /// Lets a step go ahead of the queue: a check says the less the older it is, and its step
    /// should get the room in the lane that the check leaves.
    pub(super) fn keep_first(&mut self, step: Step) {
        let number = step.number;
        self.keep(step);
        self.queues.hurry(number);
    }
}

/// What a check that has ended holds against its step. One that the host stopped has said nothing
/// about the world, so its own reason stands.
fn objection(check: &Step) -> Option<Trouble> {
    let Role::Check { name, .. } = &check.role else { return None };
    let (reason, what, data) = match (&check.trouble, &check.output) {
        (Some(Trouble { reason, message, data }), _) if reason.is_failure() => {
            (Reason::Precondition, format!("failed: {message}"), data.clone())
        }
        (Some(Trouble { reason, message, data }), _) => {
            (*reason, format!("was stopped: {message}"), data.clone())
        }
        (None, Some(output)) if output.as_str() == "false" => {
            (Reason::Precondition, "returned false".to_owned(), None)
        }
        (None, _) => return None,
    };
    Some(Trouble { data, ..Trouble::new(reason, format!("the check `{name}` {what}")) })
}
