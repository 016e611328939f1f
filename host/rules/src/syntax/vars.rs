//! `[vars]` and `--var`. Vars are fixed when a run is created, so parsing fills them in.

use std::collections::BTreeMap;

use serde_json::Value;

use super::reference::{Scope, descend};
use super::source::Flaw;
use super::table::{Node, Table, check_name};
use super::template::Template;
use crate::base::json::Part;
use crate::base::{Json, names};

/// The value of each var.
pub struct Vars {
    pub values: BTreeMap<String, Json>,
    /// Those that keep their value from an amended plan, although the default is another.
    pub kept: Vec<String>,
}

impl Vars {
    /// `given` are `--var` values, and `earlier` those of a plan that this one replaces in a run.
    pub fn read(
        plan: &Table<'_>,
        given: &[(String, String)],
        earlier: Option<&BTreeMap<String, Json>>,
    ) -> Result<Self, Flaw> {
        let declared = plan.section("vars")?;
        let (mut values, mut kept) = (BTreeMap::new(), Vec::new());
        for node in &declared {
            check_name(node.key, &node.key_span)?;
            let default = default_of(node)?;
            let fixed = earlier.and_then(|vars| vars.get(node.key));
            if fixed.is_some_and(|fixed| *fixed != default) {
                kept.push(node.key.to_owned());
            }
            values.insert(node.key.to_owned(), fixed.cloned().unwrap_or(default));
        }
        for (name, text) in given {
            let Some(node) = declared.iter().find(|node| node.key == name) else {
                let help = names::suggest(name, declared.iter().map(|node| node.key));
                let span = plan.get("vars").map_or(0..0, |vars| vars.key_span);
                return Err(Flaw::new(&span, format!("--var {name} is not under [vars]; {help}")));
            };
            values.insert(name.clone(), override_of(node, &default_of(node)?, text)?);
            kept.retain(|kept| kept != name);
        }
        Ok(Self { values, kept })
    }

    /// Reads a value that may refer to vars, and to nothing else.
    pub fn constant(&self, node: &Node<'_>) -> Result<Json, Flaw> {
        let template = Template::read(node, &mut |_, root, path| match root {
            "vars" => Ok(Template::Literal(self.get(path)?.into())),
            _ => Err(format!("`{}` can refer to vars only", node.key)),
        })?;
        template.render(Scope::EMPTY).map(|value| value.json).map_err(|why| node.flaw(why.message))
    }

    /// The value of `${vars.PATH}`.
    pub fn get(&self, path: &[&str]) -> Result<Part<'_>, String> {
        let (name, rest) = path.split_first().ok_or("name a var, as in ${vars.NAME}")?;
        let var = self.values.get(*name).ok_or_else(|| {
            let help = names::suggest(name, self.values.keys().map(String::as_str));
            format!("there is no var `{name}` under [vars]; {help}")
        })?;
        descend(var, rest).map_err(|why| why.to_string())
    }
}

fn default_of(node: &Node<'_>) -> Result<Json, Flaw> {
    let template = Template::read(node, &mut |_, _, _| {
        Err("a var is a value, and cannot hold a reference; write `$${` for a literal `${`".into())
    })?;
    template
        .render(Scope::EMPTY)
        .map(|rendered| rendered.json)
        .map_err(|why| node.flaw(why.message))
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
