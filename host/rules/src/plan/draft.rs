//! A plan that has been read, but has not met its plugins.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use toml::de::DeTable;

use super::limits::{Budget, Limits, read_caps};
use super::outline::{Outline, Tasks};
use super::task::{Placed, Surroundings, reference};
use super::{Approval, Catalogue, Notify, Server};
use super::{LabelTemplates, Plan, STD, Task, code, graph};
use crate::base::Json;
use crate::base::{Digest, names, text};
use crate::effect::{Grant, read_path};
use crate::syntax::reference::Root;
use crate::syntax::source::{Flaw, Span};
use crate::syntax::table::{Node, Table, check_name};
use crate::syntax::vars::Vars;
use crate::syntax::{PlanError, Source, Template};

/// A parsed plan whose plugins are not pinned yet.
pub struct Draft {
    pub(super) source: Source,
    pub(super) parts: Parts,
}

pub(super) struct Parts {
    pub plan: Plan,
    pub placed: Vec<Placed>,
    /// Where each grant stands.
    grants: BTreeMap<String, Span>,
    pub servers: Vec<Server>,
    plugins: Vec<PluginFile>,
    kept_vars: Vec<String>,
}

/// What a plan is given from outside its file.
#[derive(Clone, Copy, Default)]
pub struct Given<'a> {
    /// `--var` values.
    pub vars: &'a [(String, String)],
    /// The plan that this one replaces in a run. Its name and its vars carry over.
    pub amended: Option<&'a Plan>,
}

/// An entry of `[plugins]`.
pub struct PluginFile {
    pub name: String,
    pub path: PathBuf,
    /// The hash that the plan demands.
    pub sha256: Option<Digest>,
    span: Span,
}

impl Draft {
    pub fn parse(source: Source, given: Given<'_>) -> Result<Self, PlanError> {
        let parts = read(&source, given).map_err(|flaw| source.locate(flaw))?;
        Ok(Self { source, parts })
    }

    /// The tasks that run the code with this name.
    pub fn tasks_of<'a>(&'a self, code: &'a str) -> impl Iterator<Item = &'a Arc<Task>> {
        self.parts.plan.tasks().filter(move |task| task.code_name() == code)
    }

    /// An error at a task's `code`.
    pub fn blame_code(&self, task: &Task, message: String) -> PlanError {
        let placed = self.parts.placed.iter().find(|placed| placed.task.is_same_call(task));
        self.source.locate(Flaw::new(placed.map_or(&(0..0), |it| it.in_input("/code")), message))
    }

    pub fn plugins(&self) -> &[PluginFile] {
        &self.parts.plugins
    }

    pub fn servers(&self) -> &[Server] {
        &self.parts.servers
    }

    /// Whether the plan can do without a server, since no task uses it or is lent its tools.
    pub fn can_do_without(&self, server: &Server) -> bool {
        let is_lent =
            |name: &String| name.split_once('.').is_some_and(|(own, _)| own == server.name);
        !self
            .parts
            .plan
            .tasks()
            .any(|task| task.plugin == server.name || task.tools.iter().any(is_lent))
    }

    /// What the plan takes of the tools that a server has listed, with the bytes that pin it.
    pub fn take_tools(
        &self,
        server: &Server,
        listed: Vec<Json>,
        warnings: &mut Vec<String>,
    ) -> Result<(Arc<Catalogue>, Bytes), PlanError> {
        let warn = |flaw| warnings.push(self.source.locate(flaw).to_string());
        let list = server.select(listed, warn).map_err(|flaw| self.source.locate(flaw))?;
        let bytes = list.to_bytes();
        let catalogue = list.catalogue(Digest::of(&bytes));
        server.check_pin(&catalogue).map_err(|flaw| self.source.locate(flaw))?;
        Ok((catalogue.into(), bytes))
    }

    /// The grants by name, with those of the servers.
    pub fn grants(&self) -> &BTreeMap<String, Grant> {
        &self.parts.plan.grants
    }

    /// The vars that keep their value from the amended plan, although the default is another.
    pub fn kept_vars(&self) -> &[String] {
        &self.parts.kept_vars
    }

    /// An error at the line that names a plugin.
    pub fn blame_plugin(&self, plugin: &PluginFile, message: String) -> PlanError {
        self.source.locate(Flaw::new(&plugin.span, message))
    }

    /// An error at the line that starts a grant.
    pub fn blame_grant(&self, name: &str, message: String) -> PlanError {
        self.source.locate(Flaw::new(self.parts.grants.get(name).unwrap_or(&(0..0)), message))
    }
}

fn read(source: &Source, given: Given<'_>) -> Result<Parts, Flaw> {
    const KEYS: [&str; 13] = [
        "name", "labels", "budget", "caps", "vars", "plugins", "grants", "servers", "defaults",
        "checks", "tools", "steps", "notify",
    ];
    let document = DeTable::parse(&source.text).map_err(|error| not_toml(&error, &source.text))?;
    let root = Table::root(&document);
    root.allow("the plan", &KEYS)?;
    let stem = || source.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let name = root.optional("name", Node::label)?.map_or_else(stem, str::to_owned);
    // Lanes are named after the plan, and a step must not slip out of one that is paused.
    let name = given.amended.map_or(name, |plan| plan.name.clone());
    let vars = Vars::read(&root, given.vars, given.amended.map(|plan| &plan.vars))?;

    let plugin = |node: &Node<'_>| read_plugin(node, &vars, source);
    let plugins = root.section("plugins")?.iter().map(plugin).collect::<Result<Vec<_>, _>>()?;

    let (mut grants, mut grant_spans) = (BTreeMap::<String, Grant>::new(), BTreeMap::new());
    let mut held_grants = BTreeMap::new();
    for node in root.section("grants")? {
        check_name(node.key, &node.key_span)?;
        // `NAME.grant` is a host name, which has no case.
        if let Some(twin) = grants.keys().find(|name| name.eq_ignore_ascii_case(node.key)) {
            return Err(node.flaw(format!("this differs from `{twin}` in case alone; rename one")));
        }
        let grant = Grant::read(&node, &Approval::KEYS, &vars, &source.folder)?;
        held_grants.extend(
            Approval::of_grant(&node.table()?, &grant)?.map(|it| (node.key.to_owned(), it)),
        );
        grants.insert(node.key.to_owned(), grant);
        grant_spans.insert(node.key.to_owned(), node.key_span);
    }

    let mut defaults = Limits::default();
    if let Some(table) = root.optional("defaults", Node::table)? {
        table.allow("[defaults]", &Limits::KEYS)?;
        defaults = defaults.overlay(&table)?;
    }

    let server = |node: &Node<'_>| {
        let is_taken = grants.contains_key(node.key)
            || node.key == STD
            || plugins.iter().any(|it| it.name == node.key)
            || root.section("tools")?.iter().any(|tool| tool.key == node.key);
        match is_taken {
            true => Err(Flaw::new(
                &node.key_span,
                format!("a plugin, a grant or a tool has the name `{}` too; rename one", node.key),
            )),
            false => Server::read(node, &vars, &source.folder, defaults),
        }
    };
    let servers = root.section("servers")?.iter().map(server).collect::<Result<Vec<_>, _>>()?;

    let outline = Outline::read(&root)?;
    let (positions, tools) = (&outline.positions, &outline.tool_names());
    let around = Surroundings {
        plan_name: &name,
        vars: &vars,
        grants: &grants,
        defaults,
        positions,
        tools,
        servers: &servers,
    };
    let Tasks { steps, tools, checks, mut placed } =
        outline.tasks(&root.section("checks")?, &around)?;
    let (notify, of_notify): (_, Vec<_>) =
        Notify::read_all(&root, &held_grants, &around)?.into_iter().unzip();
    placed.extend(of_notify);
    let plugin_names = || {
        plugins
            .iter()
            .map(|plugin| plugin.name.as_str())
            .chain(servers.iter().map(|server| &*server.name))
            .chain([STD])
    };
    for Placed { task, uses, .. } in &placed {
        if !plugin_names().any(|name| name == task.plugin) {
            let help = names::suggest(&task.plugin, plugin_names());
            let message = format!("there is no plugin `{}` under [plugins]; {help}", task.plugin);
            return Err(Flaw::new(uses, message));
        }
    }
    if let Some(cycle) = graph::find_cycle(&steps) {
        let ids: Vec<_> = cycle.iter().chain(&cycle[..1]).map(|&at| &*steps[at].id).collect();
        let message = format!(
            "steps wait for each other: {}; a step without `needs` waits for the one above it",
            text::clip(&ids.join(" needs "), 400)
        );
        return Err(Flaw::new(outline.span(cycle[0]), message));
    }

    grants.extend(
        servers.iter().map(|server| (server.name.clone(), Grant::Mcp(server.grant.clone()))),
    );
    grant_spans.extend(servers.iter().map(|server| (server.name.clone(), server.span.clone())));
    let shown = |path: &Path| path.to_string_lossy().into_owned();
    let mut plan = Plan {
        name,
        file: shown(&source.folder.join(source.path.file_name().unwrap_or_default())),
        budget: root.optional("budget", Budget::read)?.unwrap_or_default().or(Budget::DEFAULT),
        caps: read_caps(&root)?,
        labels: root.optional("labels", |node| read_labels(node, &vars))?.unwrap_or_default(),
        vars: vars.values,
        plugins: BTreeMap::new(),
        plugin_files: plugins.iter().map(|file| (file.name.clone(), shown(&file.path))).collect(),
        grants,
        checks,
        tools,
        steps,
        held_grants,
        notify,
        integer_schemas: BTreeMap::new(),
        is_one_call: false,
    };
    code::add_tools(&mut plan);
    Ok(Parts { plan, placed, grants: grant_spans, servers, plugins, kept_vars: vars.kept })
}

/// A run has its labels from the start, so they can refer only to what is known then.
fn read_labels(node: &Node<'_>, vars: &Vars) -> Result<LabelTemplates, Flaw> {
    LabelTemplates::read(node, |value| {
        Template::read(value, &mut |_, root, path| match root {
            "vars" => Ok(Template::Literal(vars.get(path)?.into())),
            "input" => Ok(reference(Root::Input, path)),
            _ => {
                Err("a plan's label can refer to the input and vars; put this one on a step"
                    .to_owned())
            }
        })
    })
}

/// Text pasted from a page or a word processor has characters that only look right.
fn not_toml(error: &toml::de::Error, text: &str) -> Flaw {
    let span = error.span().unwrap_or(0..0);
    let line_start =
        text[..text.floor_char_boundary(span.start)].rfind('\n').map_or(0, |at| at + 1);
    let is_impostor =
        |c: &char| (c.is_whitespace() && !c.is_ascii()) || "\u{200B}‘’“”".contains(*c);
    let impostor = text[line_start..].chars().take_while(|&c| c != '\n').find(is_impostor);
    let help = impostor.map(|c| {
        format!("; retype the U+{:04X} on this line as a plain space or quote", u32::from(c))
    });
    Flaw::new(&span, format!("this is not TOML: {}{}", error.message(), help.unwrap_or_default()))
}

fn read_plugin(node: &Node<'_>, vars: &Vars, source: &Source) -> Result<PluginFile, Flaw> {
    check_name(node.key, &node.key_span)?;
    if node.key == STD {
        return Err(node.flaw("`std` is built in; give this plugin another name"));
    }
    let (path, sha256) = if node.value.is_table() {
        let table = node.table()?;
        table.allow(&format!("the plugin `{}`", node.key), &["path", "sha256"])?;

        (table.require("path", "\"FILE.wasm\"")?, table.optional("sha256", Node::digest)?)
    } else {
        (node.clone(), None)
    };
    let path = read_path(&path, vars, &source.folder)?;
    Ok(PluginFile { name: node.key.to_owned(), path, sha256, span: node.span.clone() })
}
