//! The values that a run's references can reach, and the inputs that are made of them.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{Reason, Role, Snapshot, Step, Trouble, UndoneItem};
use crate::base::Json;
use crate::base::caps::Caps;
use crate::plan::{Called, Labels, OnceValue, Plan, StepPlan, Task, Tool};
use crate::syntax::reference::{Reference, Resolved, Root};
use crate::syntax::{Scope, Template};

pub struct Inputs {
    input: Json,
    run_id: Json,
    null: Json,
    caps: Caps,
    /// Has a key for each step whose output is referred to. Other outputs are not kept in memory.
    outputs: HashMap<String, Json>,
    /// During an undo, what each step saved last.
    states: HashMap<String, Json>,
    /// The array of each step whose items are under way, by its number.
    arrays: HashMap<u32, Json>,
    /// What items refer to besides themselves, by where that starts.
    of_items: HashMap<Root, HashSet<Reference>>,
    resolved: Resolved,
}

/// What only the references of one step can reach.
#[derive(Default)]
struct Own<'a> {
    item: Option<Json>,
    index: Option<Json>,
    state: Option<Json>,
    call: Option<&'a Json>,
    effect: Option<Json>,
    /// For the undo of an item, the id of its step and its own output.
    output: Option<(&'a str, Json)>,
}

impl Inputs {
    /// The values for the steps of `plan`, which is the run's own or its undo.
    pub fn new(snapshot: &Snapshot, plan: &Plan) -> Self {
        let (null, mut of_items) = (Json::null(), HashMap::<_, HashSet<_>>::new());
        let is_undo = plan.steps.iter().any(|step| step.undoes.is_some());
        // The undo of an item has an output of its own in place of its step's.
        let undone = plan
            .steps
            .iter()
            .filter(|step| step.each.is_some())
            .filter_map(|step| step.undoes.clone());
        let undone: HashSet<_> = undone.map(Root::Step).collect();
        for reference in plan.templates_of_items().flat_map(Template::references) {
            if !undone.contains(&reference.root) {
                of_items.entry(reference.root.clone()).or_default().insert(reference.clone());
            }
        }
        let saved = snapshot.steps.iter().filter(|_| is_undo);
        let mut inputs = Self {
            input: snapshot.input.clone(),
            run_id: Value::from(snapshot.run.id.to_string()).into(),
            outputs: snapshot.plan.outputs_used().map(|id| (id.to_owned(), null.clone())).collect(),
            states: saved
                .filter_map(|step| Some((step.path.clone(), step.state.clone()?)))
                .collect(),
            arrays: HashMap::new(),
            of_items,
            resolved: Resolved::new(),
            null,
            caps: plan.caps,
        };
        inputs.resolve(&Root::Input);
        snapshot.steps.iter().for_each(|step| inputs.record(step));
        inputs
    }

    /// Takes in a step's output or its array, if it has one.
    pub fn record(&mut self, step: &Step) {
        if let (Some(kept), Some(output)) = (self.outputs.get_mut(&step.path), &step.output) {
            kept.clone_from(output);
            self.resolve(&Root::Step(step.path.clone()));
        }
        match step.input.as_ref().filter(|_| step.cursor.is_some() && !step.is_over()) {
            Some(array) => self.arrays.insert(step.number, array.clone()),
            None => self.arrays.remove(&step.number),
        };
    }

    /// Follows once what items would each have to follow from a value that has become known.
    fn resolve(&mut self, root: &Root) {
        let Some(references) = self.of_items.get(root) else { return };
        let resolved: Vec<_> = self.in_scope(Own::default(), |scope| {
            let follow = |reference: &Reference| {
                let found = reference.resolve(Scope { resolved: None, ..scope }).transpose()?;
                Some((reference.clone(), found.map(Json::from)))
            };
            references.iter().filter_map(follow).collect()
        });
        self.resolved.extend(resolved);
    }

    /// Whether anything refers to the output of the step with this id.
    pub fn is_used(&self, id: &str) -> bool {
        self.outputs.contains_key(id)
    }

    /// Whether a step's `when` skips it.
    pub fn skips(&self, step: &Step, planned: &StepPlan) -> Result<bool, Trouble> {
        Ok(planned.when.is_some()
            && self.look(step, |scope| planned.is_wanted(scope))? != Some(true))
    }

    /// The input of a step that runs `task`.
    pub fn render(&self, step: &Step, task: &Task) -> Result<Json, Trouble> {
        self.render_value(step, &task.with)
    }

    /// The input of a step's `confirm`, which sees what the step does.
    pub(crate) fn render_confirm(
        &self,
        step: &Step,
        task: &Task,
        effect: Json,
    ) -> Result<Json, String> {
        let call = if let Role::Call { given, .. } = &step.role { given.as_ref() } else { None };
        let own = Own { call, effect: Some(effect), ..self.own(step) };
        self.in_scope(own, |scope| task.with.render(scope))
            .map(|rendered| rendered.json)
            .map_err(|why| why.message)
    }

    /// The array of a step with `each`.
    pub(crate) fn render_items(&self, step: &Step, planned: &StepPlan) -> Result<Json, Trouble> {
        Ok(self
            .look(step, |scope| planned.items(scope))?
            .unwrap_or_else(|| Json::array([].into_iter())))
    }

    pub(crate) fn render_labels(&self, step: &Step, planned: &StepPlan) -> Result<Labels, Trouble> {
        match planned.labels.is_empty() {
            true => Ok(Labels::new()),
            false => self.look(step, |scope| planned.labels.render(scope)),
        }
    }

    /// The `once` value of one of the plan's steps, or of an item.
    pub(crate) fn render_once(
        &self,
        plan: &Plan,
        step: &Step,
        planned: &StepPlan,
    ) -> Result<Option<OnceValue>, Trouble> {
        let Some(once) = &planned.once else { return Ok(None) };
        match self.render_value(step, once)? {
            // All items that lack their id would otherwise count as one.
            value if value.as_str() == "null" => Err(Trouble::new(
                Reason::BadInput,
                "its `once` value is null, which tells it from no other",
            )),
            value => Ok(Some(OnceValue::new(
                &[&plan.name, "steps", &planned.id],
                &value,
                planned.once_for,
            ))),
        }
    }

    /// A call of a tool. If no caller has `given` anything, the run's own input stands for that.
    pub(crate) fn render_call(
        &self,
        plan: &Plan,
        tool: &Tool,
        given: Option<&Json>,
    ) -> Result<Called, Trouble> {
        let called = self
            .in_scope(Own::default(), |scope| tool.call(plan, given.unwrap_or(&self.input), scope));
        called.map_err(|why| Trouble::new(Reason::BadInput, why))
    }

    /// What a step gives whose code has returned `result`.
    pub(crate) fn render_output(
        &self,
        step: &Step,
        task: &Task,
        result: &Json,
    ) -> Result<Json, Trouble> {
        let Some(output) = &task.output else { return Ok(result.clone()) };
        let call = if let Role::Call { given, .. } = &step.role { given.as_ref() } else { None };
        let rendered = self.in_scope(self.own(step), |scope| {
            let (steps, caps) =
                (|id: &str| self.outputs.get(id), &Caps { input: self.caps.output, ..self.caps });
            output.render(Scope { output: &steps, call, result: Some(result), caps, ..scope })
        });
        rendered.map(|rendered| rendered.json).map_err(|why| {
            let message =
                format!("it has done its work, but its `output` cannot be made: {}", why.message);
            Trouble::new(Reason::BadOutput, message)
        })
    }

    fn render_value(&self, step: &Step, template: &Template) -> Result<Json, Trouble> {
        self.look(step, |scope| template.render(scope).map(|it| it.json).map_err(|why| why.message))
    }

    fn look<T>(
        &self,
        step: &Step,
        look: impl FnOnce(Scope<'_>) -> Result<T, String>,
    ) -> Result<T, Trouble> {
        self.in_scope(self.own(step), look).map_err(|why| Trouble::new(Reason::BadInput, why))
    }

    fn own<'a>(&self, step: &'a Step) -> Own<'a> {
        let array = step.parent_number().and_then(|parent| self.arrays.get(&parent));
        match (&step.role, array) {
            (Role::Undo { of }, _) => Own { state: self.states.get(of).cloned(), ..Own::default() },
            (Role::Item { of, index, span, is_undo }, Some(array)) => {
                let (entry, index) =
                    (array.item_at(span.clone()), Some(Value::from(*index).into()));
                match is_undo.then(|| UndoneItem::read(entry)).flatten() {
                    Some(UndoneItem { item, output, state, .. }) => Own {
                        item: Some(item),
                        index,
                        state: Some(state),
                        output: Some((of, output)),
                        ..Own::default()
                    },
                    None => Own { item: Some(entry.into()), index, ..Own::default() },
                }
            }
            _ => Own::default(),
        }
    }

    fn in_scope<T>(&self, own: Own<'_>, look: impl FnOnce(Scope<'_>) -> T) -> T {
        look(Scope {
            input: Some(&self.input),
            run_id: Some(&self.run_id),
            output: &|id| match &own.output {
                Some((of, output)) if *of == id => Some(output),
                _ => self.outputs.get(id),
            },
            state: own.state.as_ref().or(Some(&self.null)),
            item: own.item.as_ref(),
            index: own.index.as_ref(),
            resolved: Some(&self.resolved).filter(|resolved| !resolved.is_empty()),
            call: own.call,
            result: None,
            effect: own.effect.as_ref(),
            // Only the step of a notification refers to this, and the event is its run's input.
            event: Some(&self.input),
            caps: &self.caps,
        })
    }
}
