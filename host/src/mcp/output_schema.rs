//! The output schemas that the gateway serves.

use serde_json::{Map, Value, json};
use stepwell_rules::base::Json;
use stepwell_rules::plan::Schema;

use super::input_schema::NOT_AT_TOP;

/// Holds a pending answer, for a tool that has an output schema.
pub const PENDING_KEY: &str = "stepwell_pending";

/// A server's output schema, and whether a pending answer fits it. That of a tool which waits for
/// approval is widened so that it does, since clients refuse a result that does not.
pub fn with_room_for_pending(schema: Value, waits_for_approval: bool) -> (Value, bool) {
    let admits_pending = |schema: &Value| {
        let (schema, pending) =
            (Schema::new(Some(&schema.clone().into())), Json::from(json!({ PENDING_KEY: {} })));
        schema.is_quick_for(&pending) && schema.check(&pending, &[]).is_ok()
    };
    let is_open = admits_pending(&schema);
    let Some(mut wide) = schema.as_object().filter(|_| waits_for_approval && !is_open).cloned()
    else {
        return (schema, is_open);
    };
    // Its properties stay where they are, since references may point into them.
    let own: Map<_, _> = NOT_AT_TOP
        .iter()
        .chain(&["required", "minProperties"])
        .filter_map(|key| wide.remove_entry(*key))
        .collect();
    wide.insert("anyOf".to_owned(), json!([own, { "required": [PENDING_KEY] }]));
    if let Value::Object(properties) = wide.entry("properties").or_insert(json!({})) {
        let description = "Stands alone, while the call is held and has no result yet.";
        properties.insert(
            PENDING_KEY.to_owned(),
            json!({ "type": "object", "description": description }),
        );
    }
    let wide = wide.into();
    if admits_pending(&wide) { (wide, true) } else { (schema, false) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_widened_output_schema_admits_a_pending_answer_and_no_more() {
        let closed = json!({ "type": "object", "properties": { "id": { "type": "integer" } }, "required": ["id"], "additionalProperties": false });
        assert_eq!(with_room_for_pending(closed.clone(), false), (closed.clone(), false));
        let (wide, fits) = with_room_for_pending(closed, true);
        let admits = |value: Value| jsonschema::is_valid(&wide, &value);
        assert!(fits && admits(json!({ "id": 1 })) && admits(json!({ PENDING_KEY: {} })));
        assert!(
            !admits(json!({}))
                && !admits(json!({ "id": "1" }))
                && !admits(json!({ "id": 1, "other": 1 }))
        );
    }
}
