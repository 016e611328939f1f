//! Makes the types of the console and of the clients from the OpenAPI document, and fails when the
//! committed ones are stale.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::{Map, Value};
use stepwell_rules::plan::type_of;

use super::routes::document;

const ABOUT: &str =
    "The API's JSON, from its OpenAPI document. Made by `UPDATE=1 tests/run shapes`.";
/// What the clients send and get.
const OF_CLIENTS: [&str; 8] =
    ["Decision", "Resume", "ResumedRun", "Run", "Signal", "Start", "Stop", "Summary"];

type Schemas = Map<String, Value>;

#[tokio::test]
async fn the_committed_shapes_are_those_of_the_api() {
    let document = document().await;
    let all = document["components"]["schemas"].as_object().unwrap();
    let of_clients = with_all_that_they_name(all, &OF_CLIENTS);
    for (file, current) in [
        ("src/server/console/shapes.d.ts", typescript(all)),
        ("../clients/typescript/src/shapes.ts", typescript(&of_clients)),
        ("../clients/python/stepwell/shapes.py", python(&of_clients)),
    ] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
        if std::env::var_os("UPDATE").is_some() {
            fs::write(&path, &current).unwrap();
        }
        assert!(fs::read_to_string(path).unwrap() == current, "{file} is stale. {ABOUT}");
    }
}

fn with_all_that_they_name(all: &Schemas, roots: &[&str]) -> Schemas {
    let (mut names, mut next) = (BTreeSet::new(), roots.to_vec());
    while let Some(name) = next.pop() {
        if names.insert(name) {
            let text = all[name].to_string();
            let is_named =
                |other: &&str| text.contains(&format!("\"#/components/schemas/{other}\""));
            next.extend(all.keys().map(String::as_str).filter(is_named));
        }
    }
    names.into_iter().map(|name| (name.to_owned(), all[name].clone())).collect()
}

fn typescript(schemas: &Schemas) -> String {
    let named = |name: &str| name.to_owned();
    let declare = |(name, schema)| format!("\nexport type {name} = {};\n", type_of(schema, &named));
    format!("// {ABOUT}\n{}", schemas.iter().map(declare).collect::<String>())
}

/// Names are in quotes, since one may be used before it is declared.
fn python(schemas: &Schemas) -> String {
    let declare = |(name, schema): (&String, &Value)| {
        let Some(fields) = schema["properties"].as_object() else {
            return format!("\n{name}: TypeAlias = {}\n", python_type(schema));
        };
        let field = |(key, field): (&String, &Value)| {
            let is_required =
                schema["required"].as_array().is_some_and(|all| all.contains(&key.as_str().into()));
            let quoted = format!("'{}'", python_type(field));
            format!(
                "    {key}: {}\n",
                if is_required { quoted } else { format!("NotRequired[{quoted}]") }
            )
        };
        format!("\nclass {name}(TypedDict):\n{}", fields.iter().map(field).collect::<String>())
    };
    let imports = "from typing import Any, Literal, NotRequired, TypeAlias, TypedDict";
    format!(
        "\"\"\"{ABOUT}\"\"\"\n\n{imports}\n\n{}",
        schemas.iter().map(declare).collect::<String>()
    )
}

/// A word that has a description is a case of its own.
fn words_of(schema: &Value) -> Vec<String> {
    let list = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
    let own = list("enum").chain(schema.get("const")).map(Value::to_string);
    own.chain(list("oneOf").flat_map(words_of)).collect()
}

fn python_type(schema: &Value) -> String {
    if let Some(path) = schema["$ref"].as_str() {
        return path.rsplit('/').next().unwrap().to_owned();
    }
    let list = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
    let words = words_of(schema);
    if !words.is_empty() {
        return format!("Literal[{}]", words.join(", "));
    }
    let of_kind = |kind: &str| match kind {
        "object" => format!("dict[str, {}]", python_type(&schema["additionalProperties"])),
        "array" => format!("list[{}]", python_type(&schema["items"])),
        "boolean" => "bool".to_owned(),
        "integer" => "int".to_owned(),
        "null" => "None".to_owned(),
        "number" => "float".to_owned(),
        _ => "str".to_owned(),
    };
    let kinds = list("type").chain([&schema["type"]]).filter_map(Value::as_str).map(of_kind);
    let cases: Vec<_> = list("anyOf").chain(list("oneOf")).map(python_type).chain(kinds).collect();
    if cases.is_empty() { "Any".to_owned() } else { cases.join(" | ") }
}
