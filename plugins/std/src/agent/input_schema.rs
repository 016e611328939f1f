//! A tool's input schema as model APIs accept it. A call is still checked against the original.
//!
//! The MCP gateway has a link to this file.

use serde_json::{Map, Value, json};

/// Holds an input that is no object.
pub const WRAPPER_KEY: &str = "input";

/// Model APIs refuse a tool whose schema has one of these at its top.
pub const NOT_AT_TOP: [&str; 10] =
    ["$ref", "allOf", "anyOf", "const", "else", "enum", "if", "not", "oneOf", "then"];

/// A schema that model APIs accept, and whether the input goes under [`WRAPPER_KEY`] in it.
pub fn for_models(schema: Value) -> (Value, bool) {
    let mut schema = if let Value::Object(schema) = schema { schema } else { Map::new() };
    let is_wrapped = match schema.get("type") {
        Some(kind) => kind != "object",
        None => {
            ["$ref", "anyOf", "const", "enum", "oneOf"].iter().any(|key| schema.contains_key(*key))
        }
    };
    if is_wrapped {
        // References start from the top.
        let mut top: Map<_, _> = ["$schema", "$defs", "definitions"]
            .iter()
            .filter_map(|key| schema.remove_entry(*key))
            .collect();
        top.insert("properties".to_owned(), json!({ WRAPPER_KEY: schema }));
        top.insert("required".to_owned(), json!([WRAPPER_KEY]));
        schema = top;
    }
    let mut schema = flattened(&schema.into());
    make_explicit(&mut schema);
    (schema, is_wrapped)
}

/// An object's schema that lists the properties of its branches in place of those.
fn flattened(schema: &Value) -> Value {
    let mut flat = schema.as_object().cloned().unwrap_or_default();
    let branches = |keyword: &str| {
        schema[keyword].as_array().into_iter().flatten().map(|branch| resolved(branch, schema))
    };
    let all: Vec<_> =
        [schema, resolved(schema, schema)].into_iter().chain(branches("allOf")).collect();
    let mut cases = Map::new();
    for (key, property) in all
        .iter()
        .copied()
        .chain(branches("anyOf"))
        .chain(branches("oneOf"))
        .filter_map(|it| it["properties"].as_object())
        .flatten()
    {
        let is_settled = all.iter().any(|part| part["properties"].get(key).is_some());
        if let Some(known) = cases.entry(key).or_insert(json!([])).as_array_mut()
            && (known.is_empty() || !(is_settled || known.contains(property)))
        {
            known.push(property.clone());
        }
    }
    let one = |(key, mut cases): (String, Value)| {
        (key, if cases[1].is_null() { cases[0].take() } else { json!({ "anyOf": cases }) })
    };
    let mut required = Vec::new();
    for key in all.iter().filter_map(|part| part["required"].as_array()).flatten() {
        required.extend((!required.contains(key)).then(|| key.clone()));
    }
    flat.retain(|keyword, _| !NOT_AT_TOP.contains(&keyword.as_str()));
    flat.insert("type".to_owned(), "object".into());
    flat.insert("properties".to_owned(), cases.into_iter().map(one).collect());
    flat.extend((!required.is_empty()).then(|| ("required".to_owned(), required.into())));
    flat.into()
}

/// What a part's `$ref` points to, or else the part.
fn resolved<'a>(part: &'a Value, root: &'a Value) -> &'a Value {
    part["$ref"].as_str().and_then(|path| root.pointer(path.strip_prefix('#')?)).unwrap_or(part)
}

/// Clients refuse a property that is a plain boolean, and model APIs an array without `items`.
fn make_explicit(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return };
    let kinds = keywords
        .get("type")
        .map(|kind| kind.as_array().cloned().unwrap_or_else(|| vec![kind.clone()]));
    if kinds.is_some_and(|kinds| kinds.contains(&"array".into())) {
        keywords.entry("items").or_insert(true.into());
    }
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(members)) => {
                members.retain(|_, member| keyword != "properties" || *member != false);
                members.values_mut().for_each(make_explicit_part);
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(parts)) => {
                parts.iter_mut().for_each(make_explicit_part)
            }
            ("items", part) => make_explicit_part(part),
            ("additionalProperties", part) => make_explicit(part),
            _ => {}
        }
    }
}

fn make_explicit_part(part: &mut Value) {
    if *part == true { *part = json!({}) } else { make_explicit(part) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_branches_at_the_top_become_plain_properties() {
        let by = |kind: &str, key: &str| json!({ "properties": { "by": { "const": kind }, key: true }, "required": [key] });
        let schema = json!({
            "type": "object",
            "$defs": { "page": { "properties": { "tags": { "type": ["array", "null"] }, "never": false }, "required": ["tags"] } },
            "allOf": [{ "$ref": "#/$defs/page" }],
            "oneOf": [by("id", "id"), by("name", "name")],
            "not": { "required": ["id", "name"] },
        });
        let (flat, is_wrapped) = for_models(schema);
        let by = json!({ "anyOf": [{ "const": "id" }, { "const": "name" }] });
        let tags = json!({ "type": ["array", "null"], "items": {} });
        assert_eq!(flat["properties"], json!({ "by": by, "id": {}, "name": {}, "tags": tags }));
        assert_eq!((&flat["required"], is_wrapped), (&json!(["tags"]), false));
        assert!(NOT_AT_TOP.iter().all(|keyword| flat.get(keyword).is_none()), "{flat}");
    }
}
