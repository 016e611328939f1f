//! `[[notify]]`: tasks that tell people what has become of a run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::task::{Extra, Placed, Surroundings, Task};
use super::{Approval, Budget, LabelTemplates, Plan, StepPlan};
use crate::syntax::source::Flaw;
use crate::syntax::table::{Node, Table};
use crate::words;

words! {
    /// What a notification can tell of.
    Occasion {
        Blocked = "blocked",
        Failed = "failed",
        Approval = "approval",
        Done = "done",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notify {
    pub on: Vec<Occasion>,
    pub task: Arc<Task>,
    /// Like events within this time make one message.
    pub group: Option<Duration>,
}

impl Notify {
    /// What `${event}` has.
    pub(super) const FIELDS: [&str; 11] = [
        "run", "name", "plan", "status", "reason", "message", "step", "input", "link", "next",
        "count",
    ];

    pub(super) fn read_all(
        plan: &Table<'_>,
        held_grants: &BTreeMap<String, Approval>,
        around: &Surroundings<'_>,
    ) -> Result<Vec<(Self, Placed)>, Flaw> {
        let all = plan.optional("notify", |all| match all.value.is_table() {
            true => Err(all.flaw("notifications are a list; start each one with [[notify]]")),
            false => all.list(|node| Self::read(node, held_grants, around)),
        });
        Ok(all?.unwrap_or_default())
    }

    fn read(
        node: &Node<'_>,
        held_grants: &BTreeMap<String, Approval>,
        around: &Surroundings<'_>,
    ) -> Result<(Self, Placed), Flaw> {
        let (name, table) = ("a notification", node.table()?);
        table.allow(name, &Surroundings::keys(&["on", "group"]))?;
        let listed = table.require("on", "[\"blocked\", \"failed\"]")?;
        let on = listed.list(|node| {
            let word = node.string()?;
            word.parse().map_err(|help| node.flaw(format!("`{word}` is no event; {help}")))
        })?;
        if on.is_empty() {
            return Err(listed.flaw("name at least one event, like \"blocked\""));
        }
        let mut placed =
            around.task(name.to_owned(), &table, Extra { event: true, ..Extra::default() })?;
        placed.stands_alone = true;
        let Task { plugin, export, grants, .. } = &*placed.task;
        if grants.iter().any(|grant| held_grants.contains_key(grant))
            || around.server(plugin).is_some_and(|server| server.needs_approval(export))
        {
            let why = "nobody would be told to approve this notification; give it a grant or a tool without `approve`";
            return Err(Flaw::new(&placed.uses, why));
        }
        let group = table.optional("group", Node::timeout)?;
        Ok((Self { on, task: placed.task.clone(), group }, placed))
    }
}

impl Plan {
    /// How the name of a notification's plan ends.
    pub const NOTIFYING: &str = ".notify";

    /// The plan of the run that sends one of its notifications.
    pub(crate) fn notifying(&self, Notify { task, .. }: &Notify) -> Self {
        let name = format!("{}{}", self.name, Self::NOTIFYING);
        Self {
            steps: vec![StepPlan::new("notify".to_owned(), format!("{name}/notify"), task.clone())],
            name,
            file: self.file.clone(),
            budget: Budget::DEFAULT,
            caps: self.caps,
            vars: self.vars.clone(),
            plugins: self.plugins.clone(),
            plugin_files: self.plugin_files.clone(),
            labels: LabelTemplates::default(),
            grants: self.grants.clone(),
            held_grants: BTreeMap::new(),
            checks: BTreeMap::new(),
            tools: BTreeMap::new(),
            integer_schemas: self.integer_schemas.clone(),
            notify: Vec::new(),
            is_one_call: false,
        }
    }
}
