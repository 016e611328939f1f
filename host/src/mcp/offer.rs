//! A tool as MCP has it, where every input is an object.

use std::sync::Arc;

use rmcp::model::{self, JsonObject};
use serde_json::{Value, json};
use stepwell_rules::base::Json;
use stepwell_rules::plan::{Plan, Tool};

use super::wire::Members;

/// Holds an input that is no object.
const WRAPPER_KEY: &str = "input";

pub struct Offer {
    /// The plan of a run that is one call of it.
    pub plan: Arc<Plan>,
    pub tool: Tool,
    schema: Arc<JsonObject>,
    is_wrapped: bool,
}

impl Offer {
    pub fn new(plan: Plan, tool: Tool) -> Self {
        let mut schema = match tool.offered_schema().map(|schema| schema.part().approximate()) {
            Some(Value::Object(schema)) => schema,
            _ => JsonObject::new(),
        };
        let is_wrapped = match schema.get("type") {
            Some(kind) => kind != "object",
            None => ["$ref", "anyOf", "const", "enum", "oneOf"]
                .iter()
                .any(|key| schema.contains_key(*key)),
        };
        if is_wrapped {
            // References start from the top.
            let at_top = ["$schema", "$defs", "definitions"];
            let mut top: JsonObject =
                at_top.iter().filter_map(|key| schema.remove_entry(*key)).collect();
            top.insert("properties".to_owned(), json!({ WRAPPER_KEY: schema }));
            top.insert("required".to_owned(), json!([WRAPPER_KEY]));
            schema = top;
        }
        schema.insert("type".to_owned(), "object".into());
        // Clients refuse a property whose schema is a plain boolean.
        let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
        for property in properties.into_iter().flat_map(JsonObject::values_mut) {
            if let Value::Bool(accepts) = *property {
                *property = if accepts { json!({}) } else { json!({ "not": {} }) };
            }
        }
        Self { plan: Arc::new(plan), tool, schema: Arc::new(schema), is_wrapped }
    }

    pub fn listing(&self) -> model::Tool {
        model::Tool::new(
            self.tool.step.id.clone(),
            self.tool.summary().to_owned(),
            self.schema.clone(),
        )
    }

    /// The input of a run for these arguments, unless it is sure to be refused.
    pub fn input(&self, arguments: Option<&str>) -> Result<Json, String> {
        let arguments = arguments.filter(|text| *text != "null").unwrap_or("{}");
        let members: Members<'_> =
            serde_json::from_str(arguments).map_err(|_| "the arguments must be an object")?;
        let given = match self.is_wrapped {
            true => members.get(WRAPPER_KEY).ok_or(format!("`{WRAPPER_KEY}` is required"))?.get(),
            false => arguments,
        };
        let caps = &self.plan.caps;
        let input = Json::parse_within(given, caps.input, caps.json_depth)
            .map_err(|why| format!("the input is refused: {why}"))?;
        self.plan.admit_call(&self.tool, &input).map(|()| input)
    }
}
