//! Reads `[[steps]]`, with their undos, the `[checks]` that they require and the `[tools]` that
//! they call.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use super::step::{Each, StepPlan, UndoPlan, undo_path};
use super::task::{Extra, Placed, Surroundings, Task};
use super::tool::{LONGEST_NAME, Tool, reachable, read_schema};
use super::{Approval, Confirm, LabelTemplates};
use crate::syntax::Template;
use crate::syntax::reference::{Reference, Root};
use crate::syntax::source::{Flaw, Span};
use crate::syntax::table::{Node, Table, check_name};

/// Each item under way is in memory.
const MOST_PARALLEL: u64 = 10_000;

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
        if tables.is_empty() && tools.is_empty() && plan.section("servers")?.is_empty() {
            return Err(Flaw::new(
                &plan.span,
                "the plan has no steps; start each one with [[steps]]",
            ));
        }
        let known = Surroundings::keys(&[
            "id",
            "when",
            "needs",
            "lane",
            "requires",
            "approve",
            "approvers",
            "approve-within",
            "confirm",
            "undo",
            "tools",
            "output",
            "each",
            "parallel",
            "keep-going",
            "optional",
            "once",
            "once-for",
            "labels",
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

    pub(crate) fn tool_names(&self) -> Vec<&'a str> {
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
    Ok((node.key.to_owned(), around.reading_task(name, &table, Extra::default())?))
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
        let extra = Extra { item: table.get("each").is_some(), ..Extra::default() };
        let mut placed = around.task(format!("`{id}`"), table, extra)?;
        let when = table.optional("when", |node| {
            let is_reference = |text: &str| text.starts_with("${") && text.ends_with('}');
            match around.template(node, extra, &mut placed.references)? {
                when @ (Template::Reference(_) | Template::Literal(_))
                    if node.value.is_bool() || node.value.as_str().is_some_and(is_reference) =>
                {
                    Ok(when)
                }
                _ => Err(node.flaw("`when` takes one reference, like \"${input.notify}\"")),
            }
        })?;
        let each = self.each(table, &mut placed)?;
        let (once, once_for) = self.once(table, extra, &mut placed)?;
        let labels = table.optional("labels", |node| {
            LabelTemplates::read(node, |value| {
                around.template(value, extra, &mut placed.references)
            })
        })?;
        let confirm = self.confirm(table, &placed.name, extra, Some(position))?;
        let task = self.keep(placed, position);
        let step = StepPlan {
            confirm,
            when,
            each,
            once,
            once_for,
            labels: labels.unwrap_or_default(),
            optional: table.optional("optional", Node::boolean)?.unwrap_or(false),
            undo: table.optional("undo", |node| self.undo(node, position, id, extra))?,
            ..self.gated(table, id, task)?
        };
        let (task, requires) = (&step.task, &step.requires);

        let need = |node: &Node<'_>| around.position(node.string()?).map_err(|why| node.flaw(why));
        let listed = table.optional("needs", |node| node.list(need))?;
        let mut needs = listed.unwrap_or_else(|| position.checked_sub(1).into_iter().collect());
        let tools: Vec<_> = reachable(&self.tools, &task.tools).collect();
        let check = |name: &str| Some(&*self.checks.get(name)?.task);
        let own = requires.iter().filter_map(|name| check(name)).map(|check| &check.with);
        let of_tools = tools.iter().flat_map(|tool| tool.templates(check));
        let array = step.each.iter().map(|each| &each.array);
        let templates = own.chain(array).chain(step.templates()).chain(of_tools);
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

        Ok(StepPlan { needs, ..step })
    }

    /// Reads what steps and tools both put before their task.
    fn gated(&self, table: &Table<'_>, id: &str, task: Arc<Task>) -> Result<StepPlan, Flaw> {
        let server = self.around.server(&task.plugin);
        // However a plan reaches a server's tool, its approval and its lane are the same.
        let is_held = server.is_some_and(|server| server.needs_approval(&task.export));
        let lane = self.lane(table, &server.map_or(id.to_owned(), |_| task.uses()))?;
        let approve = table.optional("approve", Node::boolean)?.unwrap_or(false) || is_held;
        let of_server = server.map(|server| server.approval_of(&task.export)).unwrap_or_default();
        let own = Approval::read(table, approve)?;
        let approvers = match table.get("approvers") {
            _ if of_server.approvers.is_empty() => own.approvers,
            None => of_server.approvers,
            Some(own) => {
                return Err(own.flaw("this tool's server names its approvers; remove these"));
            }
        };
        Ok(StepPlan {
            requires: self.requires(table)?,
            approve,
            approval: Approval { approvers, within: own.within.or(of_server.within) },
            ..StepPlan::new(id.to_owned(), lane, task)
        })
    }

    /// `position` is that of its step, unless it is a tool's.
    fn confirm(
        &mut self,
        table: &Table<'_>,
        of: &str,
        extra: Extra,
        position: Option<usize>,
    ) -> Result<Option<Confirm>, Flaw> {
        table.optional("confirm", |node| {
            let (confirm, mut placed) = Confirm::read(node, of, extra, self.around)?;
            (placed.serves, placed.stands_alone) = (Vec::from_iter(position), position.is_none());
            self.placed.push(placed);
            Ok(confirm)
        })
    }

    fn each(&self, table: &Table<'_>, placed: &mut Placed) -> Result<Option<Each>, Flaw> {
        let Some(node) = table.get("each") else {
            return table.refuse_without(&["parallel", "keep-going"], "each").map(|()| None);
        };
        let array = self.around.template(&node, Extra::default(), &mut placed.references)?;
        let parallel = table.optional("parallel", |node| node.count(1, MOST_PARALLEL))?;
        Ok(Some(Each {
            array,
            parallel: parallel.map_or(Each::PARALLEL, |parallel| parallel as u32),
            keep_going: table.optional("keep-going", Node::boolean)?.unwrap_or(false),
        }))
    }

    /// Reads `once` and `once-for`.
    fn once(
        &self,
        table: &Table<'_>,
        extra: Extra,
        placed: &mut Placed,
    ) -> Result<(Option<Template>, Option<Duration>), Flaw> {
        let Some(node) = table.get("once") else {
            return table.refuse_without(&["once-for"], "once").map(|()| (None, None));
        };
        if node.value.is_bool() {
            let example = match extra {
                Extra { call: true, .. } => "calls the same, like \"${call.number}\"",
                Extra { item: true, .. } => "items the same, like \"${item.id}\"",
                _ => "steps the same, like \"${input.id}\"",
            };
            return Err(node.expected(&format!("the value that makes {example}")));
        }
        let value = self.around.template(&node, extra, &mut placed.references)?;
        let varies = |reference: &&Reference| matches!(reference.root, Root::Item | Root::Index);
        if extra.item && !value.references().iter().any(varies) {
            return Err(node.flaw(
                "this is the same for every item, so only one would run; use ${item} in it",
            ));
        }
        Ok((Some(value), table.optional("once-for", Node::timeout)?))
    }

    fn tool(&mut self, node: &Node<'_>) -> Result<(), Flaw> {
        let (around, id) = (self.around, node.key);
        check_name(id, &node.key_span)?;
        if id.len() > LONGEST_NAME {
            let message = format!("a tool's name has {LONGEST_NAME} characters at most");
            return Err(Flaw::new(&node.key_span, message));
        }
        let (name, table) = (format!("the tool `{id}`"), node.table()?);
        let own_keys = [
            "summary",
            "input-schema",
            "output",
            "lane",
            "requires",
            "approve",
            "approvers",
            "approve-within",
            "confirm",
            "once",
            "once-for",
            "tools",
        ];
        table.allow(&name, &Surroundings::keys(&own_keys))?;
        let own_input = table.optional("input-schema", |node| read_schema(node, around.vars))?;
        if own_input.is_none() {
            table.optional("with", Node::table)?;
        }
        let extra = Extra { call: true, ..Extra::default() };
        let mut placed = around.task(name, &table, extra)?;
        (placed.tool, placed.stands_alone) = (Some(id.to_owned()), true);
        let confirm = self.confirm(&table, &placed.name, extra, None)?;
        let (once, once_for) = self.once(&table, extra, &mut placed)?;
        let step = StepPlan { once_for, confirm, ..self.gated(&table, id, placed.task.clone())? };
        let own_summary = table.optional("summary", Node::string)?.map(str::to_owned);

        self.tools.insert(id.to_owned(), Tool { once, own_summary, own_input, ..Tool::new(step) });
        self.placed_tools.insert(id.to_owned(), placed);
        Ok(())
    }

    fn undo(
        &mut self,
        node: &Node<'_>,
        position: usize,
        id: &str,
        of_step: Extra,
    ) -> Result<UndoPlan, Flaw> {
        let (name, table) = (format!("the undo of `{id}`"), node.table()?);
        table.allow(&name, &Surroundings::keys(&["lane"]))?;
        let placed = self.around.task(name, &table, Extra { state: true, ..of_step })?;
        let lane = self.lane(&table, &undo_path(id))?;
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
