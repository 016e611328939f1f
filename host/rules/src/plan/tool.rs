//! `[tools]`: steps that other steps may call.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Not;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::schema::Mismatch;
use super::{OnceValue, Plan, Schema, StepPlan, Task};
use crate::base::Json;
use crate::base::json::{Part, Shape};
use crate::base::units::Size;
use crate::syntax::reference::{PathError, Root, descend};
use crate::syntax::source::Flaw;
use crate::syntax::table::Node;
use crate::syntax::vars::Vars;
use crate::syntax::{Scope, Template};

/// A call is checked against the plan's own schema in the host's process, as a tree that takes up
/// to thirty times this.
const STRUCTURE_BYTES: usize = 1 << 20;

/// Models refuse a tool with a longer name.
pub(super) const LONGEST_NAME: usize = 64;

/// A tool, as the plan and its plugin describe it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tool {
    /// What each call is. Its id is the tool's name.
    pub step: StepPlan,
    /// What models and MCP clients call it, if it is a server's tool and so has a dot in its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alias: Option<String>,
    /// It runs the code of an agent's model, and is no tool of the plan's own.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub runs_code: bool,
    /// Calls for which this has the same value are one call, across the plan's runs.
    pub once: Option<Template>,
    /// The plan's own words for it, in place of the plugin's.
    pub(super) own_summary: Option<String>,
    /// The plan's own schema for calls. With one, `with` is the step's whole input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) own_input: Option<Arc<Schema>>,
    /// These two are copied from the plugin, so that a round's plan fixes what it is told of them.
    pub(super) plugin_summary: String,
    pub input: Arc<Schema>,
}

/// A call that its tool has accepted.
pub struct Called {
    /// That of the tool's step.
    pub input: Json,
    pub once: Option<OnceValue>,
    /// `${call}`, if the tool's `output` or `confirm` needs it.
    pub given: Option<Json>,
}

impl Tool {
    /// One that its plugin has not described yet.
    pub(super) fn new(step: StepPlan) -> Self {
        let (plugin_summary, input) = Default::default();
        Self {
            step,
            alias: None,
            runs_code: false,
            once: None,
            own_summary: None,
            own_input: None,
            plugin_summary,
            input,
        }
    }

    pub fn offered_name(&self) -> &str {
        self.alias.as_ref().unwrap_or(&self.step.id)
    }

    pub fn summary(&self) -> &str {
        self.own_summary.as_deref().unwrap_or(&self.plugin_summary)
    }

    /// The schema for callers: the plan's own, or else the step's without the keys that `with`
    /// sets.
    pub fn offered_schema(&self) -> Option<Json> {
        if let Some(own) = &self.own_input {
            return own.source().cloned();
        }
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

    /// Makes a call of what its caller has `given`.
    pub fn call(&self, plan: &Plan, given: &Json, scope: Scope<'_>) -> Result<Called, String> {
        // Parsers disagree on a repeated key, so an operator might approve what is not meant.
        if let Shape::Object(members) = given.part().shape() {
            let mut seen = BTreeSet::new();
            if let Some((key, _)) = members.iter().find(|(key, _)| !seen.insert(key)) {
                return Err(format!("the input has the key `{key}` twice"));
            }
        }
        let task = &self.step.task;
        let (given, input) = match &self.own_input {
            Some(schema) => {
                let given = self.admit(schema, given)?;
                let input = render(&without_omitted(&task.with, &given), &given, scope)?;
                (given, input)
            }
            None => (given.clone(), self.merge(given, &render(&task.with, given, scope)?)?),
        };
        let input = plan.with_plain_integers(task, input);
        let bytes = input.as_str().len();
        scope.caps.input.check("the call's input", bytes).map_err(|over| over.to_string())?;
        // One that may be slow is left to the call's first attempt, which has a helper for it.
        if self.input.is_quick_for(&input) {
            self.input.check(&input, &[]).map_err(|how| self.misfit(how))?;
        }
        let once = self.once_value(
            &plan.name,
            if self.own_input.is_some() { &given } else { &input },
            scope,
        )?;
        let mut used_later =
            task.output.iter().chain(self.step.confirm_templates()).flat_map(Template::references);
        let given = used_later.any(|reference| reference.root == Root::Call).then_some(given);
        Ok(Called { input, once, given })
    }

    /// A call that fits the tool's own schema, with that schema's defaults.
    fn admit(&self, schema: &Schema, given: &Json) -> Result<Json, String> {
        if given.structure_bytes() > STRUCTURE_BYTES {
            let cap = Size(STRUCTURE_BYTES as u64);
            return Err(format!("the input has more than {cap} besides its strings"));
        }
        schema.check(given, &[]).map_err(|how| self.misfit(how))?;
        let given = schema.with_plain_integers(given.clone());
        let properties = schema.source().and_then(|schema| descend(schema, &["properties"]).ok());
        let (Shape::Object(mut members), Some(Shape::Object(properties))) =
            (given.part().shape(), properties.map(Part::shape))
        else {
            return Ok(given);
        };
        for (key, property) in properties {
            if let Shape::Object(keywords) = property.shape()
                && let Some((_, default)) = keywords.into_iter().find(|(word, _)| word == "default")
                && members.iter().all(|(own, _)| *own != key)
            {
                members.push((key, default));
            }
        }
        Ok(Json::object(members.into_iter()))
    }

    /// What the caller has given, under the keys that `with` has `fixed`.
    fn merge(&self, given: &Json, fixed: &Json) -> Result<Json, String> {
        match (given.part().shape(), fixed.part().shape()) {
            (Shape::Object(given), Shape::Object(fixed)) => {
                let open = given.into_iter().filter(|(key, _)| !self.step.task.with.has_key(key));
                Ok(Json::object(open.chain(fixed)))
            }
            _ if *fixed == Json::empty_object() => Ok(given.clone()),
            _ => Err(format!("the input of the tool {} must be an object", self.step.id)),
        }
    }

    fn misfit(&self, how: Mismatch) -> String {
        format!("the input does not fit the tool {}: {how}", self.step.id)
    }

    /// What the calls have in common that `once` makes one.
    fn once_value(
        &self,
        plan: &str,
        call: &Json,
        scope: Scope<'_>,
    ) -> Result<Option<OnceValue>, String> {
        let Some(once) = &self.once else { return Ok(None) };
        let value = render(once, call, scope)?;
        Ok(Some(OnceValue::new(&[plan, &self.step.id], &value, self.step.once_for)))
    }

    /// Those of its own call, and of its checks.
    pub fn templates<'a>(
        &'a self,
        check: impl Fn(&str) -> Option<&'a Task>,
    ) -> impl Iterator<Item = &'a Template> {
        let checks = self.step.requires.iter().filter_map(move |name| check(name));
        let own = self.step.task.templates().chain(self.step.confirm_templates());
        checks.map(|check| &check.with).chain(&self.once).chain(own)
    }
}

/// Reads an `input-schema`.
pub(super) fn read_schema(node: &Node<'_>, vars: &Vars) -> Result<Arc<Schema>, Flaw> {
    node.table()?;
    let schema = Schema::new(Some(&vars.constant(node)?));
    schema.compile().map_err(|why| node.flaw(format!("this is not a valid schema: {why}")))?;
    Ok(schema.into())
}

fn render(template: &Template, call: &Json, scope: Scope<'_>) -> Result<Json, String> {
    let rendered = scope.with_call(call, |scope| template.render(scope));
    rendered.map(|rendered| rendered.json).map_err(|why| why.message)
}

/// Leaves out the keys whose value the caller has left out. Null would mean something else.
fn without_omitted(with: &Template, call: &Json) -> Template {
    with.without(&|reference| {
        reference.root == Root::Call
            && matches!(descend(call, &reference.path), Err(PathError::Absent(_)))
    })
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
    /// Fails if a run of [`calling`](Self::calling) is sure to refuse this input.
    pub fn admit_call(&self, tool: &Tool, given: &Json) -> Result<(), String> {
        let any_id = Value::from(Uuid::nil().to_string()).into();
        let scope = Scope { run_id: Some(&any_id), caps: &self.caps, ..Scope::EMPTY };
        tool.call(self, given, scope).map(drop)
    }

    /// The tool that a task means by a name, if it may call that.
    pub(crate) fn tool_lent_to(&self, task: &Task, name: &str) -> Option<&Tool> {
        let mut lent = task.tools.iter().filter_map(|lent| self.tools.get(lent));
        lent.find(|tool| tool.step.id == name || tool.offered_name() == name)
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
            None => {
                let mut plan = Self {
                    steps: vec![tool.step.clone()],
                    is_one_call: true,
                    labels: self.labels.constants(),
                    ..self.clone()
                };
                // A server may have hundreds of tools, and each of them would store all the others.
                let used: BTreeSet<_> =
                    reachable(&self.tools, &[name.to_owned()]).map(|tool| &tool.step.id).collect();
                plan.tools.retain(|name, tool| tool.alias.is_none() || used.contains(name));
                plan.integer_schemas.retain(|uses, _| {
                    !self.tools.contains_key(uses)
                        || self.side_tasks().any(|task| task.uses() == *uses)
                        || plan.tools.values().any(|tool| tool.step.task.uses() == *uses)
                });
                Ok(plan)
            }
        }
    }
}
