//! `output-schema`. The model is told the schema, the API enforces it where it can, and the host
//! checks every answer.

use serde_json::{Value, json};
use stepwell_sdk::{Failure, Result, json};

#[allow(missing_docs, unsafe_code, clippy::undocumented_unsafe_blocks)]
mod host {
    wit_bindgen::generate!({
        inline: "
            package stepwell:std@0.1.0;
            interface schemas {
                misfit: func(schema: string, value: string) -> result<option<string>, string>;
            }
            world checking { import schemas; }",
    });
}

/// The keywords that every API can enforce.
const ENFORCED: [&str; 9] = [
    "additionalProperties",
    "anyOf",
    "const",
    "description",
    "enum",
    "items",
    "properties",
    "required",
    "title",
];

pub fn instruction(schema: &Value) -> String {
    format!(
        "Your final answer must be JSON that fits this JSON Schema, with nothing before or after it:\n{schema}"
    )
}

/// Fails if no answer could be checked against it.
pub fn vet(schema: &Value) -> Result<()> {
    misfit(schema, "null").map(drop)
}

/// The JSON of an answer, or else what to tell the model.
pub fn read(schema: &Value, answer: &str) -> Result<Result<Value, String>> {
    let fenced = answer.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let text = fenced.map_or(answer, |block| block.trim_start_matches(char::is_alphabetic));
    let read = match json::from_str::<Value>(text) {
        Ok(value) => misfit(schema, &value.to_string())?
            .map_or(Ok(value), |how| Err(format!("does not fit the schema: {how}"))),
        Err(why) => Err(format!("is not JSON: {why}")),
    };
    Ok(read.map_err(|why| format!("That answer {why}. Answer again, with only the JSON.")))
}

fn misfit(schema: &Value, value: &str) -> Result<Option<String>> {
    let checked = host::stepwell::std::schemas::misfit(&schema.to_string(), value);
    checked.map_err(|why| Failure::new(format!("`output-schema` is not a valid schema: {why}")))
}

/// OpenAI takes only an object's schema, and refuses to be strict about most.
pub fn openai_format(schema: &Value) -> Option<Value> {
    let is_plain_object = schema["type"] == "object"
        && ["allOf", "anyOf", "enum", "not", "oneOf"].iter().all(|key| schema[key].is_null());
    is_plain_object
        .then(|| json!({ "name": "answer", "schema": schema, "strict": is_strict(schema, true) }))
}

/// Whether it is plain enough for an API to enforce, which may also demand that `all_are_required`.
pub fn is_strict(schema: &Value, all_are_required: bool) -> bool {
    let Some(keywords) = schema.as_object() else { return false };
    let properties = schema["properties"].as_object().into_iter().flatten();
    let is_required = |key: &String| {
        schema["required"].as_array().is_some_and(|all| all.contains(&key.as_str().into()))
    };
    let is_complete = match schema["type"].as_str() {
        Some("object") => {
            schema["additionalProperties"] == false
                && (!all_are_required || properties.clone().all(|(key, _)| is_required(key)))
        }
        Some("array") => schema["items"].is_object(),
        Some(_) => true,
        None => schema["anyOf"].is_array(),
    };
    let cases = schema["anyOf"].as_array().into_iter().flatten();
    let mut parts =
        properties.map(|(_, property)| property).chain(schema.get("items")).chain(cases);
    is_complete
        && keywords.keys().all(|keyword| keyword == "type" || ENFORCED.contains(&keyword.as_str()))
        && parts.all(|part| is_strict(part, all_are_required))
}
