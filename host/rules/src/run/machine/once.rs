//! `once`: of all steps or calls with one value, the first runs and the others get its result.
//!
//! Values span runs and workers, so the store rules on each claim as it commits.

use super::Machine;
use crate::base::Timestamp;
use crate::run::{Change, Claim, Level, LogLine, Once, Reason, Step, StepStatus, Trouble, Wait};

impl Machine {
    /// If the step has a value that it has not claimed, this asks for it, and has the step wait.
    pub(super) fn has_claim(&mut self, step: &mut Step, name: &str) -> bool {
        let Some(Once { value, has_claim: false, reused_from }) = &mut step.once else {
            return true;
        };
        *reused_from = None;
        let value = value.clone();
        let (parent, name) = (step.parent_number(), name.to_owned());
        self.next.changes.push(Change::Claim { step: step.number, parent, name, value });
        self.next.questions += 1;
        step.wait_for(Wait::Once(None));
        false
    }

    /// The store has ruled on a step's claim.
    pub(super) fn claimed(&mut self, call: &mut Step, claim: Claim, now: Timestamp) {
        call.set_status(StepStatus::Queued);
        match claim {
            Claim::Granted => call.once.iter_mut().for_each(|once| once.has_claim = true),
            Claim::Taken { by } => call.wait_for(Wait::Once(Some(by))),
            Claim::Circle(calls) => {
                let circle = calls.join(", which waits for ");
                let message =
                    format!("its `once` value is held by {circle}, which waits for this call");
                call.stop(Trouble::new(Reason::Deadlock, message));
            }
            Claim::Settled { by, result } => {
                let message = format!("run {by} has made this call, and its result stands");
                let (step, round) = (call.path.clone(), call.round);
                let line = LogLine { at: now, step, round, level: Level::Info, message };
                self.next.changes.push(Change::Log(line));
                call.once.iter_mut().for_each(|once| once.reused_from = Some(by.clone()));
                match self.admit_result(call, &result).map(|()| result) {
                    Ok(Ok(output)) => (call.status, call.output) = (StepStatus::Done, Some(output)),
                    Ok(Err(failure)) => call.stop(failure.as_earlier(&by)),
                    Err(over) => call.stop(over.into()),
                }
            }
        }
    }
}

/// Gives up the claim of a step that goes no further. It may have one without having heard of it.
pub(super) fn settle(step: &mut Step) -> Option<Change> {
    let once = step.once.as_mut().filter(|once| once.reused_from.is_none())?;
    once.has_claim = false;
    Some(Change::Settle { value: once.value.clone(), step: step.number, result: step.result() })
}
