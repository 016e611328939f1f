//! Plans: text and a catalogue of steps become a checked [`Plan`].
//!
//! [`Draft::parse`] reads the text. The caller loads the plugins that it names, and
//! [`Draft::link`] checks the steps against them. [`Checked::admit`] then tests each input.

mod approval;
mod catalogue;
mod check;
mod code;
mod confirm;
mod declarations;
mod draft;
mod labels;
mod servers;
mod tool_list;
mod typescript;

mod graph;
mod limits;
mod notify;
mod outline;

mod schema;
mod schema_tree;

mod step;

mod task;

#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;
mod tool;
mod urls;

mod weight;
mod when;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::approval::Approval;
pub use self::catalogue::{Catalogue, Export};
pub use self::check::Checked;
pub use self::confirm::Confirm;
pub use self::declarations::{declare_tools, indented};
pub use self::draft::{Draft, Given};
pub use self::graph::dependents;
pub use self::labels::{LabelTemplates, Labels, check_label_pair};
pub use self::limits::{Budget, Limits};
pub use self::notify::{Notify, Occasion};
pub use self::schema::Schema;
pub use self::servers::Server;
pub use self::step::{Each, OnceValue, StepPlan, undo_path};
pub use self::task::{Task, TaskId};
pub use self::tool::{Called, Tool};
pub use self::tool_list::{ToolList, pin_of};
pub use self::typescript::type_of;
use crate::base::caps::Caps;
use crate::base::{Digest, Json};
use crate::effect::mcp::McpGrant;
use crate::effect::{Grant, Permits};
use crate::syntax::{Scope, Template};

/// The plugin that is built in.
pub const STD: &str = "std";
/// The one step of it that is a script, and so is pinned apart from the others.
pub const STD_JS: &str = "std.js";

/// A checked plan, with its vars filled in and its paths made absolute.
///
/// Each run keeps its plan as the JSON of this type, so its shape is part of the store's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub name: String,
    /// Where it was read from, for advice. A run never reads the file again.
    pub file: String,
    pub budget: Budget,
    pub caps: Caps,
    /// Kept for an amendment.
    pub vars: BTreeMap<String, Json>,
    /// The bytes that each plugin is pinned to, and the tool list of each server.
    pub plugins: BTreeMap<String, Digest>,
    /// Where each plugin was read from, for advice.
    pub plugin_files: BTreeMap<String, String>,
    /// Those that each run starts with.
    #[serde(default, skip_serializing_if = "LabelTemplates::is_empty")]
    pub labels: LabelTemplates,
    /// With those of the servers, under their names.
    pub grants: BTreeMap<String, Grant>,
    /// The grants whose writes wait for approval.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub held_grants: BTreeMap<String, Approval>,
    pub checks: BTreeMap<String, Arc<Task>>,
    pub tools: BTreeMap<String, Tool>,
    /// The input schemas of the plugins' steps that take an integer, by `PLUGIN.STEP`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    integer_schemas: BTreeMap<String, Arc<Schema>>,
    pub steps: Vec<StepPlan>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notify: Vec<Notify>,
    /// Whether its one step is a call of the tool of that name.
    pub is_one_call: bool,
}

impl Plan {
    /// Those of the steps, their undos, the tools, the checks, the confirms and the notifications.
    pub fn tasks(&self) -> impl Iterator<Item = &Arc<Task>> {
        let undos = self.steps.iter().filter_map(|step| Some(&step.undo.as_ref()?.task));
        self.steps_and_tools().map(|step| &step.task).chain(undos).chain(self.side_tasks())
    }

    /// Those of the checks, the confirms and the notifications.
    pub fn side_tasks(&self) -> impl Iterator<Item = &Arc<Task>> {
        let confirms = self.steps_and_tools().filter_map(|step| Some(&step.confirm.as_ref()?.task));
        self.checks.values().chain(confirms).chain(self.notify.iter().map(|notify| &notify.task))
    }

    fn steps_and_tools(&self) -> impl Iterator<Item = &StepPlan> {
        self.steps.iter().chain(self.tools.values().map(|tool| &tool.step))
    }

    /// Finds any number of tasks, quickly.
    pub fn task_finder<'a>(&'a self) -> impl Fn(TaskId<'_>) -> Option<&'a Arc<Task>> {
        let steps: HashMap<&str, _> = self.steps.iter().map(|step| (&*step.id, step)).collect();
        move |task| self.find_task(task, |id| steps.get(id).copied())
    }

    pub fn task(&self, task: TaskId<'_>) -> Option<&Arc<Task>> {
        self.find_task(task, |id| self.steps.iter().find(|step| step.id == id))
    }

    fn find_task<'a>(
        &'a self,
        task: TaskId<'_>,
        step: impl Fn(&str) -> Option<&'a StepPlan>,
    ) -> Option<&'a Arc<Task>> {
        match task {
            TaskId::Step(id) => Some(&step(id)?.task),
            TaskId::Undo(id) => Some(&step(id)?.undo.as_ref()?.task),
            TaskId::Check(name) => self.checks.get(name),
            TaskId::StepConfirm(id) => Some(&step(id)?.confirm.as_ref()?.task),
            TaskId::ToolConfirm(name) => Some(&self.tools.get(name)?.step.confirm.as_ref()?.task),
            TaskId::Notify => None,
            TaskId::Tool(name) => Some(&self.tools.get(name)?.step.task),
        }
    }

    /// Who may approve the step or the call that runs a task. If there are none, anyone may.
    pub fn approvers(&self, task: TaskId<'_>) -> &[String] {
        let planned = match task {
            TaskId::Step(id) => self.steps.iter().find(|step| step.id == id),
            TaskId::Tool(name) => self.tools.get(name).map(|tool| &tool.step),
            _ => None,
        };
        planned.map_or(&[], |planned| &planned.approval.approvers)
    }

    /// Lets `edit` change every task.
    pub(crate) fn edit_tasks(&mut self, mut edit: impl FnMut(TaskId<'_>, &mut Task)) {
        for StepPlan { id, task, undo, confirm, .. } in &mut self.steps {
            confirm
                .iter_mut()
                .for_each(|it| edit(TaskId::StepConfirm(id), Arc::make_mut(&mut it.task)));
            edit(TaskId::Step(id), Arc::make_mut(task));
            undo.iter_mut().for_each(|undo| edit(TaskId::Undo(id), Arc::make_mut(&mut undo.task)));
        }
        for (name, tool) in &mut self.tools {
            edit(TaskId::Tool(name), Arc::make_mut(&mut tool.step.task));
            tool.step
                .confirm
                .iter_mut()
                .for_each(|it| edit(TaskId::ToolConfirm(name), Arc::make_mut(&mut it.task)));
        }
        self.notify.iter_mut().for_each(|it| edit(TaskId::Notify, Arc::make_mut(&mut it.task)));
        for (name, check) in &mut self.checks {
            edit(TaskId::Check(name), Arc::make_mut(check));
        }
    }

    /// Takes in what a plugin says about the tools and the other tasks that use it.
    pub fn describe(&mut self, plugin: &str, catalogue: &Catalogue) {
        for tool in self.tools.values_mut().filter(|tool| tool.step.task.code_name() == plugin) {
            if let Some((_, export)) = catalogue.find(&tool.step.task.export) {
                tool.plugin_summary.clone_from(&export.summary);
                tool.input = Arc::new(Schema::new(export.input.source()));
            }
        }
        let used = self.tasks().filter(|task| task.code_name() == plugin);
        for (uses, task) in used.map(|task| (task.uses(), task.clone())).collect::<HashMap<_, _>>()
        {
            let schema = catalogue.find(&task.export).and_then(|(_, export)| export.input.source());
            match schema.filter(|schema| schema.as_str().contains("\"integer\"")) {
                Some(schema) => self.integer_schemas.insert(uses, Schema::new(Some(schema)).into()),
                None => self.integer_schemas.remove(&uses),
            };
        }
    }

    /// A task's input, with plain digits wherever its step takes an integer.
    pub(crate) fn with_plain_integers(&self, task: &Task, input: Json) -> Json {
        match self.integer_schemas.get(&task.uses()) {
            Some(schema) => schema.with_plain_integers(input),
            None => input,
        }
    }

    /// What a task may ask for, which holds the grants with these names.
    pub fn permits<'a>(&'a self, held: &'a [String]) -> Permits<'a> {
        Permits { caps: &self.caps, grants: &self.grants, held }
    }

    /// Those that a step may fill in for each of its items, in its checks and tools too.
    pub(crate) fn templates_of_items(&self) -> impl Iterator<Item = &Template> {
        let steps: Vec<_> = self.steps.iter().filter(|step| step.each.is_some()).collect();
        let shared = (!steps.is_empty()).then(|| self.shared_templates());
        steps.into_iter().flat_map(StepPlan::templates).chain(shared.into_iter().flatten())
    }

    /// Those of the tools and the checks.
    fn shared_templates(&self) -> impl Iterator<Item = &Template> {
        let of_tools = self.tools.values().flat_map(|tool| tool.templates(|_| None));
        of_tools.chain(self.checks.values().flat_map(|check| check.templates()))
    }

    /// The ids of the steps whose whole output something refers to. Some come more than once.
    pub(crate) fn outputs_used(&self) -> impl Iterator<Item = &str> {
        let of_steps = self.steps.iter().flat_map(|step| {
            let undo = step.undo.iter().flat_map(|undo| undo.task.with.steps_used());
            // The undo of an item gets the output of that item alone.
            let undo = undo.filter(|id| step.each.is_none() || *id != step.id);
            let array = step.each.iter().map(|each| &each.array);
            step.templates().chain(array).flat_map(Template::steps_used).chain(undo)
        });
        of_steps.chain(self.shared_templates().flat_map(Template::steps_used))
    }

    /// The labels that a run with this input starts with.
    pub fn labels_for(&self, input: &Json) -> Result<Labels, String> {
        self.labels.render(Scope { input: Some(input), ..Scope::EMPTY })
    }

    /// Takes out the held grants, the confirms and the notifications, for a trial in which an operator
    /// is played who knows what was recorded.
    pub fn leave_to_operator(&mut self) {
        (self.held_grants, self.notify) = Default::default();
        let tools = self.tools.values_mut().map(|tool| &mut tool.step);
        for step in self.steps.iter_mut().chain(tools) {
            (step.confirm, step.approval) = Default::default();
        }
    }

    /// The MCP server whose tool a task is.
    pub fn server_of(&self, task: &Task) -> Option<&McpGrant> {
        self.grants.get(&task.plugin)?.server()
    }

    /// The bytes that a task runs.
    pub fn code_of(&self, task: &Task) -> Option<Digest> {
        task.pinned.or_else(|| self.plugins.get(task.code_name()).copied())
    }

    pub fn lanes(&self) -> impl Iterator<Item = &str> {
        let undos = self.steps.iter().filter_map(|step| Some(&*step.undo.as_ref()?.lane));
        self.steps_and_tools().map(|step| &*step.lane).chain(undos)
    }

    /// A plan whose steps are the undos of the steps with these ids, one after the other.
    pub fn undoing<'a>(&self, ids: impl Iterator<Item = &'a str>) -> Self {
        let undos: HashMap<&str, _> = self
            .steps
            .iter()
            .filter_map(|step| Some((&*step.id, (step, step.undo.as_ref()?))))
            .collect();
        let steps =
            ids.filter_map(|id| undos.get(id)).enumerate().map(|(position, (step, undo))| {
                StepPlan {
                    needs: position.checked_sub(1).into_iter().collect(),
                    each: step.each.as_ref().map(|_| Each::one_by_one()),
                    undoes: Some(step.id.clone()),
                    ..StepPlan::new(undo_path(&step.id), undo.lane.clone(), undo.task.clone())
                }
            });
        Self { steps: steps.collect(), is_one_call: false, ..self.clone() }
    }
}
