//! What steps, tools, checks and undos have in common: one call of a plugin.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::limits::Limits;
use super::{Confirm, Notify, STD, STD_JS, Server};
use crate::base::{Digest, names};
use crate::effect::Grant;
use crate::syntax::Template;
use crate::syntax::reference::{Reference, Root};
use crate::syntax::source::{Flaw, Span};
use crate::syntax::table::{Node, Table};
use crate::syntax::template::point_to;
use crate::syntax::vars::Vars;

/// One call of a plugin, as the plan describes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    /// The plugin, by its name in the plan.
    pub plugin: String,
    /// The step, by the name that the plugin exports it under.
    pub export: String,
    pub with: Template,
    /// What it gives in place of the step's own output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Template>,
    pub grants: Vec<String>,
    /// The tools that it may call.
    pub tools: Vec<String>,
    pub limits: Limits,
    /// The bytes that it began with, if an amendment has since given the plugin others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pinned: Option<Digest>,
}

/// Which of a plan's tasks is meant, by the id of its step or by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TaskId<'a> {
    Step(&'a str),
    Undo(&'a str),
    Check(&'a str),
    Tool(&'a str),
    StepConfirm(&'a str),
    ToolConfirm(&'a str),
    /// Any notification. None runs under its plan, since each gets a run of its own.
    Notify,
}

impl<'a> TaskId<'a> {
    pub fn kind(self) -> &'static str {
        match self {
            Self::Step(_) => "step",
            Self::Undo(_) => "undo",
            Self::Check(_) => "check",
            Self::Tool(_) => "tool",
            Self::StepConfirm(_) | Self::ToolConfirm(_) => "confirm",
            Self::Notify => "notify",
        }
    }

    /// The `confirm` that it would have.
    pub fn confirm(self) -> Option<Self> {
        match self {
            Self::Step(id) => Some(Self::StepConfirm(id)),
            Self::Tool(name) => Some(Self::ToolConfirm(name)),
            _ => None,
        }
    }

    pub fn name(self) -> &'a str {
        match self {
            Self::Step(name)
            | Self::Undo(name)
            | Self::Check(name)
            | Self::Tool(name)
            | Self::StepConfirm(name)
            | Self::ToolConfirm(name) => name,
            Self::Notify => "notify",
        }
    }
}

impl Task {
    /// `PLUGIN.STEP`.
    pub fn uses(&self) -> String {
        format!("{}.{}", self.plugin, self.export)
    }

    /// The name under which the plan pins its code.
    pub fn code_name(&self) -> &str {
        if self.plugin == STD && self.export == "js" { STD_JS } else { &self.plugin }
    }

    /// Its `code`, if it is `std.js` and the plan says what that is.
    pub fn script_code(&self) -> Option<&Template> {
        let Template::Object(members) = &self.with else { return None };
        let code = members.iter().find(|(key, _)| key == "code").map(|(_, code)| code);
        code.filter(|_| self.code_name() == STD_JS)
    }

    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        [&self.with].into_iter().chain(&self.output)
    }

    /// Whether both give the same step the same input.
    pub(crate) fn is_same_call(&self, other: &Self) -> bool {
        (&self.plugin, &self.export) == (&other.plugin, &other.export)
            && self.with.is_equivalent(&other.with)
    }
}

/// A task and where its parts stand, for the checks that come after parsing.
pub struct Placed {
    /// What errors call it.
    pub name: String,
    pub task: Arc<Task>,
    /// The positions of the steps for whose sake it runs.
    pub serves: Vec<usize>,
    /// Whether it can run although it serves no step.
    pub stands_alone: bool,
    /// The name of the tool that it is.
    pub tool: Option<String>,
    pub uses: Span,
    /// That of its `tools`.
    pub tools: Span,
    /// That of a step's `when`.
    pub when: Option<Span>,
    /// That of a step's `each`.
    pub each: Option<Span>,
    with: Span,
    /// The members of `with`, by JSON pointer.
    members: Vec<(String, Span)>,
    pub references: Vec<(Reference, Span)>,
}

impl Placed {
    /// Where one of its references stands.
    pub(crate) fn span_of(&self, reference: &Reference) -> &Span {
        let is_it = |(own, _): &&(Reference, Span)| {
            (&own.root, &own.path) == (&reference.root, &reference.path)
        };
        self.references.iter().find(is_it).map_or(&self.with, |(_, span)| span)
    }

    /// Where the part of `with` at a JSON pointer stands.
    pub(crate) fn in_input(&self, pointer: &str) -> &Span {
        let member = self.members.iter().find(|(member, _)| is_within(pointer, member));
        member.map_or(&self.with, |(_, span)| span)
    }
}

/// Whether one JSON pointer is at or below another.
pub fn is_within(pointer: &str, parent: &str) -> bool {
    pointer.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The rest of the plan, as a task sees it.
pub struct Surroundings<'a> {
    pub plan_name: &'a str,
    pub vars: &'a Vars,
    pub grants: &'a BTreeMap<String, Grant>,
    pub defaults: Limits,
    /// The position of each step, by its id.
    pub positions: &'a HashMap<&'a str, usize>,
    pub tools: &'a [&'a str],
    pub servers: &'a [Server],
}

/// What a task's references can reach besides what all can.
#[derive(Clone, Copy, Default)]
pub struct Extra {
    /// `${state}`, in an `undo`.
    pub state: bool,
    /// `${call}`, in a tool.
    pub call: bool,
    /// `${item}` and `${index}`, under `each`.
    pub item: bool,
    /// `${effect}`, in a `confirm`.
    pub effect: bool,
    /// `${event}`, in a notification, which reaches nothing of the run besides.
    pub event: bool,
}

impl Surroundings<'_> {
    /// The keys of a task, after the `own` keys of what holds it.
    pub fn keys<'k>(own: &[&'k str]) -> Vec<&'k str> {
        [own, &["uses", "with", "grants"], &Limits::KEYS].concat()
    }

    pub fn task(&self, name: String, table: &Table<'_>, extra: Extra) -> Result<Placed, Flaw> {
        let uses = table.require("uses", "\"PLUGIN.STEP\"")?;
        let (plugin, export) = (uses.string()?.split_once('.'))
            .ok_or_else(|| uses.flaw("write `uses` as \"PLUGIN.STEP\", like \"std.echo\""))?;
        let mut references = Vec::new();
        let with = table.optional("with", |node| self.template(node, extra, &mut references))?;
        let output = table.optional("output", |node| {
            Template::read(node, &mut |node, root, path| match root {
                "result" => Ok(noted(reference(Root::Result, path), node, &mut references)),
                _ => Ok(noted(self.bind(root, path, extra)?, node, &mut references)),
            })
        })?;
        // A tool with an interface of its own hands the call on as it is, unless it says how.
        let with = with.or_else(|| table.get("input-schema").map(|_| reference(Root::Call, &[])));
        let grants = table.optional("grants", |node| node.list(|name| self.grant(name)))?;
        let tools = table.optional("tools", |node| self.lent_tools(node))?;
        let server = self.server(plugin);
        if let Some(node) = server.and(table.get("grants").or(table.get("tools"))) {
            return Err(node.flaw(format!("a server's tool takes no `{}`; remove this", node.key)));
        }
        let task = Arc::new(Task {
            plugin: plugin.to_owned(),
            export: export.to_owned(),
            with: with.unwrap_or(Template::Object(Vec::new())),
            output,
            grants: server.map_or(grants.unwrap_or_default(), |server| vec![server.name.clone()]),
            tools: tools.unwrap_or_default(),
            limits: server.map_or(self.defaults, Server::limits).overlay(table)?,
            pinned: None,
        });

        let with = table.get("with");
        if let Some(Template::Text(_)) = task.script_code()
            && let Some(code) = with.as_ref().and_then(|with| with.table().ok()?.get("code"))
            && code.string()?.replace("$${", "").contains("${")
        {
            return Err(code.flaw("`code` mixes text with references, so a value could become code; pass values in `input`, and write `$${` for JavaScript's own `${`"));
        }
        let members = with.iter().flat_map(Node::table).flat_map(|table| table.entries());
        let member = |node: Node<'_>| {
            let mut pointer = String::new();
            point_to(&mut pointer, node.key);
            (pointer, node.key_span)
        };
        Ok(Placed {
            name,
            task,
            serves: Vec::new(),
            stands_alone: false,
            tool: None,
            members: members.map(member).collect(),
            with: with.map_or(uses.span.clone(), |with| with.span),
            tools: table.get("tools").map_or(0..0, |tools| tools.span),
            uses: uses.span,
            when: table.get("when").map(|when| when.span),
            each: table.get("each").map(|each| each.span),
            references,
        })
    }

    /// The task of a check or a `confirm`.
    pub(crate) fn reading_task(
        &self,
        name: String,
        table: &Table<'_>,
        extra: Extra,
    ) -> Result<Placed, Flaw> {
        let placed = self.task(name, table, extra)?;
        let Task { plugin, export, .. } = &*placed.task;
        if self
            .server(plugin)
            .is_some_and(|it| !it.grant.only_reads(export) || it.needs_approval(export))
        {
            let kind = if extra.effect { "confirm" } else { "check" };
            let message = format!(
                "a {kind} may only read, so `{export}` must be in `reads` and not in `approve` under [servers.{plugin}]"
            );
            return Err(Flaw::new(&placed.uses, message));
        }
        Ok(placed)
    }

    pub fn server(&self, name: &str) -> Option<&Server> {
        self.servers.iter().find(|server| server.name == name)
    }

    /// A server's tools are not known yet, so any name passes that starts with that of a server.
    fn lent_tools(&self, node: &Node<'_>) -> Result<Vec<String>, Flaw> {
        let mut known = self.tools.to_vec();
        node.list(|node| {
            let name = node.string()?;
            match name.split_once('.') {
                Some((server, _)) if self.server(server).is_none() => {
                    let help =
                        names::suggest(server, self.servers.iter().map(|server| &*server.name));
                    return Err(
                        node.flaw(format!("there is no server `{server}` under [servers]; {help}"))
                    );
                }
                Some(_) => known.push(name),
                None if self.server(name).is_some() => {
                    return Err(node.flaw(format!(
                        "`{name}` is a server; \"{name}.*\" lends all of its tools"
                    )));
                }
                None => {}
            }
            Ok(())
        })?;
        node.names_among(&known, "tool")
    }

    /// Reads a value, and adds the references in it to those `found`.
    pub fn template(
        &self,
        node: &Node<'_>,
        extra: Extra,
        found: &mut Vec<(Reference, Span)>,
    ) -> Result<Template, Flaw> {
        Template::read(node, &mut |node, root, path| {
            Ok(noted(self.bind(root, path, extra)?, node, found))
        })
    }

    fn bind(&self, root: &str, path: &[&str], extra: Extra) -> Result<Template, String> {
        let (root, path) = match (root, path) {
            ("vars", path) => return Ok(Template::Literal(self.vars.get(path)?.into())),
            ("event", path) if extra.event => (Root::Event, among(path, root, &Notify::FIELDS)?),
            ("input" | "run" | "steps", _) if extra.event => {
                return Err(
                    "a notification sees only ${event} and ${vars}; try ${event.run}".to_owned()
                );
            }
            ("event", _) => return Err("only a [[notify]] can use ${event}".to_owned()),
            ("effect", path) if extra.effect => {
                (Root::Effect, among(path, root, &Confirm::FIELDS)?)
            }
            ("effect", _) => return Err("only a `confirm` can use ${effect}".to_owned()),
            ("input", path) => (Root::Input, path),
            ("run", ["id"]) => (Root::RunId, &[][..]),
            ("run", _) => return Err("a run has only ${run.id}".to_owned()),
            ("steps", [id, path @ ..]) => {
                self.position(id)?;
                (Root::Step((*id).to_owned()), path)
            }
            ("steps", []) => return Err("name a step, as in ${steps.ID}".to_owned()),
            ("state", path) if extra.state => (Root::State, path),
            ("state", _) => return Err("only an `undo` can use ${state}".to_owned()),
            ("call", path) if extra.call => (Root::Call, path),
            ("call", _) => return Err("only a tool can use ${call}".to_owned()),
            ("item", path) if extra.item => (Root::Item, path),
            ("index", []) if extra.item => (Root::Index, path),
            ("index", [key, ..]) if extra.item => {
                return Err(format!("${{index}} is a number, which has no key `{key}`"));
            }
            ("item" | "index", _) => {
                return Err(format!(
                    "only a step with `each` can use ${{{root}}}, and not in `each` itself"
                ));
            }
            ("result", _) => return Err("only an `output` can use ${result}".to_owned()),
            ("secret", _) => {
                return Err("a step never sees a secret; put it in a grant's `headers`".to_owned());
            }
            _ => {
                let own = [
                    (extra.state, "state"),
                    (extra.call, "call"),
                    (extra.item, "item"),
                    (extra.item, "index"),
                    (extra.effect, "effect"),
                    (extra.event, "event"),
                ];
                let own = own.into_iter().filter_map(|(is_here, root)| is_here.then_some(root));
                let help =
                    names::suggest(root, ["input", "steps", "vars", "run"].into_iter().chain(own));
                return Err(format!("a reference cannot start with `{root}`; {help}"));
            }
        };
        Ok(reference(root, path))
    }

    pub fn position(&self, id: &str) -> Result<usize, String> {
        self.positions.get(id).copied().ok_or_else(|| {
            let mut ids: Vec<_> = self.positions.iter().collect();
            ids.sort_by_key(|(_, position)| **position);
            let help = names::suggest(id, ids.into_iter().map(|(id, _)| *id));
            format!("there is no step `{id}`; {help}")
        })
    }

    fn grant(&self, node: &Node<'_>) -> Result<String, Flaw> {
        let name = node.string()?;
        if self.server(name).is_some() {
            return Err(node.flaw(format!(
                "`{name}` is a server; to lend its tools, add \"{name}.*\" to `tools`"
            )));
        }
        if self.grants.contains_key(name) {
            return Ok(name.to_owned());
        }
        let help = names::suggest(name, self.grants.keys().map(String::as_str));
        Err(node.flaw(format!("there is no grant `{name}` under [grants]; {help}")))
    }
}

/// Refuses a path that starts with none of the `fields` of its root.
fn among<'p>(path: &'p [&'p str], root: &str, fields: &[&str]) -> Result<&'p [&'p str], String> {
    match path.first() {
        Some(key) if !fields.contains(key) => Err(format!(
            "${{{root}}} has no `{key}`; {}",
            names::suggest(key, fields.iter().copied())
        )),
        _ => Ok(path),
    }
}

pub(super) fn reference(root: Root, path: &[&str]) -> Template {
    let path = path.iter().map(|&key| key.to_owned()).collect();
    Template::Reference(Reference { root, path, is_url_text: false })
}

/// Adds a template to those `found`, if it is a reference.
fn noted(template: Template, node: &Node<'_>, found: &mut Vec<(Reference, Span)>) -> Template {
    if let Template::Reference(reference) = &template {
        found.push((reference.clone(), node.span.clone()));
    }
    template
}
