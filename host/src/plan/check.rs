//! Checks a plan against its plugins, and an input against the plan.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::draft::Parts;
use super::reference::{Root, Scope};
use super::source::{Flaw, PlanError, Source};
use super::task::Placed;
use super::template::{Hole, Lack, Rendered};
use super::{Catalogue, Draft, Plan, Task};
use crate::base::{Json, names};

/// A plan that is ready to run, with what it takes to explain a wrong input.
pub struct Checked {
    pub plan: Arc<Plan>,
    source: Source,
    placed: Vec<Placed>,
    catalogues: BTreeMap<String, Arc<Catalogue>>,
}

impl Draft {
    /// Pins the plugins, by their names in the plan, and checks each task against its own.
    pub fn link(self, catalogues: BTreeMap<String, Arc<Catalogue>>) -> Result<Checked, PlanError> {
        let Self { source, parts: Parts { mut plan, placed, .. } } = self;
        plan.plugins = catalogues.iter().map(|(name, c)| (name.clone(), c.plugin)).collect();
        catalogues.iter().for_each(|(name, catalogue)| plan.describe_tools(name, catalogue));
        let checked = Checked { plan: Arc::new(plan), source, placed, catalogues };
        let flawless = checked.check_inputs(None).and_then(|()| checked.check_references());
        flawless.map_err(|flaw| checked.source.locate(flaw))?;
        Ok(checked)
    }
}

impl Checked {
    /// Fails if a run with this input is sure to give some step an input that it refuses.
    pub fn admit(&self, input: &Json) -> Result<(), PlanError> {
        let flawless = match self.plan.steps.is_empty() {
            true => Err(Flaw::new(
                &(0..0),
                "the plan has no steps; add one with [[steps]], or serve its tools with `stepwell mcp`",
            )),
            false => self.check_inputs(Some(input)),
        };
        flawless.map_err(|flaw| self.source.locate(flaw))
    }

    /// What `object` has to say about the tasks, given as much of their inputs as the plan shows.
    pub fn objections(
        &self,
        object: impl Fn(&Task, &Rendered) -> Option<String>,
    ) -> Vec<PlanError> {
        let objection = |placed: &Placed| {
            let message = object(&placed.task, &placed.task.with.render(Scope::EMPTY).ok()?)?;
            Some(self.source.locate(Flaw::new(placed.in_input(""), message)))
        };
        self.placed
            .iter()
            .filter(|placed| !placed.is_tool && self.may_run(placed, Scope::EMPTY))
            .filter_map(objection)
            .collect()
    }

    fn may_run(&self, placed: &Placed, scope: Scope<'_>) -> bool {
        let mut whens = placed.serves.iter().map(|&position| &self.plan.steps[position].when);
        whens.any(|when| when.as_ref().is_none_or(|when| when.holds(scope) != Some(false)))
    }

    fn check_inputs(&self, input: Option<&Json>) -> Result<(), Flaw> {
        let scope = Scope { input, caps: &self.plan.caps, ..Scope::EMPTY };
        for placed @ Placed { name, task, uses, .. } in &self.placed {
            let Some(catalogue) = self.catalogues.get(&task.plugin) else { continue };
            let export = catalogue.usable(task).map_err(|why| Flaw::new(uses, why))?;
            // A tool that no step lists can still be called on its own.
            let is_callable = placed.is_tool && input.is_none();
            if !is_callable && !self.may_run(placed, scope) {
                continue;
            }
            let mut rendered = (task.with.render(scope))
                .map_err(|why| Flaw::new(placed.in_input(&why.pointer), why.message))?;
            if placed.is_tool {
                rendered.holes.push(Hole { pointer: String::new(), lacks: Lack::Members });
            }
            // A check that may be slow is left to the step's first attempt, which has a helper for it.
            if !export.input.is_quick_for(&rendered.json) {
                continue;
            }
            export.input.check(&rendered.json, &rendered.holes).map_err(|mismatch| {
                let message =
                    format!("the input of {name} does not fit {}: {mismatch}", task.uses());
                Flaw::new(placed.in_input(&mismatch.pointer), message)
            })?;
        }
        Ok(())
    }

    /// Finds references to keys that a step's output can never have.
    fn check_references(&self) -> Result<(), Flaw> {
        let tasks: HashMap<&str, _> = self.plan.steps.iter().map(|s| (&*s.id, &s.task)).collect();
        let export = |id: &str| {
            let task = tasks.get(id)?;
            self.catalogues.get(&task.plugin)?.find(&task.export).map(|(_, export)| export)
        };
        for (reference, span) in self.placed.iter().flat_map(|placed| &placed.references) {
            if let Root::Step(id) = &reference.root
                && let Some(key) = reference.path.first()
                && let Some(keys) = export(id).and_then(|export| export.output.only_keys())
                && !keys.contains(&key.as_str())
            {
                let help = names::suggest(key, keys);
                return Err(Flaw::new(
                    span,
                    format!("the output of `{id}` has no `{key}`; {help}"),
                ));
            }
        }
        Ok(())
    }
}
