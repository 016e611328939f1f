//! Makes the console's types from the OpenAPI document, and fails when the committed ones are
//! stale.

use std::fs;

use serde_json::Value;

use super::routes::document;

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/server/console/shapes.d.ts");
const HEADER: &str =
    "// The API's JSON, for the type checker. Made by `UPDATE=1 tests/run console_types`.\n";

fn typescript(schema: &Value) -> String {
    let list = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
    if let Some(path) = schema["$ref"].as_str() {
        return path.rsplit('/').next().unwrap().to_owned();
    }
    let mut values: Vec<_> =
        list("enum").chain(schema.get("const")).map(Value::to_string).collect();
    values.extend(list("anyOf").chain(list("oneOf")).map(typescript));
    let types = list("type").chain([&schema["type"]]).filter_map(Value::as_str);
    let types: Vec<_> = types.map(|name| of_type(name, schema)).collect();
    match (values.join(" | "), types.join(" | ")) {
        (values, types) if values.is_empty() && types.is_empty() => "unknown".to_owned(),
        (values, types) if values.is_empty() => types,
        (values, fields) if schema["type"] == "object" => format!("{fields} & ({values})"),
        (values, _) => values,
    }
}

fn of_type(name: &str, schema: &Value) -> String {
    match (name, schema["properties"].as_object()) {
        ("object", Some(fields)) => {
            let is_required = |name: &str| {
                schema["required"].as_array().is_some_and(|all| all.contains(&name.into()))
            };
            let field = |(name, field): (&String, _)| {
                format!(
                    "  {name}{}: {};\n",
                    if is_required(name) { "" } else { "?" },
                    typescript(field)
                )
            };
            format!("{{\n{}}}", fields.iter().map(field).collect::<String>())
        }
        ("object", None) => {
            format!("Record<string, {}>", typescript(&schema["additionalProperties"]))
        }
        ("array", _) => format!("Array<{}>", typescript(&schema["items"])),
        ("integer", _) => "number".to_owned(),
        _ => name.to_owned(),
    }
}

#[tokio::test]
async fn the_committed_types_are_those_of_the_api() {
    let document = document().await;
    let schemas = document["components"]["schemas"].as_object().unwrap();
    let declare = |(name, schema)| format!("\nexport type {name} = {};\n", typescript(schema));
    let current = HEADER.to_owned() + &schemas.iter().map(declare).collect::<String>();
    if std::env::var_os("UPDATE").is_some() {
        fs::write(FILE, &current).unwrap();
    }
    assert!(fs::read_to_string(FILE).unwrap() == current, "stale: {HEADER}");
}
