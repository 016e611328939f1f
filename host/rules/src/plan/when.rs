//! `when` and `each`: whether a step runs, and for what.

use super::StepPlan;
use crate::base::Json;
use crate::base::json::{Part, Shape};
use crate::syntax::reference::PathError;
use crate::syntax::{Rendered, Scope, Template};

impl StepPlan {
    /// The array of its `each`, if it has one and that is known yet.
    pub fn items(&self, scope: Scope<'_>) -> Result<Option<Json>, String> {
        let Some(each) = &self.each else { return Ok(None) };
        let Rendered { json, holes } =
            each.array.render(scope).map_err(|why| format!("in `each`, {}", why.message))?;
        match &each.array {
            Template::Reference(_) if !holes.is_empty() => Ok(None),
            _ if json.as_str().starts_with('[') => Ok(holes.is_empty().then_some(json)),
            Template::Reference(reference) => {
                Err(format!("`each` takes an array, but `{reference}` is {}", json.part().kind()))
            }
            _ => Err(format!(
                "`each` takes an array, like \"${{input.items}}\", but this is {}",
                json.part().kind()
            )),
        }
    }

    /// Whether its `when` lets it run, if that is known yet. What is missing counts as null.
    pub fn is_wanted(&self, scope: Scope<'_>) -> Result<Option<bool>, String> {
        let value = match &self.when {
            Some(Template::Reference(reference)) => match reference.resolve(scope) {
                Ok(value) => value,
                Err(PathError::Absent(_)) => Some(Part::NULL),
                Err(PathError::Impossible(why)) => return Err(format!("in `when`, {why}")),
            },
            Some(Template::Literal(value)) => Some(value.part()),
            _ => return Ok(Some(true)),
        };
        match value {
            Some(value) if looks_false(value) => Err(format!(
                "`when` is {}, which could mean yes or no; give it true or false",
                value.as_str()
            )),
            _ => Ok(value.map(|value| !matches!(value.as_str(), "false" | "null"))),
        }
    }
}

/// Whether some would take a value for false, although it is neither false nor null.
fn looks_false(value: Part<'_>) -> bool {
    match value.shape() {
        Shape::String(text) => {
            ["", "0", "false"].iter().any(|no| text.trim().eq_ignore_ascii_case(no))
        }
        _ => value.as_integer().is_some_and(|digits| digits == "0"),
    }
}
