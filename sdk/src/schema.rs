//! JSON Schemas from Rust types.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

/// What `T` can be read from.
pub(crate) fn input<T: JsonSchema>() -> String {
    generate::<T>(SchemaSettings::draft2020_12().for_deserialize()).to_string()
}

/// What `T` is written as.
pub(crate) fn output<T: JsonSchema>() -> String {
    let mut schema = generate::<T>(SchemaSettings::draft2020_12().for_serialize());
    close(&mut schema);
    schema.to_string()
}

fn generate<T: JsonSchema>(settings: SchemaSettings) -> Value {
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// Says that a plain struct writes no other fields, so that `stepwell check` can catch a
/// misspelt reference to the step's output. Flattened parts may add fields, and leave it open.
fn close(schema: &mut Value) {
    const OPENERS: [&str; 7] = [
        "$ref",
        "additionalProperties",
        "allOf",
        "anyOf",
        "oneOf",
        "patternProperties",
        "unevaluatedProperties",
    ];
    if let Value::Object(keywords) = schema
        && keywords.contains_key("properties")
        && !OPENERS.iter().any(|keyword| keywords.contains_key(*keyword))
    {
        keywords.insert("additionalProperties".to_owned(), false.into());
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::Serialize;

    use super::*;

    #[derive(Serialize, JsonSchema)]
    struct Plain {
        number: u8,
    }

    #[derive(Serialize, JsonSchema)]
    struct Flattened {
        number: u8,
        #[serde(flatten)]
        rest: BTreeMap<String, u8>,
    }

    #[test]
    fn only_the_output_of_a_plain_struct_is_closed() {
        let closed = r#""additionalProperties":false"#;
        assert!(output::<Plain>().contains(closed));
        assert!(!input::<Plain>().contains(closed));
        assert!(!output::<Flattened>().contains(closed));
    }
}
