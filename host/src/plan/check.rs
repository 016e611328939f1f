//! Checks a plan against its plugins, and an input against the plan.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::reference::{Root, Scope};
use super::source::{Flaw, PlanError, Source};
use super::step::Places;
use super::{Catalogue, Draft, Export, Plan, StepPlan};
use crate::base::{Json, names};

/// A plan that is ready to run, with what it takes to explain a wrong input.
pub struct Checked {
    pub plan: Arc<Plan>,
    source: Source,
    places: Vec<Places>,
    catalogues: BTreeMap<String, Arc<Catalogue>>,
}

impl Draft {
    /// Pins the plugins, by their names in the plan, and checks each step against its own.
    pub fn link(self, catalogues: BTreeMap<String, Arc<Catalogue>>) -> Result<Checked, PlanError> {
        let Self { source, mut plan, places, .. } = self;
        plan.plugins = catalogues.iter().map(|(name, c)| (name.clone(), c.plugin)).collect();
        let checked = Checked { plan: Arc::new(plan), source, places, catalogues };
        let flawless = checked.check_inputs(None).and_then(|()| checked.check_references());
        flawless.map_err(|flaw| checked.source.locate(flaw))?;
        Ok(checked)
    }
}

impl Checked {
    /// Fails if a run with this input is sure to give some step an input that it refuses.
    pub fn admit(&self, input: &Json) -> Result<(), PlanError> {
        self.check_inputs(Some(input)).map_err(|flaw| self.source.locate(flaw))
    }

    /// What the plugin says about a step of this plan.
    pub fn export(&self, step: &StepPlan) -> Option<&Export> {
        self.catalogues.get(&step.plugin)?.exports.get(&step.export)
    }

    fn steps(&self) -> impl Iterator<Item = (&StepPlan, &Places)> {
        self.plan.steps.iter().zip(&self.places)
    }

    fn check_inputs(&self, input: Option<&Json>) -> Result<(), Flaw> {
        let scope = Scope { input, run_id: None, output: &|_| None };
        for (step, places) in self.steps() {
            let export = self.usable_export(step).map_err(|why| Flaw::new(&places.uses, why))?;
            if step.when.as_ref().is_some_and(|when| when.holds(scope) == Some(false)) {
                continue;
            }
            let rendered = (step.with.render(scope))
                .map_err(|why| Flaw::new(places.in_input(&why.pointer), why.message))?;
            export.input.check(&rendered.json, &rendered.holes).map_err(|mismatch| {
                let StepPlan { id, plugin, export, .. } = step;
                let message =
                    format!("the input of `{id}` does not fit {plugin}.{export}: {mismatch}");
                Flaw::new(places.in_input(&mismatch.pointer), message)
            })?;
        }
        Ok(())
    }

    fn usable_export(&self, step: &StepPlan) -> Result<&Export, String> {
        let StepPlan { plugin, export: name, .. } = step;
        let Some(export) = self.export(step) else {
            let exports = self.catalogues.get(plugin).into_iter().flat_map(|c| c.exports.keys());
            let help = names::suggest(name, exports.map(String::as_str));
            return Err(format!("the plugin `{plugin}` has no step `{name}`; {help}"));
        };
        for (side, schema) in [("input", &export.input), ("output", &export.output)] {
            let invalid = |why| format!("the {side} schema of {plugin}.{name} is invalid: {why}");
            schema.compile().map_err(invalid)?;
        }
        Ok(export)
    }

    /// Finds references to keys that a step's output can never have.
    fn check_references(&self) -> Result<(), Flaw> {
        let by_id: HashMap<&str, _> = self.plan.steps.iter().map(|s| (s.id.as_str(), s)).collect();
        for (reference, span) in self.places.iter().flat_map(|places| &places.references) {
            if let Root::Step(id) = &reference.root
                && let Some(key) = reference.path.first()
                && let Some(export) = by_id.get(id.as_str()).and_then(|step| self.export(step))
                && let Some(keys) = export.output.only_keys()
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
