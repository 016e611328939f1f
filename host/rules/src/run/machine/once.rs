//! `once`: of all calls of a tool with one value, the first is made and the others get its result.
//!
//! Values span runs and workers, so the store rules on each claim as it commits.

use super::Machine;
use crate::base::Timestamp;
use crate::run::{
    Change, Claim, Invocation, Level, LogLine, Reason, Step, StepStatus, Trouble, Wait,
};

impl Machine {
    /// If the call has a value that it has not claimed, this asks for it, and has the call wait.
    pub(super) fn has_claim(&mut self, call: &mut Step) -> bool {
        let Some(Invocation { once: Some(key), has_claim: false, .. }) = call.call else {
            return true;
        };
        self.next.changes.push(Change::Claim { step: call.number, path: call.path.clone(), key });
        self.next.claims += 1;
        call.wait_for(Wait::Once(None));
        false
    }

    /// The store has ruled on the claim of the call with this number.
    pub fn claimed(&mut self, number: u32, claim: Claim, now: Timestamp) {
        let Some(mut call) = self.take(number) else { return };
        call.set_status(StepStatus::Queued);
        match claim {
            Claim::Granted => call.call.iter_mut().for_each(|call| call.has_claim = true),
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
                match self.admit_result(&call, &result).map(|()| result) {
                    Ok(Ok(output)) => (call.status, call.output) = (StepStatus::Done, Some(output)),
                    Ok(Err(failure)) => call.stop(failure.as_earlier(&by)),
                    Err(over) => call.stop(over.into()),
                }
            }
        }
        self.update(call, now);
    }
}

/// Gives up the claim of a call that goes no further. It may have one without having heard of it.
pub(super) fn settle(call: &mut Step) -> Option<Change> {
    let invocation = call.call.as_mut()?;
    let key = invocation.once?;
    invocation.has_claim = false;
    Some(Change::Settle { step: call.number, key, result: call.result() })
}
