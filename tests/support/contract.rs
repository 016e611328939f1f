//! Checks exchanges with the API against its OpenAPI document.

use std::collections::BTreeSet;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::Answer;

#[derive(Default)]
pub struct Contract {
    document: Value,
    /// The operations that have been answered with success.
    pub kept: Mutex<BTreeSet<String>>,
}

impl Contract {
    pub fn new(document: Value) -> Self {
        Self { document, ..Self::default() }
    }

    /// Each operation, by a name like `GET /api/runs/{run}`.
    pub fn operations(&self) -> impl Iterator<Item = (String, &Value)> {
        self.document["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
            let methods = methods.as_object().unwrap().iter();
            methods.map(move |(method, it)| (format!("{} {path}", method.to_uppercase()), it))
        })
    }

    /// Every answer must fit, and so must a request that was carried out.
    #[track_caller]
    pub fn check(&self, request: &str, body: &str, answer: &Answer) {
        let (target, query) = request.split_once('?').unwrap_or((request, ""));
        let fits = |(name, _): &(String, &Value)| {
            let pairs = || name.split('/').zip(target.split('/'));
            name.matches('/').count() == target.matches('/').count()
                && pairs().all(|(known, given)| known == given || known == "{run}")
        };
        let found = self.operations().find(fits);
        let (name, operation) = found.unwrap_or_else(|| panic!("{request} is not in the document"));

        let status = if answer.status < 400 { &answer.status.to_string() } else { "default" };
        let media_type = answer.header("content-type").unwrap().split(';').next().unwrap();
        let schema = &self.follow(&operation["responses"][status])["content"][media_type]["schema"];
        let is_json = media_type == "application/json";
        self.validate(request, schema, &if is_json { answer.json() } else { json!(answer.body) });
        if answer.status >= 400 {
            return;
        }
        if !body.is_empty() {
            let schema = &operation["requestBody"]["content"]["application/json"]["schema"];
            self.validate(request, schema, &body.parse().unwrap());
        }
        for (key, _) in url::form_urlencoded::parse(query.as_bytes()) {
            let mut known = operation["parameters"].as_array().unwrap().iter();
            assert!(known.any(|known| self.follow(known)["name"] == *key), "{name} has no {key}");
        }
        self.kept.lock().unwrap().insert(name);
    }

    fn follow<'a>(&'a self, item: &'a Value) -> &'a Value {
        item["$ref"].as_str().map_or(item, |to| self.document.pointer(&to[1..]).unwrap())
    }

    #[track_caller]
    fn validate(&self, request: &str, schema: &Value, value: &Value) {
        assert!(schema.is_object(), "the document has no such answer to {request}");
        let mut schema = json!({ "anyOf": [schema], "components": self.document["components"] });
        close(&mut schema);
        let validator = jsonschema::draft202012::new(&schema).unwrap();
        let errors = validator.evaluate(value);
        let errors: Vec<_> = errors.iter_errors().map(|error| format!("{error:?}")).collect();
        assert!(validator.is_valid(value), "{request}: {errors:#?}\nin {value:#}");
    }
}

/// The document lets answers gain fields. Here, one that it does not describe is an error.
fn close(schema: &mut Value) {
    match schema {
        Value::Object(keywords) => {
            let parts = keywords.iter_mut().filter(|(keyword, _)| *keyword != "allOf");
            parts.for_each(|(_, part)| close(part));
            if keywords.contains_key("$ref") {
                keywords.insert("unevaluatedProperties".to_owned(), false.into());
            }
        }
        Value::Array(items) => items.iter_mut().for_each(close),
        _ => {}
    }
}
