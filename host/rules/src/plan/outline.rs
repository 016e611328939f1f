//! Reads `[[steps]]`, with their undos, the `[checks]` that they require and the `[tools]` that
//! they call.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::Role;
use super::step::{StepPlan, UndoPlan};
use super::task::{Extra, Placed, Surroundings, Task};
use super::tool::{Tool, reachable, read_schema};
use crate::syntax::Template;
use crate::syntax::source::{Flaw, Span};
use crate::syntax::table::{Node, Table, check_name};

/// Models refuse a tool with a longer name.
const LONGEST_TOOL_NAME: usize = 64;

/// The tables of the steps, whose ids are known to be sound.
pub struct Outline<'a> {
    tables: Vec<Table<'a>>,
    ids: Vec<Node<'a>>,
    tools: Vec<Node<'a>>,
    pub positions: HashMap<&'a str, usize>,
}

/// All that a plan can run.
pub struct Tasks {
    pub steps: Vec<StepPlan>,
    pub tools: BTreeMap<String, Tool>,
    pub checks: BTreeMap<String, Arc<Task>>,
    pub placed: Vec<Placed>,
}

impl<'a> Outline<'a> {
    pub fn read(plan: &Table<'a>) -> Result<Self, Flaw> {
        let tables = plan.optional("steps", |steps| match steps.value.is_table() {
            true => Err(steps.flaw("steps are a list; start each one with [[steps]]")),
            false => steps.list(Node::table),
        })?;
        let (tables, tools) = (tables.unwrap_or_default(), plan.section("tools")?);
        if tables.is_empty() && tools.is_empty() {
            return Err(Flaw::new(
                &plan.span,
                "the plan has no steps; start each one with [[steps]]",
            ));
        }
        let known = Surroundings::keys(&[
            "id", "when", "needs", "lane", "requires", "approve", "undo", "tools", "output",
        ]);
        let (mut ids, mut positions) = (Vec::new(), HashMap::new());
        for table in &tables {
            table.allow("a step", &known)?;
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
        Ok(Self { tables, ids, tools, positions })
    }

    pub fn tool_names(&self) -> Vec<&'a str> {
        self.tools.iter().map(|node| node.key).collect()
    }

    /// Where the id of the step at a position stands.
    pub fn span(&self, position: usize) -> &Span {
        &self.ids[position].span
    }

    pub fn tasks(&self, checks: &[Node<'_>], around: &Surroundings<'_>) -> Result<Tasks, Flaw> {
        let checks =
            checks.iter().map(|node| read_check(node, around)).collect::<Result<_, _>>()?;
        let mut reader = Reader {
            around,
            checks,
            tools: BTreeMap::new(),
            placed_tools: BTreeMap::new(),
            placed: Vec::new(),
        };
        self.tools.iter().try_for_each(|node| reader.tool(node))?;
        let step = |(position, table)| reader.step(position, self.ids[position].string()?, table);
        let steps = self.tables.iter().enumerate().map(step).collect::<Result<_, _>>()?;

        let Reader { checks, tools, placed_tools, mut placed, .. } = reader;
        let by_name =
            checks.iter().map(|(name, check)| (name.clone(), check.task.clone())).collect();
        placed.extend(checks.into_values().chain(placed_tools.into_values()));
        Ok(Tasks { steps, tools, checks: by_name, placed })
    }
}

fn read_check(node: &Node<'_>, around: &Surroundings<'_>) -> Result<(String, Placed), Flaw> {
    check_name(node.key, &node.key_span)?;
    let (name, table) = (format!("the check `{}`", node.key), node.table()?);
    table.allow(&name, &Surroundings::keys(&[]))?;
    Ok((node.key.to_owned(), around.task(name, &table, Extra::Nothing)?))
}

struct Reader<'a> {
    around: &'a Surroundings<'a>,
    checks: BTreeMap<String, Placed>,
    tools: BTreeMap<String, Tool>,
    placed_tools: BTreeMap<String, Placed>,
    placed: Vec<Placed>,
}

impl Reader<'_> {
    fn step(&mut self, position: usize, id: &str, table: &Table<'_>) -> Result<StepPlan, Flaw> {
        let around = self.around;
        let mut placed = around.task(format!("`{id}`"), table, Extra::Nothing)?;
        let when = table.optional("when", |node| {
            let is_reference = |text: &str| text.starts_with("${") && text.ends_with('}');
            match around.template(node, Extra::Nothing, &mut placed.references)? {
                when @ (Template::Reference(_) | Template::Literal(_))
                    if node.value.is_bool() || node.value.as_str().is_some_and(is_reference) =>
                {
                    Ok(when)
                }
                _ => Err(node.flaw("`when` takes one reference, like \"${input.notify}\"")),
            }
        })?;
        let task = self.keep(placed, position);
        let requires = self.requires(table)?;

        let need = |node: &Node<'_>| around.position(node.string()?).map_err(|why| node.flaw(why));
        let listed = table.optional("needs", |node| node.list(need))?;
        let mut needs = listed.unwrap_or_else(|| position.checked_sub(1).into_iter().collect());
        let tools: Vec<_> = reachable(&self.tools, &task.tools).collect();
        let check = |name: &str| Some(&*self.checks.get(name)?.task);
        let own = requires.iter().filter_map(|name| check(name)).map(|check| &check.with);
        let of_tools = tools.iter().flat_map(|tool| tool.templates(check));
        let templates = own.chain(&when).chain(task.templates()).chain(of_tools);
        needs.extend(
            templates.flat_map(Template::steps_used).filter_map(|id| around.positions.get(id)),
        );
        needs.sort_unstable();
        needs.dedup();

        for name in requires.iter().chain(tools.iter().flat_map(|tool| &tool.step.requires)) {
            self.checks.get_mut(name).into_iter().for_each(|check| check.serves.push(position));
        }
        for name in tools.iter().map(|tool| &tool.step.id) {
            self.placed_tools.get_mut(name).into_iter().for_each(|tool| tool.serves.push(position));
        }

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

    fn tool(&mut self, node: &Node<'_>) -> Result<(), Flaw> {
        let (around, id) = (self.around, node.key);
        check_name(id, &node.key_span)?;
        if id.len() > LONGEST_TOOL_NAME {
            let message = format!("a tool's name has {LONGEST_TOOL_NAME} characters at most");
            return Err(Flaw::new(&node.key_span, message));
        }
        let (name, table) = (format!("the tool `{id}`"), node.table()?);
        let own_keys =
            ["summary", "input-schema", "output", "lane", "requires", "approve", "once", "tools"];
        table.allow(&name, &Surroundings::keys(&own_keys))?;
        let own_input = table.optional("input-schema", |node| read_schema(node, around.vars))?;
        if own_input.is_none() {
            table.optional("with", Node::table)?;
        }
        let mut placed = around.task(name, &table, Extra::Call)?;
        placed.tool = Some(id.to_owned());
        let once = table.optional("once", |node| match node.value.is_bool() {
            true => {
                Err(node.expected("the value that makes calls the same, like \"${call.number}\""))
            }
            false => around.template(node, Extra::Call, &mut placed.references),
        })?;
        let step = StepPlan {
            id: id.to_owned(),
            lane: self.lane(&table, id)?,
            task: placed.task.clone(),
            when: None,
            needs: Vec::new(),
            requires: self.requires(&table)?,
            approve: table.optional("approve", Node::boolean)?.unwrap_or(false),
            undo: None,
        };
        let own_summary = table.optional("summary", Node::string)?.map(str::to_owned);
        let (plugin_summary, input) = Default::default();
        self.tools.insert(
            id.to_owned(),
            Tool { step, once, own_summary, own_input, plugin_summary, input },
        );
        self.placed_tools.insert(id.to_owned(), placed);
        Ok(())
    }

    fn undo(&mut self, node: &Node<'_>, position: usize, id: &str) -> Result<UndoPlan, Flaw> {
        let (name, table) = (format!("the undo of `{id}`"), node.table()?);
        table.allow(&name, &Surroundings::keys(&["lane"]))?;
        let placed = self.around.task(name, &table, Extra::State)?;
        let lane = self.lane(&table, &Role::Undo { of: id }.to_string())?;
        Ok(UndoPlan { lane, task: self.keep(placed, position) })
    }

    fn keep(&mut self, mut placed: Placed, position: usize) -> Arc<Task> {
        placed.serves.push(position);
        let task = placed.task.clone();
        self.placed.push(placed);
        task
    }

    fn requires(&self, table: &Table<'_>) -> Result<Vec<String>, Flaw> {
        let known: Vec<_> = self.checks.keys().map(String::as_str).collect();
        let listed = table.optional("requires", |node| node.names_among(&known, "check"))?;
        Ok(listed.unwrap_or_default())
    }

    fn lane(&self, table: &Table<'_>, path: &str) -> Result<String, Flaw> {
        let named = table.optional("lane", Node::label)?;
        Ok(named.map_or_else(|| format!("{}/{path}", self.around.plan_name), str::to_owned))
    }
}
