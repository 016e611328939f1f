//! Tool calls. Each is a step of its own, and its caller wakes when all of a round's have ended.

use std::collections::hash_map::Entry;
use std::iter;

use super::Machine;
use super::batches::Batch;
use super::once::settle;
use crate::base::caps::OverCap;
use crate::base::{Digest, Json, Timestamp, names, text};
use crate::plan::{Called, Role};
use crate::run::call::weight;
use crate::run::{
    CallResult, Change, Ending, Invocation, Launch, Reason, Step, StepStatus, ToolCall, Trouble,
    Wait, Wake,
};

/// Bytes that are kept of the name of a tool that does not exist.
const NAME_BYTES: usize = 100;

impl Machine {
    /// The output of a step whose code has returned `result`.
    pub(super) fn admit_output(&self, launch: &Launch, result: &Json) -> Result<Json, Trouble> {
        let output = self.inputs.render_output(&launch.step, &launch.task, result)?;
        self.admit_result(&launch.step, &Ok(output.clone()))?;
        Ok(output)
    }

    /// The steps for the calls that an ending makes. Fails if the ending takes a round's calls past
    /// a cap, be it that of their caller or that of one of them.
    pub(super) fn admit(&self, launch: &Launch, ending: &Ending) -> Result<Vec<Step>, OverCap> {
        let (step, caps) = (&launch.step, &self.plan.caps);
        match ending {
            Ending::Calls { calls, .. } => {
                let depth = step.path.split('/').count();
                caps.tool_depth.check("the depth of the step's calls", depth)?;
                // A tool's `with` can make an input far larger than what the caller has given.
                let mut bytes = 0;
                let weighed = |(index, asked)| {
                    let call = self.prepare(launch, index, asked);
                    bytes += call.input.as_ref().map_or(0, |input| input.as_str().len());
                    caps.tool_call_bytes
                        .check("the inputs of the round's calls", bytes)
                        .map(|()| call)
                };
                return (0..).zip(calls).map(weighed).collect();
            }

            Ending::Retry(trouble) | Ending::Stopped(trouble) if trouble.reason.is_failure() => {
                self.admit_result(step, &Err(trouble.into()))?;
            }
            Ending::Done(_)
            | Ending::Again { .. }
            | Ending::Retry(_)
            | Ending::Stopped(_)
            | Ending::Interrupted => {}
        }
        Ok(Vec::new())
    }

    pub(super) fn admit_result(&self, call: &Step, result: &CallResult) -> Result<(), OverCap> {
        let Some(batch) = call.caller().and_then(|caller| self.calls.batches.get(&caller)) else {
            return Ok(());
        };
        let cap = self.plan.caps.tool_call_bytes;
        cap.check("the results of one round's calls", batch.bytes + weight(result))
    }

    /// A call that is ready for its turn, or that has failed already.
    fn prepare(&self, Launch { step, task, .. }: &Launch, index: u32, asked: &ToolCall) -> Step {
        let role = Role::Call { by: &step.path, round: step.round, index, restarts: step.restarts };
        let name = text::clip(&asked.tool, NAME_BYTES).into_owned();
        let tool = self.plan.tools.get(&name).filter(|_| task.tools.contains(&name));
        let lane = tool.map_or(&step.lane, |tool| &tool.step.lane).clone();
        let mut call = Step::new(self.next_number + index, role.to_string(), lane);
        let refuse = |why| Err(Trouble::new(Reason::BadInput, why));
        let rendered = match (tool, &asked.input) {
            (Some(tool), Ok(given)) => self.inputs.render_call(&self.plan, tool, Some(given)),
            (Some(_), Err(why)) => refuse(format!("the input is refused: {why}")),
            (None, _) => {
                let help = names::suggest(&name, task.tools.iter().map(String::as_str));
                refuse(format!("the step has no tool `{name}`; {help}"))
            }
        };
        let rendered = rendered.and_then(|called| match called.once {
            Some(key) if self.is_under(step, key) => {
                refuse("it has the `once` value of a call that is waiting for it".to_owned())
            }
            _ => Ok(called),
        });
        let mut invocation = Invocation::new(name, Some(step.number));
        match rendered {
            Ok(Called { input, once, given }) => {
                (call.status, call.input) = (StepStatus::Queued, Some(input));
                (invocation.once, invocation.given) = (once, given);
            }
            Err(trouble) => {
                call.input = asked.input.clone().ok();
                call.stop(trouble);
            }
        }
        Step { call: Some(invocation), ..call }
    }

    /// Whether a step, or one that is waiting for it, is the call for a `once` value.
    fn is_under(&self, step: &Step, key: Digest) -> bool {
        let mut chain = iter::successors(Some(step), |step| self.active.get(&step.caller()?));
        chain.any(|step| step.call.as_ref().is_some_and(|call| call.once == Some(key)))
    }

    /// Has a step whose round has ended wait for the calls that [`admit`](Self::admit) gave.
    pub(super) fn make_calls(&mut self, mut step: Step, calls: Vec<Step>, now: Timestamp) {
        let (caller, first) = (step.number, self.next_number);
        self.next_number += calls.len() as u32;
        step.wait_for(Wait::Calls(first..self.next_number));
        self.keep(step);
        self.wake_caller(caller);
        for call in calls {
            let input = call.input.clone();
            self.next.changes.extend(input.map(|input| Change::Input { step: call.number, input }));
            self.update(call, now);
        }
    }

    /// A call that fails with an open write is blocked instead. Its caller would call again, and
    /// the write would go out under a new key.
    pub(super) fn block_if_in_doubt(&mut self, call: &mut Step) {
        let is_open_call = call.call.is_some() && call.has_open_writes;
        if let Some(failure) =
            call.trouble.take_if(|_| is_open_call && call.status == StepStatus::Failed)
        {
            let message = format!(
                "the call has failed after a write that may have happened: {}",
                failure.message
            );
            call.stop(Trouble::new(Reason::InDoubt, message));
            self.next.changes.push(Change::DoubtOpen { step: call.number });
        }
    }

    /// Notes the result of a call that is over.
    pub(super) fn deliver(&mut self, call: &Step) {
        let Some(caller) = call.caller() else { return };
        self.calls.numbers.remove(&call.path);
        if let Some(batch) = self.calls.batches.get_mut(&caller)
            && let Some(index) = call.number.checked_sub(batch.numbers.start)
            && let Some(slot @ None) = batch.results.get_mut(index as usize)
        {
            batch.bytes += weight(slot.insert(call.result()));
            batch.missing -= 1;
            self.wake_caller(caller);
        }
    }

    fn wake_caller(&mut self, number: u32) {
        if let Entry::Occupied(batch) = self.calls.batches.entry(number)
            && batch.get().missing == 0
            && let Batch { numbers, results, .. } = batch.remove()
            && let Some(mut step) = self.take(number)
        {
            step.cue.wake = Wake::Results(results.into_iter().flatten().collect());
            step.set_status(StepStatus::Queued);
            self.next.changes.push(Change::Retire(numbers));
            self.keep(step);
        }
    }

    /// Whether a step, or any call that it is waiting for, has a round in flight.
    pub(super) fn is_executing(&self, number: u32) -> bool {
        let mut calls = self.calls.batches.get(&number).into_iter().flat_map(|b| b.numbers.clone());
        self.active.get(&number).is_some_and(|step| step.status == StepStatus::Running)
            || calls.any(|call| self.is_executing(call))
    }

    /// Cancels the calls of a step that will never get their results. None may be executing.
    pub(super) fn abandon_calls(&mut self, caller: u32) {
        let Some(Batch { numbers, .. }) = self.calls.batches.remove(&caller) else { return };
        self.queues.forget(&numbers);
        for number in numbers.clone() {
            let Some(mut call) = self.active.remove(&number) else { continue };
            self.abandon_calls(number);
            self.calls.numbers.remove(&call.path);
            call.set_status(StepStatus::Cancelled);
            let set_aside = Change::SetAside { step: number, from_round: call.round };
            self.next.changes.push(set_aside);
            self.next.changes.extend(settle(&mut call));
            self.next.changes.push(Change::Step(call));
        }
        self.next.changes.push(Change::Retire(numbers));
    }
}
