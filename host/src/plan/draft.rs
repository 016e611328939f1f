//! A plan that has been read, but has not met its plugins.

use std::collections::BTreeMap;
use std::path::PathBuf;

use toml::de::DeTable;

use super::grant::{Grant, read_path};
use super::limits::{Budget, Limits};
use super::source::{Flaw, PlanError, Source, Span};
use super::step::{self, Places, Surroundings};
use super::table::{Node, Table, check_name};
use super::vars::Vars;
use super::{Plan, STD, graph};
use crate::base::{Digest, names, text};

/// A parsed plan whose plugins are not pinned yet.
pub struct Draft {
    pub(super) source: Source,
    pub(super) plan: Plan,
    pub(super) places: Vec<Places>,
    /// Where each grant stands.
    grants: BTreeMap<String, Span>,
    pub plugins: Vec<PluginFile>,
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
    /// Reads a plan, with `--var` values in place of their defaults.
    pub fn parse(source: Source, vars: &[(String, String)]) -> Result<Self, PlanError> {
        let parts = read(&source, vars).map_err(|flaw| source.locate(flaw))?;
        let Parts { plan, places, grants, plugins } = parts;
        Ok(Self { source, plan, places, grants, plugins })
    }

    /// Whether any step uses the built-in plugin.
    pub fn uses_std(&self) -> bool {
        self.plan.steps.iter().any(|step| step.plugin == STD)
    }

    /// The grants, by name.
    pub fn grants(&self) -> &BTreeMap<String, Grant> {
        &self.plan.grants
    }

    /// An error at the line that names a plugin.
    pub fn blame_plugin(&self, plugin: &PluginFile, message: String) -> PlanError {
        self.source.locate(Flaw::new(&plugin.span, message))
    }

    /// An error at the line that starts a grant.
    pub fn blame_grant(&self, name: &str, message: String) -> PlanError {
        self.source.locate(Flaw::new(self.grants.get(name).unwrap_or(&(0..0)), message))
    }
}

struct Parts {
    plan: Plan,
    places: Vec<Places>,
    grants: BTreeMap<String, Span>,
    plugins: Vec<PluginFile>,
}

fn read(source: &Source, overrides: &[(String, String)]) -> Result<Parts, Flaw> {
    const KEYS: [&str; 7] = ["name", "budget", "vars", "plugins", "grants", "defaults", "steps"];
    let document = DeTable::parse(&source.text).map_err(|error| not_toml(&error, &source.text))?;
    let root = Table::root(&document);
    root.allow("the plan", &KEYS, &["checks", "tools"])?;
    let vars = Vars::read(&root, overrides)?;

    let plugin = |node: &Node<'_>| read_plugin(node, &vars, source);
    let plugins = root.section("plugins")?.iter().map(plugin).collect::<Result<Vec<_>, _>>()?;

    let (mut grants, mut grant_spans) = (BTreeMap::<String, Grant>::new(), BTreeMap::new());
    for node in root.section("grants")? {
        check_name(node.key, &node.key_span)?;
        // `NAME.grant` is a host name, which has no case.
        if let Some(twin) = grants.keys().find(|name| name.eq_ignore_ascii_case(node.key)) {
            return Err(node.flaw(format!("this differs from `{twin}` in case alone; rename one")));
        }
        grants.insert(node.key.to_owned(), Grant::read(&node, &vars, &source.folder)?);
        grant_spans.insert(node.key.to_owned(), node.key_span);
    }

    let mut defaults = Limits::default();
    if let Some(table) = root.optional("defaults", Node::table)? {
        table.allow("[defaults]", &Limits::KEYS, &[])?;
        defaults = defaults.overlay(&table)?;
    }

    let around = Surroundings { vars: &vars, grants: &grants, defaults };
    let steps = root.optional("steps", |node| step::read_all(node, &around))?;
    let Some((steps, places)) = steps.filter(|(steps, _)| !steps.is_empty()) else {
        return Err(Flaw::new(&root.span, "the plan has no steps; start each one with [[steps]]"));
    };
    let plugin_names = || plugins.iter().map(|plugin| plugin.name.as_str()).chain([STD]);
    for (step, places) in steps.iter().zip(&places) {
        if !plugin_names().any(|name| name == step.plugin) {
            let help = names::suggest(&step.plugin, plugin_names());
            let message = format!("there is no plugin `{}` under [plugins]; {help}", step.plugin);
            return Err(Flaw::new(&places.uses, message));
        }
    }
    if let Some(cycle) = graph::find_cycle(&steps) {
        let ids: Vec<_> = cycle.iter().chain(&cycle[..1]).map(|&at| &*steps[at].id).collect();
        let message = format!(
            "steps wait for each other: {}; a step without `needs` waits for the one above it",
            text::clip(&ids.join(" needs "), 400)
        );
        return Err(Flaw::new(&places[cycle[0]].id, message));
    }

    let budget = root.optional("budget", Budget::read)?.unwrap_or_default().or(Budget::DEFAULT);
    let plan =
        Plan { name: read_name(&root, source)?, budget, plugins: BTreeMap::new(), grants, steps };
    Ok(Parts { plan, places, grants: grant_spans, plugins })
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

fn read_name(root: &Table<'_>, source: &Source) -> Result<String, Flaw> {
    let Some(node) = root.get("name") else {
        return Ok(source.path.file_stem().unwrap_or_default().to_string_lossy().into_owned());
    };
    let name = node.string()?;
    if name.contains("${") {
        return Err(node.flaw("a plan's name cannot hold a reference"));
    }
    names::check_label(name).map_err(|why| node.flaw(why))?;
    Ok(name.to_owned())
}

fn read_plugin(node: &Node<'_>, vars: &Vars, source: &Source) -> Result<PluginFile, Flaw> {
    check_name(node.key, &node.key_span)?;
    if node.key == STD {
        return Err(node.flaw("`std` is built in; give this plugin another name"));
    }
    let (path, sha256) = if node.value.is_table() {
        let table = node.table()?;
        table.allow(&format!("the plugin `{}`", node.key), &["path", "sha256"], &[])?;
        let hash = |node: &Node<'_>| {
            node.string()?.parse().map_err(|_| node.flaw("`sha256` takes 64 hex digits"))
        };
        (table.require("path", "\"FILE.wasm\"")?, table.optional("sha256", hash)?)
    } else {
        (node.clone(), None)
    };
    let path = read_path(&path, vars, &source.folder)?;
    Ok(PluginFile { name: node.key.to_owned(), path, sha256, span: node.span.clone() })
}
