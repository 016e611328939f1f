//! `[tools]`: steps that other steps may call.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::reference::{Root, Scope};
use super::{Catalogue, Plan, Schema, StepPlan, Task, Template};
use crate::base::json::{Part, Shape};
use crate::base::{Digest, Json};

/// A tool, as the plan and its plugin describe it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tool {
    /// What each call is. Its id is the tool's name.
    pub step: StepPlan,
    /// Calls for which this has the same value are one call, across the plan's runs.
    pub once: Option<Template>,
    /// The plan's own words for it, in place of the plugin's.
    pub(super) own_summary: Option<String>,
    /// These two are copied from the plugin, so that a round's plan fixes what it is told of them.
    pub(super) plugin_summary: String,
    pub input: Arc<Schema>,
}

impl Tool {
    pub fn summary(&self) -> &str {
        self.own_summary.as_deref().unwrap_or(&self.plugin_summary)
    }

    /// The schema for callers, which lacks the keys that `with` sets.
    pub fn offered_schema(&self) -> Option<Json> {
        let schema = self.input.source()?;
        let Shape::Object(keywords) = schema.part().shape() else { return Some(schema.clone()) };
        let is_open = |key: &str| !self.step.task.with.has_key(key);
        let offered = keywords.into_iter().map(|(keyword, value)| {
            let value = match (keyword.as_str(), value.shape()) {
                ("properties", Shape::Object(members)) => {
                    Json::object(members.into_iter().filter(|(key, _)| is_open(key)))
                }
                ("required", Shape::Array(keys)) => {
                    let keys = keys.into_iter().map(Part::approximate);
                    Value::from_iter(keys.filter(|key| key.as_str().is_none_or(is_open))).into()
                }
                _ => value.into(),
            };
            (keyword, value)
        });
        let offered: Vec<(String, Json)> = offered.collect();
        Some(Json::object(offered.iter().map(|(keyword, value)| (keyword, value.part()))))
    }

    /// The input of a call: what its caller has `given`, under the keys of `with`.
    pub fn input_for(&self, given: &Json, scope: Scope<'_>) -> Result<Json, String> {
        let Task { with, .. } = &*self.step.task;
        let fixed =
            scope.with_call(given, |scope| with.render(scope)).map_err(|why| why.message)?;
        let input = match (given.part().shape(), fixed.json.part().shape()) {
            (Shape::Object(given), Shape::Object(fixed)) => {
                // Parsers disagree on a repeated key, so an operator might approve what is not meant.
                let mut seen = BTreeSet::new();
                if let Some((key, _)) = given.iter().find(|(key, _)| !seen.insert(key)) {
                    return Err(format!("the input has the key `{key}` twice"));
                }
                Json::object(given.into_iter().filter(|(key, _)| !with.has_key(key)).chain(fixed))
            }
            _ if fixed.json == Json::empty_object() => given.clone(),
            _ => return Err(format!("the input of the tool {} must be an object", self.step.id)),
        };
        let bytes = input.as_str().len();
        scope.caps.input.check("the call's input", bytes).map_err(|over| over.to_string())?;
        // One that may be slow is left to the call's first attempt, which has a helper for it.
        if self.input.is_quick_for(&input) {
            let misfit = |how| format!("the input does not fit the tool {}: {how}", self.step.id);
            self.input.check(&input, &[]).map_err(misfit)?;
        }
        Ok(input)
    }

    /// What the calls have in common that `once` makes one.
    pub fn once_key(
        &self,
        plan: &str,
        input: &Json,
        scope: Scope<'_>,
    ) -> Result<Option<Digest>, String> {
        let Some(once) = &self.once else { return Ok(None) };
        let value =
            scope.with_call(input, |scope| once.render(scope)).map_err(|why| why.message)?;
        let parts = [plan, &self.step.id, &value.json.canonical_text()];
        Ok(Some(Digest::of_parts(parts.map(str::as_bytes))))
    }

    /// Those of its own call, and of its checks.
    pub fn templates<'a>(
        &'a self,
        check: impl Fn(&str) -> Option<&'a Task>,
    ) -> impl Iterator<Item = &'a Template> {
        let checks = self.step.requires.iter().filter_map(move |name| check(name));
        checks.map(|check| &check.with).chain(&self.once).chain([&self.step.task.with])
    }
}

/// The tools with these names, and all that they may call in turn.
pub(super) fn reachable<'a>(
    tools: &'a BTreeMap<String, Tool>,
    names: &[String],
) -> impl Iterator<Item = &'a Tool> + use<'a> {
    let (mut found, mut next) = (BTreeMap::new(), Vec::from_iter(names));
    while let Some(name) = next.pop() {
        if let Some((name, tool)) = tools.get_key_value(name)
            && found.insert(name, tool).is_none()
        {
            next.extend(&tool.step.task.tools);
        }
    }
    found.into_values()
}

impl Plan {
    /// Takes in what a plugin says about the tools that use it.
    pub fn describe_tools(&mut self, plugin: &str, catalogue: &Catalogue) {
        for tool in self.tools.values_mut().filter(|tool| tool.step.task.plugin == plugin) {
            if let Some((_, export)) = catalogue.find(&tool.step.task.export) {
                tool.plugin_summary.clone_from(&export.summary);
                tool.input = Arc::new(Schema::new(export.input.source()));
            }
        }
    }

    /// Fails if a run of [`calling`](Self::calling) is sure to refuse this input.
    pub fn admit_call(&self, tool: &Tool, given: &Json) -> Result<(), String> {
        let any_id = Value::from(Uuid::nil().to_string()).into();
        let scope = Scope { run_id: Some(&any_id), caps: &self.caps, ..Scope::EMPTY };
        tool.once_key(&self.name, &tool.input_for(given, scope)?, scope).map(drop)
    }

    /// A plan that is one call of a tool, with the run's input as what the caller gives.
    pub fn calling(&self, name: &str) -> Result<Self, String> {
        let tool = self.tools.get(name).ok_or_else(|| format!("the plan has no tool `{name}`"))?;
        let check = |name: &str| self.checks.get(name).map(|check| &**check);
        let mut references = reachable(&self.tools, &[name.to_owned()])
            .flat_map(|tool| tool.templates(check))
            .flat_map(Template::references);
        // The caller would get to choose the `${input}` that was meant to bind it.
        match references.find(|reference| matches!(reference.root, Root::Input | Root::Step(_))) {
            Some(reference) => Err(format!(
                "the tool {name} cannot be called on its own, because it needs {reference}; use a var"
            )),
            None => Ok(Self { steps: vec![tool.step.clone()], is_one_call: true, ..self.clone() }),
        }
    }
}
