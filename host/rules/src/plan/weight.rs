//! Bounds the work of checking a value against a schema, before any of it is done.

use serde_json::Value;

/// How far a pattern may backtrack in one match.
pub const BACKTRACKS: usize = 10_000;
/// Heavier schemas take too long even to compile.
const HEAVIEST: usize = 30_000;
/// Checking recurses along with the schema.
const DEEPEST: usize = 64;

/// Why a schema has no weight.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unbounded {
    /// It is recursive or huge, or uses a keyword whose cost is hard to know.
    Wild,
    /// It refers to another document.
    Elsewhere,
}

/// About how many steps each byte of a value can cost at most: the schema's size, with every
/// reference written out. This knows few keywords, and so errs on the heavy side.
pub fn of(schema: &Value) -> Result<usize, Unbounded> {
    let mut weight = 0;
    add(schema, schema, 0, &mut weight).map(|()| weight)
}

fn add(root: &Value, node: &Value, depth: usize, weight: &mut usize) -> Result<(), Unbounded> {
    *weight += 1;
    if *weight > HEAVIEST || depth > DEEPEST {
        return Err(Unbounded::Wild);
    }
    for item in node.as_array().into_iter().flatten() {
        add(root, item, depth + 1, weight)?;
    }
    for (key, member) in node.as_object().into_iter().flatten() {
        let next = match (key.as_str(), member.as_str()) {
            ("$ref", Some(reference)) => match reference.strip_prefix('#') {
                Some(pointer) => root
                    .pointer(pointer)
                    .filter(|_| !pointer.contains('%'))
                    .ok_or(Unbounded::Wild)?,
                None if root.get("$id").is_none() => return Err(Unbounded::Elsewhere),
                None => return Err(Unbounded::Wild),
            },
            // These change what a reference means.
            ("$id" | "id", Some(_)) if depth > 0 => return Err(Unbounded::Wild),
            ("$dynamicRef" | "$recursiveRef" | "unevaluatedProperties" | "unevaluatedItems", _) => {
                return Err(Unbounded::Wild);
            }
            ("pattern", Some(_)) | ("patternProperties", _) => {
                *weight += BACKTRACKS / 4 * member.as_object().map_or(1, |patterns| patterns.len());
                member
            }
            _ => member,
        };
        add(root, next, depth + 1, weight)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn references_count_each_time_and_loops_and_bombs_have_no_weight() {
        assert_eq!(
            of(&json!({ "items": { "$ref": "#/$defs/a" }, "$defs": { "a": { "type": "null" } } })),
            Ok(7)
        );
        assert_eq!(of(&json!({ "items": { "$ref": "#" } })), Err(Unbounded::Wild));
        assert_eq!(of(&json!({ "$ref": "https://a.test/s" })), Err(Unbounded::Elsewhere));

        let doubled = |level: usize| json!({ "allOf": vec![json!({ "$ref": format!("#/$defs/{}", level + 1) }); 2] });
        let levels: Vec<_> = (0..16).map(doubled).chain([json!(true)]).collect();
        assert_eq!(of(&json!({ "$defs": levels })), Err(Unbounded::Wild));
    }
}
