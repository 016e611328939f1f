//! The values that a run's references can reach, and the inputs that are made of them.

use std::collections::HashMap;

use serde_json::Value;

use super::{Reason, Snapshot, Step, Trouble};
use crate::base::caps::Caps;
use crate::base::{Digest, Json};
use crate::plan::{Plan, Role, Scope, StepPlan, Task, Template, Tool};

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
            .map(|task| &task.with);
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
    pub fn skips(&self, planned: &StepPlan) -> bool {
        let holds = |when: &Template| self.in_scope(&planned.id, |scope| when.holds(scope));
        planned.when.as_ref().is_some_and(|when| holds(when) != Some(true))
    }

    /// The input of the task at `path`.
    pub fn render(&self, path: &str, task: &Task) -> Result<Json, Trouble> {
        match self.in_scope(path, |scope| task.with.render(scope)) {
            Ok(rendered) => Ok(rendered.json),
            Err(why) => Err(Trouble::new(Reason::BadInput, why.message)),
        }
    }

    /// The input of a call of a tool, and the key of its `once` value. If no caller has `given`
    /// anything, the run's own input stands for that.
    pub fn render_call(
        &self,
        plan: &Plan,
        tool: &Tool,
        given: Option<&Json>,
    ) -> Result<(Json, Option<Digest>), Trouble> {
        let rendered = self.in_scope(&tool.step.id, |scope| {
            let input = tool.input_for(given.unwrap_or(&self.input), scope)?;
            let once = tool.once_key(&plan.name, &input, scope)?;
            Ok::<_, String>((input, once))
        });
        rendered.map_err(|why| Trouble::new(Reason::BadInput, why))
    }

    fn in_scope<T>(&self, path: &str, look: impl FnOnce(Scope<'_>) -> T) -> T {
        look(Scope {
            input: Some(&self.input),
            run_id: Some(&self.run_id),
            output: &|id| self.output(id),
            state: self.states.get(Role::of(path).step_id()).or(Some(&self.null)),
            call: None,
            caps: &self.caps,
        })
    }
}
