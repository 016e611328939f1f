//! What a schema says about the places inside a value, without the value.

use std::collections::HashSet;

use serde_json::Value;

use crate::base::Json;
use crate::base::json::{Part, Shape};

/// Keywords that lead to other schemas for the same place.
const LISTS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// The schemas that may apply at one place. With none, nothing is known of it.
pub struct Subschemas<'a> {
    root: &'a Value,
    all: Vec<&'a Value>,
}

impl<'a> Subschemas<'a> {
    pub fn of(root: &'a Value) -> Self {
        Self::reached_from(root, vec![root])
    }

    /// Each schema is visited once, so neither a loop nor a bomb of references takes long.
    fn reached_from(root: &'a Value, mut next: Vec<&'a Value>) -> Self {
        let (mut all, mut seen) = (Vec::new(), HashSet::new());
        while let Some(schema) = next.pop() {
            if !seen.insert(std::ptr::from_ref(schema)) {
                continue;
            }
            let known = next.len();
            let pointer = schema["$ref"].as_str().and_then(|target| target.strip_prefix('#'));
            next.extend(pointer.and_then(|pointer| root.pointer(pointer)));
            next.extend(LISTS.iter().filter_map(|list| schema[list].as_array()).flatten());
            let says_more = ["type", "format", "properties", "items"]
                .iter()
                .any(|key| schema.get(key).is_some());
            all.extend((says_more || next.len() == known).then_some(schema));
        }
        Self { root, all }
    }

    /// Those for a key of an object here, or for an index of an array.
    pub fn at(&self, key: &str) -> Self {
        let index = key.parse::<usize>().ok();
        let inner = |&schema: &&'a Value| {
            let member =
                || schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]);
            let item = |index| schema["prefixItems"].get(index).unwrap_or(&schema["items"]);
            [
                allows(schema, "object").then(member),
                index.filter(|_| allows(schema, "array")).map(item),
            ]
        };
        Self::reached_from(self.root, self.all.iter().flat_map(inner).flatten().collect())
    }

    pub(crate) fn is_uri(&self) -> bool {
        self.all.iter().any(|schema| schema["format"] == "uri")
    }

    /// What the value is, if it is sure to be neither an object nor an array.
    pub(crate) fn scalar(&self) -> Option<&'static str> {
        let kinds = [
            ("string", "a string"),
            ("boolean", "a boolean"),
            ("integer", "a number"),
            ("number", "a number"),
        ];
        let (_, name) = kinds.into_iter().find(|(kind, _)| self.allows(kind))?;
        (!self.allows("object") && !self.allows("array")).then_some(name)
    }

    /// The keys that the value may have, if the schema rules out all others.
    pub(crate) fn only_keys(&self) -> Option<Vec<&'a str>> {
        let [schema] = self.all[..] else { return None };
        let is_closed =
            schema["additionalProperties"] == false && schema["patternProperties"].is_null();
        let keys = schema["properties"].as_object().into_iter().flatten();
        is_closed.then(|| keys.map(|(key, _)| key.as_str()).collect())
    }

    /// A value with plain digits for each whole number that the schema calls an integer.
    pub(crate) fn with_plain_integers(&self, value: Part<'_>) -> Json {
        let is_named = |kind| self.all.iter().any(|schema| names(schema, kind));
        if self.all.iter().all(|schema| !schema.is_object()) {
            return value.into();
        }
        match value.shape() {
            Shape::Object(members) => {
                let plain: Vec<_> = members
                    .iter()
                    .map(|(key, member)| self.at(key).with_plain_integers(*member))
                    .collect();
                Json::object(
                    members.iter().zip(&plain).map(|((key, _), member)| (key, member.part())),
                )
            }
            Shape::Array(items) => {
                let plain = |(index, item): (usize, _)| {
                    self.at(&index.to_string()).with_plain_integers(item)
                };
                Json::array(
                    items
                        .into_iter()
                        .enumerate()
                        .map(plain)
                        .collect::<Vec<_>>()
                        .iter()
                        .map(Json::part),
                )
            }
            Shape::Other if is_named("integer") && !is_named("number") => value
                .as_integer()
                .and_then(|digits| Json::parse(&digits).ok())
                .unwrap_or_else(|| value.into()),
            Shape::String(_) | Shape::Other => value.into(),
        }
    }

    fn allows(&self, kind: &str) -> bool {
        self.all.iter().any(|schema| allows(schema, kind))
    }
}

fn allows(schema: &Value, kind: &str) -> bool {
    *schema != false && (schema["type"].is_null() || names(schema, kind))
}

fn names(schema: &Value, kind: &str) -> bool {
    schema["type"] == kind
        || schema["type"].as_array().is_some_and(|kinds| kinds.iter().any(|own| own == kind))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn places_are_found_through_references_alternatives_and_loops() {
        let node = json!({ "type": "object", "properties": {
            "id": { "type": "integer" },
            "price": { "type": "number" },
            "link": { "anyOf": [{ "type": "string", "format": "uri" }, { "type": "null" }] },
            "below": { "type": "array", "items": { "$ref": "#" } },
        } });
        let tree = json!({ "$ref": "#/$defs/node", "$defs": { "node": node } });
        let schema = Subschemas::of(&tree);
        let link = schema.at("below").at("3").at("link");
        assert!(link.is_uri() && link.scalar() == Some("a string"));
        assert_eq!((schema.at("below").scalar(), schema.at("other").scalar()), (None, None));

        let value =
            Json::parse(r#"{"below":[{"id":1e2,"price":2.0}],"id":7.5,"other":1.0}"#).unwrap();
        assert_eq!(
            schema.with_plain_integers(value.part()).as_str(),
            r#"{"below":[{"id":100,"price":2.0}],"id":7.5,"other":1.0}"#
        );
    }
}
