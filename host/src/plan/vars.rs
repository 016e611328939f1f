//! `[vars]` and `--var`. Vars are fixed when a run is created, so they never outlive parsing.

use std::collections::BTreeMap;

use serde_json::Value;

use super::reference::{Scope, descend};
use super::source::Flaw;
use super::table::{Node, Table, check_name};
use super::template::Template;
use crate::base::json::Part;
use crate::base::{Json, names};

/// The value of each var.
pub struct Vars(BTreeMap<String, Json>);

impl Vars {
    pub fn read(plan: &Table<'_>, overrides: &[(String, String)]) -> Result<Self, Flaw> {
        let declared = plan.section("vars")?;
        let mut vars = BTreeMap::new();
        for node in &declared {
            check_name(node.key, &node.key_span)?;
            vars.insert(node.key.to_owned(), default_of(node)?);
        }
        for (name, text) in overrides {
            let Some(node) = declared.iter().find(|node| node.key == name) else {
                let help = names::suggest(name, declared.iter().map(|node| node.key));
                let span = plan.get("vars").map_or(0..0, |vars| vars.key_span);
                return Err(Flaw::new(&span, format!("--var {name} is not under [vars]; {help}")));
            };
            vars.insert(name.clone(), override_of(node, &default_of(node)?, text)?);
        }
        Ok(Self(vars))
    }

    /// The value of `${vars.PATH}`.
    pub fn get(&self, path: &[&str]) -> Result<Part<'_>, String> {
        let (name, rest) = path.split_first().ok_or("name a var, as in ${vars.NAME}")?;
        let var = self.0.get(*name).ok_or_else(|| {
            let help = names::suggest(name, self.0.keys().map(String::as_str));
            format!("there is no var `{name}` under [vars]; {help}")
        })?;
        descend(var, rest)
    }
}

fn default_of(node: &Node<'_>) -> Result<Json, Flaw> {
    let template = Template::read(node, &mut |_, _, _| {
        Err("a var is a value, and cannot hold a reference; write `$${` for a literal `${`".into())
    })?;
    let nothing = Scope { input: None, run_id: None, output: &|_| None };
    template.render(nothing).map(|rendered| rendered.json).map_err(|why| node.flaw(why.message))
}

/// A var keeps the type of its default, so that `--var notify=false` is not a true string.
fn override_of(node: &Node<'_>, default: &Json, text: &str) -> Result<Json, Flaw> {
    let kind = |json: &Json| match json.as_str().as_bytes().first() {
        Some(b'"') => "a string",
        Some(b't' | b'f') => "true or false",
        Some(b'[') => "a JSON array",
        Some(b'{') => "a JSON object",
        Some(b'n') => "null",
        _ => "a number",
    };
    if default.as_str().starts_with('"') {
        return Ok(Value::from(text).into());
    }
    Json::parse(text).ok().filter(|json| kind(json) == kind(default)).ok_or_else(|| {
        node.flaw(format!("--var {}={text} must be {}, like its default", node.key, kind(default)))
    })
}
