//! The step's tools, as a model can take them: each with an object for its input.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use stepwell_sdk::tools::{self, Call, Tool};

use super::dialect::{Asked, Object};

/// The APIs refuse these at the top of a schema. The host still holds each call to them.
const REFUSED_KEYWORDS: [&str; 6] = ["$schema", "allOf", "anyOf", "enum", "not", "oneOf"];

pub struct Toolbox {
    pub offers: Vec<Offer>,
}

pub struct Offer {
    pub name: String,
    pub summary: String,
    pub schema: Value,
    /// Whether the tool's input is no object, and so goes under the key `input`.
    is_wrapped: bool,
}

#[derive(Deserialize)]
struct Wrapper {
    input: Box<RawValue>,
}

impl Toolbox {
    pub fn of_step() -> Self {
        Self { offers: tools::list().into_iter().map(Offer::of).collect() }
    }

    /// Whatever is wrong with a call is for the host to tell the model.
    pub fn call(&self, Asked { tool, arguments, .. }: &Asked) -> Call {
        let is_wrapped = self.offers.iter().any(|offer| offer.name == *tool && offer.is_wrapped);
        match serde_json::from_str(arguments) {
            Ok(Wrapper { input }) if is_wrapped => Call::from_json(tool, input.get()),
            _ => Call::from_json(tool, arguments),
        }
    }
}

impl Offer {
    fn of(Tool { name, summary, input_schema, .. }: Tool) -> Self {
        let mut schema: Object =
            input_schema.and_then(|schema| serde_json::from_str(&schema).ok()).unwrap_or_default();
        let is_wrapped = match schema.get("type") {
            Some(kind) => kind != "object",
            None => ["$ref", "anyOf", "const", "enum", "oneOf"]
                .iter()
                .any(|key| schema.contains_key(*key)),
        };
        if is_wrapped {
            // References start from the top.
            let mut top: Object = ["$defs", "definitions"]
                .iter()
                .filter_map(|key| schema.remove_entry(*key))
                .collect();
            schema.remove("$schema");
            top.insert("properties".to_owned(), json!({ "input": schema }));
            top.insert("required".to_owned(), json!(["input"]));
            schema = top;
        }
        schema.retain(|keyword, _| !REFUSED_KEYWORDS.contains(&keyword.as_str()));
        schema.insert("type".to_owned(), "object".into());
        schema.entry("properties").or_insert(json!({}));
        Self { name, summary, schema: schema.into(), is_wrapped }
    }
}
