//! What a handler's signature says about its route, in the terms of OpenAPI.

use axum::extract::State;
use axum::response::Response;
use axum::{Extension, Json};
use http::{StatusCode, Uri};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};
use stepwell_engine::Stepwell;

use super::extract::{ACTOR_HEADER, Body, Caller, NamedRun, Query};
use super::page::Page;

/// The schemas that operations refer to. An answer always has all of its fields, and a request need
/// not.
pub struct Schemas {
    requests: SchemaGenerator,
    answers: SchemaGenerator,
}

impl Schemas {
    pub fn new() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|it| it.definitions_path = "/components/schemas".into());
        Self {
            requests: settings.clone().for_deserialize().into(),
            answers: settings.for_serialize().into(),
        }
    }

    pub fn answer<T: JsonSchema>(&mut self, description: &str) -> Value {
        let schema = self.answers.subschema_for::<T>();
        json!({ "description": description, "content": { "application/json": { "schema": schema } } })
    }

    pub fn into_components(mut self) -> Map<String, Value> {
        let mut schemas = self.requests.take_definitions(true);
        schemas.extend(self.answers.take_definitions(true));
        schemas
    }
}

/// An argument or the result of a handler.
pub trait Part {
    fn describe(_operation: &mut Value, _schemas: &mut Schemas) {}
}

/// A handler with these arguments.
pub trait Signature<Arguments> {
    fn describe(operation: &mut Value, schemas: &mut Schemas);
}

macro_rules! signature {
    ($($argument:ident),*) => {
        impl<F, R, $($argument: Part),*> Signature<($($argument,)*)> for F
        where
            F: FnOnce($($argument),*) -> R,
            R: Future<Output: Part>,
        {
            fn describe(operation: &mut Value, schemas: &mut Schemas) {
                $($argument::describe(operation, schemas);)*
                R::Output::describe(operation, schemas);
            }
        }
    };
}

signature!();
signature!(A);
signature!(A, B);
signature!(A, B, C);
signature!(A, B, C, D);

impl Part for Stepwell {}
impl Part for Uri {}
impl Part for Response {}
impl<T> Part for State<T> {}
impl<T> Part for Extension<T> {}

fn add_parameter(operation: &mut Value, parameter: Value) {
    if let Value::Array(parameters) = &mut operation["parameters"] {
        parameters.push(parameter);
    }
}

impl Part for Caller {
    fn describe(operation: &mut Value, _: &mut Schemas) {
        let header = json!({
            "name": ACTOR_HEADER,
            "in": "header",
            "description": "Who acts, for the history. A named token has its own name instead.",
            "schema": { "type": "string" },
        });
        add_parameter(operation, header);
    }
}

impl Part for NamedRun {
    fn describe(operation: &mut Value, _: &mut Schemas) {
        let run = json!({
            "name": "run",
            "in": "path",
            "required": true,
            "description": "A run's name, its id, or the unique start or end of its id.",
            "schema": { "type": "string" },
        });
        add_parameter(operation, run);
    }
}

impl<T: JsonSchema> Part for Query<T> {
    fn describe(operation: &mut Value, schemas: &mut Schemas) {
        let query = T::json_schema(&mut schemas.requests).to_value();
        for (name, schema) in query["properties"].as_object().into_iter().flatten() {
            let description = schema["description"].as_str().unwrap_or_default();
            add_parameter(
                operation,
                json!({ "name": name, "in": "query", "required": query["required"].as_array().is_some_and(|all| all.contains(&json!(name))), "description": description, "schema": schema }),
            );
        }
    }
}

impl<T: JsonSchema> Part for Body<T> {
    fn describe(operation: &mut Value, schemas: &mut Schemas) {
        let schema = schemas.requests.subschema_for::<T>();
        operation["requestBody"] =
            json!({ "content": { "application/json": { "schema": schema } } });
    }
}

impl<T: Part, E> Part for Result<T, E> {
    fn describe(operation: &mut Value, schemas: &mut Schemas) {
        T::describe(operation, schemas);
    }
}

impl<T: JsonSchema> Part for Json<T> {
    fn describe(operation: &mut Value, schemas: &mut Schemas) {
        operation["responses"]["200"] = schemas.answer::<T>("Done");
    }
}

/// Something that was created, or was there already.
impl<T: JsonSchema> Part for (StatusCode, Json<T>) {
    fn describe(operation: &mut Value, schemas: &mut Schemas) {
        Json::<T>::describe(operation, schemas);
        operation["responses"]["201"] = schemas.answer::<T>("Created");
    }
}

impl<T: JsonSchema> Part for Page<T> {
    fn describe(operation: &mut Value, schemas: &mut Schemas) {
        Json::<Vec<T>>::describe(operation, schemas);
        operation["responses"]["200"]["headers"]["Link"] = json!({
            "description": "Leads to the next page, if there is one.",
            "schema": { "type": "string" },
        });
    }
}
