//! Tool calls. Each is a child of the step that has asked for it.

use std::iter;

use super::Machine;

use super::once::settle;
use crate::base::caps::OverCap;
use crate::base::{Digest, Json, names, text};
use crate::plan::Called;
use crate::run::call::weight;
use crate::run::role::call_path;
use crate::run::{
    Asked, CallResult, Change, Ending, Handover, Launch, Once, Reason, Role, Step, StepStatus,
    Ticket, ToolCall, Trouble,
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
            Ending::Again(checkpoint) if checkpoint.calls().next().is_some() => {
                let depth = 1 + self.chain(step).filter(|step| step.caller().is_some()).count();
                let open = self.children.of(step.number).map_or(0, |family| family.open.len());
                caps.tool_calls.check(
                    "the number of the step's open tool calls",
                    open + checkpoint.calls().count(),
                )?;
                caps.tool_depth.check("the depth of the step's calls", depth)?;
                // A tool's `with` can make an input far larger than what the caller has given.
                let mut bytes = 0;
                let weighed = |(index, (place, asked))| {
                    let ticket = step.waits.next_ticket + place;
                    let call =
                        self.prepare(launch, index, ticket, asked, checkpoint.heap.is_some());
                    bytes += call.input.as_ref().map_or(0, |input| input.as_str().len());
                    caps.tool_call_bytes
                        .check("the inputs of the round's calls", bytes)
                        .map(|()| call)
                };
                return (0..).zip(checkpoint.calls()).map(weighed).collect();
            }

            Ending::Retry(trouble) | Ending::Stopped(trouble) if trouble.reason.is_failure() => {
                self.admit_result(step, &Err(trouble.into()))?;
            }
            Ending::Done(_)
            | Ending::Again(_)
            | Ending::Parked(_)
            | Ending::Retry(_)
            | Ending::Stopped(_)
            | Ending::Interrupted => {}
        }
        Ok(Vec::new())
    }

    pub(super) fn admit_result(&self, call: &Step, result: &CallResult) -> Result<(), OverCap> {
        let Some(family) = call.caller().and_then(|caller| self.children.of(caller)) else {
            return Ok(());
        };
        let cap = self.plan.caps.tool_call_bytes;
        cap.check("the results of one round's calls", family.bytes + weight(result))
    }

    /// A call that is ready for its turn, or that has failed already.
    fn prepare(
        &self,
        Launch { step, task, .. }: &Launch,
        index: u32,
        ticket: Ticket,
        asked: &ToolCall,
        is_of_script: bool,
    ) -> Step {
        let path = call_path(&step.path, step.round, index, step.restarts);
        let name = text::clip(&asked.tool, NAME_BYTES).into_owned();
        let tool = self.plan.tool_lent_to(task, &asked.tool);
        let name = tool.map_or(name, |tool| tool.step.id.clone());
        let mut call =
            step.child(self.next_number + index, path, Role::Planned, Handover::Failures);
        tool.inspect(|tool| call.lane.clone_from(&tool.step.lane));
        let refuse = |why| Err(Trouble::new(Reason::BadInput, why));
        let rendered = match (tool, &asked.input) {
            (Some(tool), Ok(given)) => self.inputs.render_call(&self.plan, tool, Some(given)),
            (Some(_), Err(why)) => refuse(format!("the input is refused: {why}")),
            (None, _) => {
                let help = {
                    let lent = task
                        .tools
                        .iter()
                        .filter_map(|lent| self.plan.tools.get(lent))
                        .filter(|tool| !tool.runs_code);
                    // A script calls a server's tool by its name in the plan.
                    names::suggest(
                        &name,
                        lent.map(
                            |tool| if is_of_script { &tool.step.id } else { tool.offered_name() },
                        ),
                    )
                };
                refuse(format!("the step has no tool `{name}`; {help}"))
            }
        };
        let rendered = rendered.and_then(|called| match &called.once {
            Some(once) if self.is_under(step, once.key) => {
                refuse("it has the `once` value of a call that is waiting for it".to_owned())
            }
            _ => Ok(called),
        });
        let given = match rendered {
            Ok(Called { input, once, given }) => {
                (call.input, call.once) = (Some(input), once.map(Once::from));
                given
            }
            Err(trouble) => {
                call.input = asked.input.clone().ok();
                call.stop(trouble);
                None
            }
        };
        let asked = is_of_script.then(|| Asked {
            content: asked.content(),
            round: step.round,
            restarts: step.restarts,
        });
        let made = tool.filter(|tool| tool.runs_code).map(|_| Box::default());
        Step { role: Role::Call { tool: name, ticket, given, asked, made }, ..call }
    }

    /// Adds to the failure of a model's code all that it has called.
    pub(super) fn account_for_code(&self, step: &mut Step) {
        let Some(made) = step.role.calls_made() else { return };
        let ended = self.children.of(step.number).into_iter().flat_map(|family| &family.ended);
        ended.for_each(|call| made.end(call.ticket, &call.result));
        step.trouble = step.trouble.take().map(|trouble| made.added_to(trouble));
        *made = Default::default();
    }

    /// A step, its parent, and so on.
    pub(super) fn chain<'a>(&'a self, step: &'a Step) -> impl Iterator<Item = &'a Step> {
        iter::successors(Some(step), |step| self.active.get(&step.parent_number()?))
    }

    /// Whether a step, or one that is waiting for it, is the one for a `once` value.
    fn is_under(&self, step: &Step, key: Digest) -> bool {
        self.chain(step).any(|step| step.once.as_ref().is_some_and(|once| once.value.key == key))
    }

    /// A call that fails with an open write is blocked instead. Its caller would call again, and
    /// the write would go out under a new key.
    pub(super) fn block_if_in_doubt(&mut self, call: &mut Step) {
        let is_open_call = call.role.is_call() && call.has_open_writes;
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

    /// Whether a step, or any call or item under it, has a round in flight.
    pub(super) fn is_executing(&self, number: u32) -> bool {
        self.active.get(&number).is_some_and(|step| step.status == StepStatus::Running)
            || self.children.open(number).any(|child| self.is_executing(child))
    }

    /// Cancels the children of a step that will never get their results. None may be executing.
    pub(super) fn abandon_children(&mut self, parent: u32) {
        let numbers = self.children.disband(parent, &mut self.next.changes);
        if !numbers.is_empty() {
            self.queues.forget(&numbers);
        }
        for number in numbers {
            let Some(mut child) = self.active.remove(&number) else { continue };
            self.abandon_children(number);
            self.children.forget(&child);
            child.set_status(StepStatus::Cancelled);
            self.next.changes.push(Change::SetAside { step: number, from_round: child.round });
            self.next.changes.extend(settle(&mut child));
            self.next.changes.extend([Change::Step(child), Change::Retire(number..number + 1)]);
        }
    }
}
