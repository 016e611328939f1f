//! `[[steps]]`.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::grant::Grant;
use super::limits::Limits;
use super::reference::{Reference, Root};
use super::source::{Flaw, Span};
use super::table::{Node, Table, check_name};
use super::template::{Template, point_to};
use super::vars::Vars;
use crate::base::names;

/// One call of a plugin, as the plan describes it.
#[derive(Debug, Serialize, Deserialize)]
pub struct StepPlan {
    pub id: String,
    /// The plugin, by its name in the plan.
    pub plugin: String,
    /// The step, by the name that the plugin exports it under.
    pub export: String,
    pub with: Template,
    pub when: Option<Template>,
    /// The positions of the steps that must end first, references included. Sorted and unique.
    pub needs: Vec<usize>,
    pub grants: Vec<String>,
    pub limits: Limits,
}

/// Where the parts of a step stand, for the checks that come after parsing.
pub struct Places {
    pub id: Span,
    pub uses: Span,
    with: Span,
    /// The members of `with`, by JSON pointer.
    members: Vec<(String, Span)>,
    pub references: Vec<(Reference, Span)>,
}

impl Places {
    /// Where the part of `with` at a JSON pointer stands.
    pub fn in_input(&self, pointer: &str) -> &Span {
        let member = self.members.iter().find(|(member, _)| is_within(pointer, member));
        member.map_or(&self.with, |(_, span)| span)
    }
}

/// Whether one JSON pointer is at or below another.
pub fn is_within(pointer: &str, parent: &str) -> bool {
    pointer.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The rest of the plan, as a step sees it.
pub struct Surroundings<'a> {
    pub vars: &'a Vars,
    pub grants: &'a BTreeMap<String, Grant>,
    pub defaults: Limits,
}

/// Reads every step.
pub fn read_all(
    steps: &Node<'_>,
    around: &Surroundings<'_>,
) -> Result<(Vec<StepPlan>, Vec<Places>), Flaw> {
    const KEYS: [&str; 6] = ["id", "uses", "with", "when", "needs", "grants"];
    const PLANNED: [&str; 5] = ["lane", "requires", "approve", "undo", "tools"];
    if steps.value.is_table() {
        return Err(steps.flaw("steps are a list; start each one with [[steps]]"));
    }
    let tables = steps.list(Node::table)?;
    let known = [&KEYS[..], &Limits::KEYS].concat();
    let mut ids = Vec::new();
    let mut positions = HashMap::new();
    for table in &tables {
        table.allow("a step", &known, &PLANNED)?;
        let node = table.require("id", "\"NAME\"")?;
        let id = node.string()?;
        check_name(id, &node.span)?;
        if positions.insert(id, ids.len()).is_some() {
            return Err(node.flaw(format!("an earlier step has the id `{id}`; give each its own")));
        }
        ids.push(node);
    }
    let reader = Reader { around, ids: &ids, positions: &positions };
    tables.iter().enumerate().map(|(position, table)| reader.step(position, table)).collect()
}

struct Reader<'a> {
    around: &'a Surroundings<'a>,
    ids: &'a [Node<'a>],
    positions: &'a HashMap<&'a str, usize>,
}

impl Reader<'_> {
    fn step(&self, position: usize, table: &Table<'_>) -> Result<(StepPlan, Places), Flaw> {
        let id = &self.ids[position];
        let uses = table.require("uses", "\"PLUGIN.STEP\"")?;
        let (plugin, export) = (uses.string()?.split_once('.'))
            .ok_or_else(|| uses.flaw("write `uses` as \"PLUGIN.STEP\", like \"std.echo\""))?;

        let mut references = Vec::new();
        let mut bind = |node: &Node<'_>, root: &str, path: &[&str]| {
            let template = self.bind(root, path)?;
            if let Template::Reference(reference) = &template {
                references.push((reference.clone(), node.span.clone()));
            }
            Ok(template)
        };
        let with = table.optional("with", |node| Template::read(node, &mut bind))?;
        let with = with.unwrap_or(Template::Object(Vec::new()));
        let when = table.optional("when", |node| {
            let is_reference = |text: &str| text.starts_with("${") && text.ends_with('}');
            match Template::read(node, &mut bind)? {
                when @ (Template::Reference(_) | Template::Literal(_))
                    if node.value.is_bool() || node.value.as_str().is_some_and(is_reference) =>
                {
                    Ok(when)
                }
                _ => Err(node.flaw("`when` takes one reference, like \"${input.notify}\"")),
            }
        })?;

        let need = |node: &Node<'_>| self.position(node.string()?).map_err(|why| node.flaw(why));
        let listed = table.optional("needs", |node| node.list(need))?;
        let mut needs = listed.unwrap_or_else(|| position.checked_sub(1).into_iter().collect());
        let used = when.iter().chain([&with]).flat_map(Template::steps_used);
        needs.extend(used.filter_map(|id| self.positions.get(id)));
        needs.sort_unstable();
        needs.dedup();

        let grants = table.optional("grants", |node| node.list(|name| self.grant(name)))?;
        let step = StepPlan {
            id: id.string()?.to_owned(),
            plugin: plugin.to_owned(),
            export: export.to_owned(),
            with,
            when,
            needs,
            grants: grants.unwrap_or_default(),
            limits: self.around.defaults.overlay(table)?,
        };
        let with = table.get("with");
        let members = with.iter().flat_map(Node::table).flat_map(|table| table.entries());
        let member = |node: Node<'_>| {
            let mut pointer = String::new();
            point_to(&mut pointer, node.key);
            (pointer, node.key_span)
        };
        let places = Places {
            id: id.span.clone(),
            members: members.map(member).collect(),
            with: with.map_or(uses.span.clone(), |with| with.span),
            uses: uses.span,
            references,
        };
        Ok((step, places))
    }

    fn bind(&self, root: &str, path: &[&str]) -> Result<Template, String> {
        let (root, path) = match (root, path) {
            ("vars", path) => return Ok(Template::Literal(self.around.vars.get(path)?.into())),
            ("input", path) => (Root::Input, path),
            ("run", ["id"]) => (Root::RunId, &[][..]),
            ("run", _) => return Err("a run has only ${run.id}".to_owned()),
            ("steps", [id, path @ ..]) => {
                self.position(id)?;
                (Root::Step((*id).to_owned()), path)
            }
            ("steps", []) => return Err("name a step, as in ${steps.ID}".to_owned()),
            ("secret", _) => {
                return Err("a step never sees a secret; put it in a grant's `headers`".to_owned());
            }
            _ => {
                let help = names::suggest(root, ["input", "steps", "vars", "run"]);
                return Err(format!("a reference cannot start with `{root}`; {help}"));
            }
        };
        let path = path.iter().map(|&key| key.to_owned()).collect();
        Ok(Template::Reference(Reference { root, path }))
    }

    fn position(&self, id: &str) -> Result<usize, String> {
        self.positions.get(id).copied().ok_or_else(|| {
            let help = names::suggest(id, self.ids.iter().flat_map(Node::string));
            format!("there is no step `{id}`; {help}")
        })
    }

    fn grant(&self, node: &Node<'_>) -> Result<String, Flaw> {
        let (name, grants) = (node.string()?, self.around.grants);
        if grants.contains_key(name) {
            return Ok(name.to_owned());
        }
        let help = names::suggest(name, grants.keys().map(String::as_str));
        Err(node.flaw(format!("there is no grant `{name}` under [grants]; {help}")))
    }
}
