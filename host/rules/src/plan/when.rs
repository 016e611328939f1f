//! `when`: which values run a step, and which skip it.

use super::StepPlan;
use crate::base::json::{Part, Shape};
use crate::syntax::reference::PathError;
use crate::syntax::{Scope, Template};

impl StepPlan {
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
