//! The values that a run's references can reach, and the inputs that are made of them.

use std::collections::HashMap;

use serde_json::Value;

use super::{Reason, Snapshot, Step, Trouble};
use crate::base::Json;
use crate::base::caps::Caps;
use crate::plan::{Called, Plan, Role, StepPlan, Task, Tool};
use crate::syntax::{Scope, Template};

pub struct Inputs {
    input: Json,
    run_id: Json,
    null: Json,
    caps: Caps,
    /// Has a key for each step whose output is used. Other outputs are not kept in memory.
    outputs: HashMap<String, Json>,
    /// During an undo, what each step saved last.
    states: HashMap<String, Json>,
}

impl Inputs {
    /// The values for the steps of `plan`, which is the run's own or its undo.
    pub fn new(snapshot: &Snapshot, plan: &Plan) -> Self {
        let whens = plan.steps.iter().filter_map(|step| step.when.as_ref());
        let of_tools = plan.tools.values().flat_map(|tool| tool.templates(|_| None));
        let withs = plan
            .steps
            .iter()
            .map(|step| &step.task)
            .chain(plan.checks.values())
            .flat_map(|task| task.templates());
        let last = plan.steps.last().map(|step| step.id.as_str());
        let used = whens.chain(withs).chain(of_tools).flat_map(Template::steps_used).chain(last);
        let (null, is_undo) = (Json::null(), last.is_some_and(|path| Role::of(path).is_undo()));
        let saved = snapshot.steps.iter().filter(|_| is_undo);
        let mut inputs = Self {
            input: snapshot.input.clone(),
            run_id: Value::from(snapshot.run.id.to_string()).into(),
            outputs: used.map(|id| (id.to_owned(), null.clone())).collect(),
            states: saved
                .filter_map(|step| Some((step.path.clone(), step.state.clone()?)))
                .collect(),
            null,
            caps: plan.caps,
        };
        snapshot.steps.iter().for_each(|step| inputs.record(step));
        inputs
    }

    /// Takes in a step's output, if it has one.
    pub fn record(&mut self, step: &Step) {
        if let (Some(kept), Some(output)) = (self.outputs.get_mut(&step.path), &step.output) {
            kept.clone_from(output);
        }
    }

    pub fn output(&self, id: &str) -> Option<&Json> {
        self.outputs.get(id)
    }

    /// Whether a step's `when` skips it.
    pub fn skips(&self, planned: &StepPlan) -> Result<bool, Trouble> {
        let is_wanted = self.in_scope(&planned.id, |scope| planned.is_wanted(scope));
        Ok(is_wanted.map_err(|why| Trouble::new(Reason::BadInput, why))? != Some(true))
    }

    /// The input of the task at `path`.
    pub fn render(&self, path: &str, task: &Task) -> Result<Json, Trouble> {
        match self.in_scope(path, |scope| task.with.render(scope)) {
            Ok(rendered) => Ok(rendered.json),
            Err(why) => Err(Trouble::new(Reason::BadInput, why.message)),
        }
    }

    /// A call of a tool. If no caller has `given` anything, the run's own input stands for that.
    pub fn render_call(
        &self,
        plan: &Plan,
        tool: &Tool,
        given: Option<&Json>,
    ) -> Result<Called, Trouble> {
        let called = self
            .in_scope(&tool.step.id, |scope| tool.call(plan, given.unwrap_or(&self.input), scope));
        called.map_err(|why| Trouble::new(Reason::BadInput, why))
    }

    /// What a step gives whose code has returned `result`.
    pub fn render_output(&self, step: &Step, task: &Task, result: &Json) -> Result<Json, Trouble> {
        let Some(output) = &task.output else { return Ok(result.clone()) };
        let call = step.call.as_ref().and_then(|call| call.given.as_ref());
        let rendered = self.in_scope(&step.path, |scope| {
            let (steps, caps) =
                (|id: &str| self.output(id), &Caps { input: self.caps.output, ..self.caps });
            output.render(Scope { output: &steps, call, result: Some(result), caps, ..scope })
        });
        rendered.map(|rendered| rendered.json).map_err(|why| {
            let message =
                format!("it has done its work, but its `output` cannot be made: {}", why.message);
            Trouble::new(Reason::BadOutput, message)
        })
    }

    fn in_scope<T>(&self, path: &str, look: impl FnOnce(Scope<'_>) -> T) -> T {
        look(Scope {
            input: Some(&self.input),
            run_id: Some(&self.run_id),
            output: &|id| self.output(id),
            state: self.states.get(Role::of(path).step_id()).or(Some(&self.null)),
            call: None,
            result: None,
            caps: &self.caps,
        })
    }
}
