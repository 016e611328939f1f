//! The OpenAPI document: the parameters and schemas of `openapi.json`, and a path for each route.

use anyhow::Context;
use axum::Json;
use serde_json::{Map, Value, json};

use super::extract::ACTOR_HEADER;
use super::failure::Answer;
use super::routes::{self, About, Route};

pub async fn document() -> Answer<Value> {
    let mut document: Value = serde_json::from_str(include_str!("openapi.json"))
        .context("the built-in OpenAPI document is not JSON")?;
    document["info"]["version"] = env!("CARGO_PKG_VERSION").into();
    let schemas = document["components"]["schemas"].as_object_mut();
    schemas.into_iter().flat_map(Map::values_mut).for_each(require_fields);
    for route in routes::table() {
        document["paths"][route.path][route.method.as_str().to_lowercase()] = operation(&route);
    }
    Ok(Json(document))
}

/// An answer always has all of its fields, so only the other schemas say which are required.
fn require_fields(schema: &mut Value) {
    if let Some(fields) = schema["properties"].as_object()
        && schema["required"].is_null()
    {
        schema["required"] = fields.keys().cloned().collect();
    }
}

fn operation(Route { path, is_open, about, .. }: &Route) -> Value {
    let About { id, summary, query, body, answer, may_create } = *about;
    let implied = [path.contains("{run}").then_some("RUN"), body.map(|_| ACTOR_HEADER)];
    let parameters = implied.into_iter().flatten().chain(query.split_whitespace());
    let mut operation = json!({
        "operationId": id,
        "summary": summary,
        "parameters": Value::from_iter(parameters.map(|name| component("parameters", name))),
        "responses": {
            "200": { "description": "Done", "content": content(answer) },
            "default": component("responses", "Error"),
        },
    });
    if let Some(body) = body {
        operation["requestBody"] = json!({ "content": content(body) });
    }
    if may_create {
        operation["responses"]["201"] =
            json!({ "description": "Created", "content": content(answer) });
    }
    if query.split(' ').any(|name| name == "limit") {
        operation["responses"]["200"]["headers"] = json!({ "Link": component("headers", "Link") });
    }
    if *is_open {
        operation["security"] = json!([]);
    }
    operation
}

fn content(name: &str) -> Value {
    let schema = match name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(item) => json!({ "type": "array", "items": component("schemas", item) }),
        None if name.contains('/') => return json!({ name: { "schema": { "type": "string" } } }),
        None => component("schemas", name),
    };
    json!({ "application/json": { "schema": schema } })
}

fn component(kind: &str, name: &str) -> Value {
    json!({ "$ref": format!("#/components/{kind}/{name}") })
}
