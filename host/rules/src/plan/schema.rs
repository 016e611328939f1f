//! Checks values against the JSON Schemas that plugins declare.

use std::fmt;
use std::sync::OnceLock;

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{PatternOptions, ValidationError, Validator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::schema_tree::Subschemas;
use super::task::is_within;
use super::weight::{self, Unbounded};
use crate::base::{Json, names, text};
use crate::syntax::template::{Hole, Lack, point_to};

/// A check is quick if the value's bytes times the schema's weight stay below this.
const QUICK_WORK: usize = 20_000_000;
/// A tree of values takes up to thirty times the memory of its text.
const QUICK_BYTES: usize = 512 << 10;

/// A step's schema. It is parsed on first use, as most of a plugin's steps go unused in a run.
///
/// A schema is a program that a stranger wrote. So [`Schema::check`] may be called in the host's
/// own process only for a value that it [`is_quick_for`](Schema::is_quick_for).
#[derive(Debug, Default)]
pub struct Schema {
    source: Option<Json>,
    /// `None` accepts anything.
    parsed: OnceLock<Option<Parsed>>,
}

#[derive(Debug)]
struct Parsed {
    tree: Value,
    weight: Result<usize, Unbounded>,
    validator: OnceLock<Result<Validator, String>>,
}

/// Where a value departs from its schema, and how.
#[derive(Debug)]
pub struct Mismatch {
    /// A JSON pointer into the value.
    pub pointer: String,
    message: String,
}

impl Parsed {
    fn validator(&self) -> Result<&Validator, &str> {
        let build = || {
            let patterns = PatternOptions::fancy_regex()
                .backtrack_limit(weight::BACKTRACKS)
                .size_limit(1 << 20);
            // A plugin's schema must not make the host fetch anything.
            jsonschema::options()
                .offline()
                .with_pattern_options(patterns)
                .build(&self.tree)
                .map_err(|e| describe(&e))
        };
        self.validator.get_or_init(build).as_ref().map_err(String::as_str)
    }
}

impl Schema {
    pub fn new(source: Option<&Json>) -> Self {
        Self { source: source.cloned(), parsed: OnceLock::new() }
    }

    pub fn source(&self) -> Option<&Json> {
        self.source.as_ref()
    }

    fn parsed(&self) -> Option<&Parsed> {
        let is_note = |keyword: &String| ["$schema", "title", "description"].contains(&&**keyword);
        let accepts_all = |schema: &Value| match schema {
            Value::Object(keywords) => keywords.keys().all(is_note),
            other => *other == true,
        };
        let parse = || {
            let tree = Some(self.source.as_ref()?.part().approximate())
                .filter(|tree| !accepts_all(tree))?;
            Some(Parsed { weight: weight::of(&tree), tree, validator: OnceLock::new() })
        };
        self.parsed.get_or_init(parse).as_ref()
    }

    /// Fails if this is not a valid schema, as far as that can be found out quickly.
    pub fn vet(&self) -> Result<(), &str> {
        match self.parsed() {
            Some(parsed @ Parsed { weight: Ok(_), .. }) => parsed.validator().map(drop),
            Some(Parsed { weight: Err(Unbounded::Elsewhere), .. }) => {
                Err("it refers to another document")
            }
            Some(_) | None => Ok(()),
        }
    }

    /// Fails if this is not a valid schema, however long that takes. It is for a trusted one.
    pub fn compile(&self) -> Result<(), &str> {
        self.parsed().map_or(Ok(()), |parsed| parsed.validator().map(drop))
    }

    /// The keys that it lists, unless it lists none or speaks of others.
    pub(super) fn listed_keys(&self) -> Option<Vec<&str>> {
        let tree = &self.parsed()?.tree;
        let has_others =
            ["$ref", "additionalProperties", "allOf", "anyOf", "oneOf", "patternProperties"]
                .iter()
                .any(|keyword| tree.get(keyword).is_some_and(|value| *value != false));
        tree.get("properties").filter(|_| !has_others).map(|listed| keys_of(Some(listed)))
    }

    pub fn is_quick_for(&self, json: &Json) -> bool {
        let bytes = json.as_str().len();
        let is_quick =
            |weight: usize| bytes <= QUICK_BYTES && weight.saturating_mul(bytes) <= QUICK_WORK;
        self.parsed().is_none_or(|parsed| parsed.weight.is_ok_and(is_quick))
    }

    /// Checks a value, but passes whatever may turn on the `holes`.
    pub fn check(&self, json: &Json, holes: &[Hole]) -> Result<(), Mismatch> {
        let invalid = |why| Mismatch {
            pointer: String::new(),
            message: format!("the schema is invalid: {why}"),
        };
        let Some(validator) = self.parsed().map(Parsed::validator).transpose().map_err(invalid)?
        else {
            return Ok(());
        };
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

    pub(super) fn places(&self) -> Subschemas<'_> {
        Subschemas::of(self.parsed().map_or(&Value::Null, |parsed| &parsed.tree))
    }

    /// A value in which what this calls an integer is written as one, so that `10.0` is `10`.
    pub(crate) fn with_plain_integers(&self, json: Json) -> Json {
        if json.has_decimals() { self.places().with_plain_integers(json.part()) } else { json }
    }

    fn explain(&self, error: &ValidationError<'_>) -> Mismatch {
        let mut pointer = error.instance_path().to_string();
        let message = match error.kind() {
            Kind::AdditionalProperties { unexpected } if !unexpected.is_empty() => {
                let siblings =
                    error.schema_path().as_str().replace("/additionalProperties", "/properties");
                let known =
                    keys_of(self.parsed().and_then(|parsed| parsed.tree.pointer(&siblings)));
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
    holes.iter().any(|Hole { pointer, lacks }| match pointer == at {
        _ if conditional => true,
        true => match lacks {
            Lack::Value => true,
            Lack::Text => !about_type,
            Lack::Members => !matches!(error.kind(), Kind::AdditionalProperties { .. }),
        },
        false => is_within(pointer, at) && !about_keys && !about_type,
    })
}

impl Serialize for Schema {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.source.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Schema {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Option::<Json>::deserialize(deserializer).map(|source| Self::new(source.as_ref()))
    }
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
