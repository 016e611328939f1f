//! `[servers]`: MCP servers, whose tools become tools of the plan once they have been listed.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::tool::LONGEST_NAME;
use super::tool_list::pin_of;
use super::{Approval, Catalogue, Limits, Plan, StepPlan, Task, Tool, ToolList};
use crate::base::json::Part;
use crate::base::names::{self, Glob};
use crate::base::{Digest, Json, text};
use crate::effect::mcp::McpGrant;
use crate::syntax::Template;
use crate::syntax::source::{Flaw, Span};
use crate::syntax::table::{Node, check_name};
use crate::syntax::vars::Vars;

/// An entry of `[servers]`.
pub struct Server {
    pub name: String,
    pub grant: McpGrant,
    only: Option<Vec<Glob>>,
    approve: Approve,
    approval: Approval,
    sha256: Option<(Digest, Span)>,
    /// Those of `only`, `reads` and `approve`.
    globs: Vec<(Glob, Span)>,
    limits: Limits,
    pub(super) span: Span,
}

/// Which of a server's tools wait for approval.
enum Approve {
    Writes,
    Named(Vec<Glob>),
}

impl Server {
    pub(super) fn read(
        node: &Node<'_>,
        vars: &Vars,
        folder: &Path,
        defaults: Limits,
    ) -> Result<Self, Flaw> {
        check_name(node.key, &node.key_span)?;
        let grant = McpGrant::read(
            node,
            &[&["only", "sha256"][..], &Approval::KEYS].concat(),
            vars,
            folder,
        )?;
        let (table, mut globs) = (node.table()?, Vec::new());
        let mut read_globs = |node: &Node<'_>| {
            node.list(|node| {
                let glob = Glob::new(node.string()?);
                globs.push((glob.clone(), node.span.clone()));
                Ok(glob)
            })
        };
        let only = table.optional("only", &mut read_globs)?;
        table.optional("reads", &mut read_globs)?;
        let approve = table.optional("approve", |node| match node.value.as_bool() {
            Some(true) => Ok(Approve::Writes),
            Some(false) => Ok(Approve::Named(Vec::new())),
            None => read_globs(node).map(Approve::Named),
        })?;
        let approve = approve.unwrap_or(Approve::Named(Vec::new()));
        let holds_any = !matches!(&approve, Approve::Named(globs) if globs.is_empty());
        // A round must outlast its one call, or a longer `timeout` would count for nothing.
        let timeout = defaults.timeout.max(grant.start_timeout + grant.delivery().timeout);
        Ok(Self {
            name: node.key.to_owned(),
            only,
            approve,
            approval: Approval::read(&table, holds_any)?,
            sha256: table.optional("sha256", |node| Ok((node.digest()?, node.span.clone())))?,
            globs,
            limits: Limits { timeout, ..defaults },
            span: node.key_span.clone(),
            grant,
        })
    }

    pub(super) fn needs_approval(&self, tool: &str) -> bool {
        match &self.approve {
            Approve::Writes => !self.grant.only_reads(tool),
            Approve::Named(globs) => globs.iter().any(|glob| glob.matches(tool)),
        }
    }

    pub(super) fn approval_of(&self, tool: &str) -> Approval {
        if self.needs_approval(tool) { self.approval.clone() } else { Approval::default() }
    }

    /// Those of its tasks, unless they say otherwise.
    pub(super) fn limits(&self) -> Limits {
        self.limits
    }

    /// The tools that the plan takes of those `listed`. What it may not have meant goes to `warn`.
    pub(super) fn select(
        &self,
        listed: Vec<Json>,
        mut warn: impl FnMut(Flaw),
    ) -> Result<ToolList, Flaw> {
        let (server, mut tools) = (&self.name, BTreeMap::new());
        for tool in listed {
            let name = tool.part().member("name").and_then(Part::string).unwrap_or_default();
            if names::check_label(&name).is_err() || tools.contains_key(&name) {
                let name = text::clip(&name, 100);
                let why = format!(
                    "the tool `{name}` of `{server}` is left out, because its name is unusable or taken"
                );
                warn(Flaw::new(&self.span, why));
            } else {
                tools.insert(name, tool);
            }
        }
        for (glob, span) in
            self.globs.iter().filter(|(glob, _)| !tools.keys().any(|name| glob.matches(name)))
        {
            let help = names::suggest(&glob.0, tools.keys().map(String::as_str));
            let flaw =
                Flaw::new(span, format!("the server `{server}` has no tool `{}`; {help}", glob.0));
            if glob.is_one_name() {
                return Err(flaw);
            }
            warn(flaw);
        }
        tools.retain(|name, _| {
            self.only.as_ref().is_none_or(|only| only.iter().any(|glob| glob.matches(name)))
        });
        Ok(ToolList(tools))
    }

    pub(super) fn check_pin(&self, catalogue: &Catalogue) -> Result<(), Flaw> {
        let Some((pinned, span)) = &self.sha256 else { return Ok(()) };
        let (server, pin) = (&self.name, pin_of(catalogue));
        let message = format!(
            "the tools of `{server}` are not those that the plan pins; look them over, and then set sha256 = \"{pin}\""
        );
        if pin == *pinned { Ok(()) } else { Err(Flaw::new(span, message)) }
    }

    /// Gives the plan a tool `SERVER.NAME` for each of its own.
    pub(super) fn add_tools(&self, plan: &mut Plan, catalogue: &Catalogue) {
        let mut taken: HashSet<_> =
            plan.tools.values().map(|tool| tool.offered_name().to_owned()).collect();
        // Names that models accept as they are go first, so that they keep them.
        let mut names: Vec<_> = catalogue.exports.keys().collect();
        names.sort_by_key(|name| !name.chars().all(is_for_models));
        for name in names {
            let task = Task {
                plugin: self.name.clone(),
                export: name.clone(),
                with: Template::Object(Vec::new()),
                output: None,
                grants: vec![self.name.clone()],
                tools: Vec::new(),
                limits: self.limits,
                pinned: None,
            };
            let id = task.uses();
            let step = StepPlan {
                approve: self.needs_approval(name),
                approval: self.approval_of(name),
                ..StepPlan::new(id.clone(), format!("{}/{id}", plan.name), Arc::new(task))
            };
            let alias = name_for_models(&id, &taken);
            taken.insert(alias.clone());
            plan.tools.insert(id, Tool { alias: Some(alias), ..Tool::new(step) });
        }
    }
}

fn is_for_models(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

/// `SERVER_NAME`. It ends in a hash if it would be too long or is `taken`.
fn name_for_models(id: &str, taken: &HashSet<String>) -> String {
    let mut name = id.replace(|c| !is_for_models(c), "_");
    if name.len() > LONGEST_NAME || taken.contains(&name) {
        let hash = Digest::of(id).short();
        name.truncate(LONGEST_NAME - 1 - hash.len());
        name = format!("{name}_{hash}");
    }
    name
}

/// The tools that an entry of a task's `tools` stands for, such as `crm.*`.
pub(super) fn lent<'a>(
    tools: &'a [String],
    entry: &str,
) -> impl Iterator<Item = &'a String> + use<'a> {
    let glob = Glob::new(entry);
    tools.iter().filter(move |name| glob.matches(name))
}
