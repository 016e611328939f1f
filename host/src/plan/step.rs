//! `[[steps]]`, with their undos and the `[checks]` that they require.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Role;
use super::source::{Flaw, Span};
use super::table::{Node, Table, check_name};
use super::task::{Placed, State, Surroundings, Task};
use super::template::Template;
use crate::base::names;

/// A step, as the plan describes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepPlan {
    pub id: String,
    pub lane: String,
    pub task: Arc<Task>,
    pub when: Option<Template>,
    /// The positions of the steps that must end first, references included. Sorted and unique.
    pub needs: Vec<usize>,
    /// The checks that must pass, by name and in order.
    pub requires: Vec<String>,
    pub approve: bool,
    pub undo: Option<UndoPlan>,
}

/// How to take a step back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UndoPlan {
    /// Not the step's own, which may be paused because of what is to be undone.
    pub lane: String,
    pub task: Arc<Task>,
}

/// The tables of the steps, whose ids are known to be sound.
pub struct Outline<'a> {
    tables: Vec<Table<'a>>,
    ids: Vec<Node<'a>>,
    pub positions: HashMap<&'a str, usize>,
}

/// All that a plan can run.
pub struct Tasks {
    pub steps: Vec<StepPlan>,
    pub checks: BTreeMap<String, Arc<Task>>,
    pub placed: Vec<Placed>,
}

impl<'a> Outline<'a> {
    pub fn read(plan: &Table<'a>) -> Result<Self, Flaw> {
        let tables = plan.optional("steps", |steps| match steps.value.is_table() {
            true => Err(steps.flaw("steps are a list; start each one with [[steps]]")),
            false => steps.list(Node::table),
        })?;
        let Some(tables) = tables.filter(|tables| !tables.is_empty()) else {
            return Err(Flaw::new(
                &plan.span,
                "the plan has no steps; start each one with [[steps]]",
            ));
        };
        let known =
            Surroundings::keys(&["id", "when", "needs", "lane", "requires", "approve", "undo"]);
        let (mut ids, mut positions) = (Vec::new(), HashMap::new());
        for table in &tables {
            table.allow("a step", &known, &["tools"])?;
            let node = table.require("id", "\"NAME\"")?;
            let id = node.string()?;
            check_name(id, &node.span)?;
            if positions.insert(id, ids.len()).is_some() {
                return Err(
                    node.flaw(format!("an earlier step has the id `{id}`; give each its own"))
                );
            }
            ids.push(node);
        }
        Ok(Self { tables, ids, positions })
    }

    /// Where the id of the step at a position stands.
    pub fn span(&self, position: usize) -> &Span {
        &self.ids[position].span
    }

    pub fn tasks(&self, checks: &[Node<'_>], around: &Surroundings<'_>) -> Result<Tasks, Flaw> {
        let checks =
            checks.iter().map(|node| read_check(node, around)).collect::<Result<_, _>>()?;
        let mut reader = Reader { around, checks, placed: Vec::new() };
        let step = |(position, table)| reader.step(position, self.ids[position].string()?, table);
        let steps = self.tables.iter().enumerate().map(step).collect::<Result<_, _>>()?;

        let Reader { checks, mut placed, .. } = reader;
        let by_name =
            checks.iter().map(|(name, check)| (name.clone(), check.task.clone())).collect();
        placed.extend(checks.into_values());
        Ok(Tasks { steps, checks: by_name, placed })
    }
}

fn read_check(node: &Node<'_>, around: &Surroundings<'_>) -> Result<(String, Placed), Flaw> {
    check_name(node.key, &node.key_span)?;
    let (name, table) = (format!("the check `{}`", node.key), node.table()?);
    table.allow(&name, &Surroundings::keys(&[]), &[])?;
    Ok((node.key.to_owned(), around.task(name, &table, State::Hidden)?))
}

struct Reader<'a> {
    around: &'a Surroundings<'a>,
    checks: BTreeMap<String, Placed>,
    placed: Vec<Placed>,
}

impl Reader<'_> {
    fn step(&mut self, position: usize, id: &str, table: &Table<'_>) -> Result<StepPlan, Flaw> {
        let around = self.around;
        let mut placed = around.task(format!("`{id}`"), table, State::Hidden)?;
        let when = table.optional("when", |node| {
            let is_reference = |text: &str| text.starts_with("${") && text.ends_with('}');
            match around.template(node, State::Hidden, &mut placed.references)? {
                when @ (Template::Reference(_) | Template::Literal(_))
                    if node.value.is_bool() || node.value.as_str().is_some_and(is_reference) =>
                {
                    Ok(when)
                }
                _ => Err(node.flaw("`when` takes one reference, like \"${input.notify}\"")),
            }
        })?;
        let task = self.keep(placed, position);
        let requires =
            table.optional("requires", |node| node.list(|name| self.require(name, position)))?;
        let requires = requires.unwrap_or_default();

        let need = |node: &Node<'_>| around.position(node.string()?).map_err(|why| node.flaw(why));
        let listed = table.optional("needs", |node| node.list(need))?;
        let mut needs = listed.unwrap_or_else(|| position.checked_sub(1).into_iter().collect());
        let checks = requires.iter().filter_map(|name| self.checks.get(name));
        let templates = checks.map(|check| &check.task.with).chain(&when).chain([&task.with]);
        needs.extend(
            templates.flat_map(Template::steps_used).filter_map(|id| around.positions.get(id)),
        );
        needs.sort_unstable();
        needs.dedup();

        Ok(StepPlan {
            id: id.to_owned(),
            lane: self.lane(table, id)?,
            approve: table.optional("approve", Node::boolean)?.unwrap_or(false),
            undo: table.optional("undo", |node| self.undo(node, position, id))?,
            task,
            when,
            needs,
            requires,
        })
    }

    fn undo(&mut self, node: &Node<'_>, position: usize, id: &str) -> Result<UndoPlan, Flaw> {
        let (name, table) = (format!("the undo of `{id}`"), node.table()?);
        table.allow(&name, &Surroundings::keys(&["lane"]), &[])?;
        let placed = self.around.task(name, &table, State::Visible)?;
        let lane = self.lane(&table, &Role::Undo { of: id }.to_string())?;
        Ok(UndoPlan { lane, task: self.keep(placed, position) })
    }

    fn keep(&mut self, mut placed: Placed, position: usize) -> Arc<Task> {
        placed.serves.push(position);
        let task = placed.task.clone();
        self.placed.push(placed);
        task
    }

    fn require(&mut self, node: &Node<'_>, position: usize) -> Result<String, Flaw> {
        let name = node.string()?;
        match self.checks.get_mut(name) {
            Some(check) if check.serves.last() == Some(&position) => {
                Err(node.flaw(format!("`{name}` is listed twice; remove one")))
            }
            Some(check) => {
                check.serves.push(position);
                Ok(name.to_owned())
            }
            None => {
                let help = names::suggest(name, self.checks.keys().map(String::as_str));
                Err(node.flaw(format!("there is no check `{name}` under [checks]; {help}")))
            }
        }
    }

    fn lane(&self, table: &Table<'_>, path: &str) -> Result<String, Flaw> {
        let named = table.optional("lane", Node::label)?;
        Ok(named.map_or_else(|| format!("{}/{path}", self.around.plan_name), str::to_owned))
    }
}
