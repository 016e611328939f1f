//! Checks a plan against its plugins, and an input against the plan.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::code;
use super::draft::Parts;
use super::servers::lent;
use super::task::Placed;
use super::{Catalogue, Draft, Export, Plan, Schema, StepPlan, Task, Tool};
use crate::base::{Json, names};
use crate::syntax::reference::{Reference, Root};
use crate::syntax::source::Flaw;
use crate::syntax::template::{Hole, Lack};
use crate::syntax::{PlanError, Rendered, Scope, Source, Template};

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
        let Self { source, parts: Parts { mut plan, mut placed, servers, .. } } = self;
        plan.plugins = catalogues.iter().map(|(name, c)| (name.clone(), c.plugin)).collect();
        for server in &servers {
            catalogues
                .get(&server.name)
                .into_iter()
                .for_each(|tools| server.add_tools(&mut plan, tools));
        }
        lend_tools(&mut plan, &placed).map_err(|flaw| source.locate(flaw))?;
        catalogues.iter().for_each(|(name, catalogue)| plan.describe(name, catalogue));
        code::declare(&mut plan, &catalogues);
        find_urls(&mut plan, &mut placed, &catalogues).map_err(|flaw| source.locate(flaw))?;
        let checked = Checked { plan: Arc::new(plan), source, placed, catalogues };
        let flawless = checked.check_inputs(None).and_then(|()| checked.check_references());
        flawless.map_err(|flaw| checked.source.locate(flaw))?;
        Ok(checked)
    }
}

/// Replaces each entry like `crm.*` in a task's `tools` with the tools that it stands for.
fn lend_tools(plan: &mut Plan, placed: &[Placed]) -> Result<(), Flaw> {
    let known: Vec<_> = plan.tools.keys().cloned().collect();
    for Placed { task, tools, .. } in placed {
        if let Some(entry) = task.tools.iter().find(|entry| lent(&known, entry).next().is_none()) {
            let help = names::suggest(entry, known.iter().map(String::as_str));
            return Err(Flaw::new(tools, format!("there is no tool `{entry}`; {help}")));
        }
    }
    plan.edit_tasks(|_, task| {
        let mut seen = HashSet::new();
        let tools = task.tools.iter().flat_map(|entry| lent(&known, entry));
        task.tools = tools.filter(|name| seen.insert(*name)).cloned().collect();
    });
    Ok(())
}

/// Marks the URLs in every task's input. The plan and `placed` each have a copy of the task.
fn find_urls(
    plan: &mut Plan,
    placed: &mut [Placed],
    catalogues: &BTreeMap<String, Arc<Catalogue>>,
) -> Result<(), Flaw> {
    let find = |task: &mut Task| match export_of(catalogues, task) {
        Some(export) => task.with.find_urls(&export.input.places()),
        None => Ok(()),
    };
    plan.edit_tasks(|_, task| drop(find(task)));
    placed.iter_mut().try_for_each(|placed| {
        find(Arc::make_mut(&mut placed.task)).map_err(|reference| {
            let as_text = reference.to_string().replacen("${", "${+", 1);
            let message = format!(
                "`{reference}` is percent-encoded, so a URL cannot start with it; if it is URL text, write {as_text}"
            );
            Flaw::new(placed.span_of(&reference), message)
        })
    })
}

fn export_of<'a>(
    catalogues: &'a BTreeMap<String, Arc<Catalogue>>,
    task: &Task,
) -> Option<&'a Export> {
    catalogues.get(task.code_name())?.find(&task.export).map(|(_, export)| export)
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
            .filter(|placed| {
                placed.tool.is_none() && (placed.stands_alone || self.may_run(placed, Scope::EMPTY))
            })
            .filter_map(objection)
            .collect()
    }

    /// What the plugin or the server with this name can do.
    pub fn catalogue(&self, name: &str) -> Option<&Catalogue> {
        self.catalogues.get(name).map(|catalogue| &**catalogue)
    }

    fn may_run(&self, placed: &Placed, scope: Scope<'_>) -> bool {
        let mut steps = placed.serves.iter().map(|&position| &self.plan.steps[position]);
        steps.any(|step| step.is_wanted(scope) != Ok(Some(false)))
    }

    fn check_inputs(&self, input: Option<&Json>) -> Result<(), Flaw> {
        let scope = Scope { input, caps: &self.plan.caps, ..Scope::EMPTY };
        for placed @ Placed { name, task, uses, .. } in &self.placed {
            let Some(catalogue) = self.catalogues.get(task.code_name()) else { continue };
            let export = catalogue.usable(task).map_err(|why| Flaw::new(uses, why))?;
            if let (Some(when), [position]) = (&placed.when, &placed.serves[..]) {
                self.plan.steps[*position].is_wanted(scope).map_err(|why| Flaw::new(when, why))?;
            }
            if let (Some(each), [position]) = (&placed.each, &placed.serves[..]) {
                self.plan.steps[*position].items(scope).map_err(|why| Flaw::new(each, why))?;
            }
            // A tool that no step lists can still be called on its own.
            let is_callable = placed.stands_alone && input.is_none();
            if !is_callable && !self.may_run(placed, scope) {
                continue;
            }
            let mut rendered = (task.with.render(scope))
                .map_err(|why| Flaw::new(placed.in_input(&why.pointer), why.message))?;
            // Callers give the rest of the input.
            if self.tool_of(placed).is_some_and(|tool| tool.own_input.is_none()) {
                rendered.holes.push(Hole { pointer: String::new(), lacks: Lack::Members });
            }
            // A check that may be slow is left to the step's first attempt, which has a helper for
            // it.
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

    fn tool_of(&self, placed: &Placed) -> Option<&Tool> {
        self.plan.tools.get(placed.tool.as_ref()?)
    }

    /// Finds references to keys that an output or a call can never have.
    fn check_references(&self) -> Result<(), Flaw> {
        let steps: HashMap<_, _> = self.plan.steps.iter().map(|step| (&step.id, step)).collect();
        for placed in &self.placed {
            for (reference, span) in &placed.references {
                let path = &reference.path;
                let objection = match &reference.root {
                    Root::Step(id) => {
                        steps.get(id).and_then(|step| self.not_in_step(step, placed, path))
                    }
                    Root::Result => export_of(&self.catalogues, &placed.task)
                        .and_then(|export| not_in(&export.output, "the step's result", path)),
                    Root::Call => {
                        self.tool_of(placed).and_then(|tool| not_in_call(tool, reference))
                    }
                    Root::Input
                    | Root::RunId
                    | Root::State
                    | Root::Item
                    | Root::Index
                    | Root::Effect
                    | Root::Event => None,
                };
                objection.map_or(Ok(()), |why| Err(Flaw::new(span, why)))?;
            }
        }
        Ok(())
    }

    fn not_in_step(&self, step: &StepPlan, placed: &Placed, path: &[String]) -> Option<String> {
        let what = format!("the output of `{}`", step.id);
        let path = match (&step.each, path) {
            // The undo of an item gets the output of that item alone.
            _ if placed.serves.iter().any(|&at| self.plan.steps[at].id == step.id) => path,
            (Some(_), [key, ..]) if key.parse::<usize>().is_err() => {
                return Some(format!(
                    "{what} is the array of its items' outputs, which has no key `{key}`"
                ));
            }
            (Some(_), [_, rest @ ..]) => rest,
            _ => path,
        };
        let is_error = step.optional && path.first().is_some_and(|key| key == "error");
        self.not_in_output(&step.task, &what, path).filter(|_| !is_error)
    }

    fn not_in_output(&self, task: &Task, what: &str, path: &[String]) -> Option<String> {
        match &task.output {
            None => not_in(&export_of(&self.catalogues, task)?.output, what, path),
            Some(Template::Object(members)) => not_among(
                members.iter().map(|(key, _)| key.as_str()).collect(),
                what,
                path.first()?,
            ),
            Some(_) => None,
        }
    }
}

/// Why no value that fits a schema has a path.
fn not_in(schema: &Schema, what: &str, path: &[String]) -> Option<String> {
    let mut place = schema.places();
    for (depth, key) in path.iter().enumerate() {
        let what = match depth {
            0 => what.to_owned(),
            _ => format!("`{}` in {what}", path[..depth].join(".")),
        };
        if let Some(scalar) = place.scalar() {
            return Some(format!("{what} is {scalar}, which has no key `{key}`"));
        }
        if let Some(why) = place.only_keys().and_then(|keys| not_among(keys, &what, key)) {
            return Some(why);
        }
        place = place.at(key);
    }
    None
}

fn not_in_call(tool: &Tool, reference: &Reference) -> Option<String> {
    let key = reference.path.first()?;
    match &tool.own_input {
        Some(own) => {
            let unlisted =
                own.listed_keys().and_then(|keys| not_among(keys, "the `input-schema`", key));
            unlisted.or_else(|| not_in(own, "the call", &reference.path))
        }
        None => {
            let keys =
                tool.input.places().only_keys().filter(|keys| !keys.contains(&key.as_str()))?;
            let near = names::nearest(key, keys).map(|near| format!(", unless you meant `{near}`"));
            Some(format!(
                "{} would refuse a call with the key `{key}`; give the tool an `input-schema` that has it{}",
                tool.step.task.uses(),
                near.unwrap_or_default()
            ))
        }
    }
}

fn not_among(keys: Vec<&str>, what: &str, key: &str) -> Option<String> {
    (!keys.contains(&key)).then(|| format!("{what} has no `{key}`; {}", names::suggest(key, keys)))
}
