//! Checks values against the JSON Schemas that plugins declare.

use std::fmt;
use std::sync::OnceLock;

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use super::task::is_within;
use super::template::{Hole, point_to};
use crate::base::{Json, names, text};

/// A step's schema. It is compiled on first use, as most of a plugin's steps go unused in a run.
pub struct Schema {
    /// `None` accepts anything.
    source: Option<Value>,
    validator: OnceLock<Result<Validator, String>>,
}

/// Where a value departs from its schema, and how.
#[derive(Debug)]
pub struct Mismatch {
    /// A JSON pointer into the value.
    pub pointer: String,
    message: String,
}

impl Schema {
    pub fn new(source: Option<&Json>) -> Self {
        let is_note = |keyword: &String| ["$schema", "title", "description"].contains(&&**keyword);
        let accepts_all = |schema: &Value| match schema {
            Value::Object(keywords) => keywords.keys().all(is_note),
            other => *other == true,
        };
        let source = source.map(|json| json.part().approximate());
        Self { source: source.filter(|schema| !accepts_all(schema)), validator: OnceLock::new() }
    }

    /// Fails if this is not a valid schema.
    pub fn compile(&self) -> Result<Option<&Validator>, &str> {
        let Some(source) = &self.source else { return Ok(None) };
        // A plugin's schema must not make the host fetch anything.
        let build = || jsonschema::options().offline().build(source).map_err(|e| describe(&e));
        self.validator.get_or_init(build).as_ref().map(Some).map_err(String::as_str)
    }

    /// Checks a value, but passes whatever may turn on the `holes`.
    pub fn check(&self, json: &Json, holes: &[Hole]) -> Result<(), Mismatch> {
        let invalid = |why: &str| Mismatch { pointer: String::new(), message: why.to_owned() };
        let Some(validator) = self.compile().map_err(invalid)? else { return Ok(()) };
        let value = json.part().approximate();
        if validator.is_valid(&value) {
            return Ok(());
        }
        let certain = validator.iter_errors(&value).filter(|error| !turns_on(holes, error));
        // A misspelt key is also a missing one, and the spelling is the better thing to report.
        let is_unknown_key =
            |error: &ValidationError<'_>| matches!(error.kind(), Kind::AdditionalProperties { .. });
        match certain.take(16).min_by_key(|error| !is_unknown_key(error)) {
            Some(error) => Err(self.explain(&error)),
            None => Ok(()),
        }
    }

    /// The keys that a value may have, if the schema rules out all others.
    pub fn only_keys(&self) -> Option<Vec<&str>> {
        let schema = self.source.as_ref()?;
        let is_closed = schema.get("additionalProperties")? == false
            && schema.get("patternProperties").is_none();
        is_closed.then(|| keys_of(schema.get("properties")))
    }

    fn explain(&self, error: &ValidationError<'_>) -> Mismatch {
        let mut pointer = error.instance_path().to_string();
        let message = match error.kind() {
            Kind::AdditionalProperties { unexpected } if !unexpected.is_empty() => {
                let siblings =
                    error.schema_path().as_str().replace("/additionalProperties", "/properties");
                let known = keys_of(self.source.as_ref().and_then(|s| s.pointer(&siblings)));
                point_to(&mut pointer, &unexpected[0]);
                format!("there is no such key; {}", names::suggest(&unexpected[0], known))
            }
            Kind::Required { property: Value::String(key) } => {
                match names::nearest(key, keys_of(Some(error.instance()))) {
                    Some(typed) => {
                        point_to(&mut pointer, typed);
                        format!("`{key}` is required; did you mean `{key}`?")
                    }
                    None => format!("`{key}` is required"),
                }
            }
            _ => describe(error),
        };
        Mismatch { pointer, message }
    }
}

fn keys_of(object: Option<&Value>) -> Vec<&str> {
    let members = object.and_then(Value::as_object).into_iter().flatten();
    members.map(|(key, _)| key.as_str()).collect()
}

/// The library's own message, without a value that would drown it.
fn describe(error: &ValidationError<'_>) -> String {
    let value = text::clip(&error.instance().to_string(), 60).into_owned();
    text::clip(&error.masked_with(value).to_string(), 400).into_owned()
}

fn turns_on(holes: &[Hole], error: &ValidationError<'_>) -> bool {
    let at = error.instance_path().as_str();
    let about_keys =
        matches!(error.kind(), Kind::Required { .. } | Kind::AdditionalProperties { .. });
    let mut keywords = error.evaluation_path().as_str().split('/');
    let conditional = keywords.any(|keyword| matches!(keyword, "then" | "else"));
    let about_type = matches!(error.kind(), Kind::Type { .. });
    holes.iter().any(|Hole { pointer, is_text }| match pointer == at {
        _ if conditional => true,
        true => !(about_type && *is_text),
        false => is_within(pointer, at) && !about_keys && !about_type,
    })
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.pointer.strip_prefix('/') {
            Some(path) => {
                write!(f, "`{}`: {}", text::clip(&path.replace('/', "."), 200), self.message)
            }
            None => f.write_str(&self.message),
        }
    }
}
