//! The TypeScript type of a JSON Schema.

use serde_json::Value;

/// `defined` gives the type that the last part of a `$ref` stands for.
pub fn type_of(schema: &Value, defined: &dyn Fn(&str) -> String) -> String {
    let list = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
    if let Some(path) = schema["$ref"].as_str() {
        return defined(path.rsplit('/').next().unwrap_or(path));
    }
    let mut values: Vec<_> =
        list("enum").chain(schema.get("const")).map(Value::to_string).collect();
    values.extend(list("anyOf").chain(list("oneOf")).map(|case| type_of(case, defined)));
    let types = list("type").chain([&schema["type"]]).filter_map(Value::as_str);
    let types: Vec<_> = types.map(|name| of_kind(name, schema, defined)).collect();
    match (values.join(" | "), types.join(" | ")) {
        (values, types) if values.is_empty() && types.is_empty() => "unknown".to_owned(),
        (values, types) if values.is_empty() => types,
        (values, fields) if schema["type"] == "object" => format!("{fields} & ({values})"),
        (values, _) => values,
    }
}

fn of_kind(name: &str, schema: &Value, defined: &dyn Fn(&str) -> String) -> String {
    match (name, schema["properties"].as_object()) {
        ("object", Some(fields)) => {
            let field = |(name, field): (&String, _)| {
                let is_required = schema["required"]
                    .as_array()
                    .is_some_and(|all| all.contains(&name.as_str().into()));
                format!(
                    "  {}{}: {};\n",
                    key(name),
                    if is_required { "" } else { "?" },
                    type_of(field, defined)
                )
            };
            format!("{{\n{}}}", fields.iter().map(field).collect::<String>())
        }
        ("object", None) => {
            format!("Record<string, {}>", type_of(&schema["additionalProperties"], defined))
        }
        ("array", _) => format!("Array<{}>", type_of(&schema["items"], defined)),
        ("integer", _) => "number".to_owned(),
        ("boolean" | "null" | "number" | "string", _) => name.to_owned(),
        _ => "unknown".to_owned(),
    }
}

/// The name of a member, in quotes if it needs them.
pub fn key(name: &str) -> String {
    let is_plain = name.starts_with(char::is_alphabetic)
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain { name.to_owned() } else { Value::from(name).to_string() }
}
