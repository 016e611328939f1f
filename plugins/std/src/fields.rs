//! The fields of a query or a form.

use indexmap::IndexMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::{Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::value::RawValue;
use stepwell_sdk::{Result, json};

/// A space is `%20`, since not every server takes a `+` for one.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// In the order given. Values stay text, so that numbers keep their digits.
#[derive(Default, Deserialize)]
pub struct Fields(IndexMap<String, Box<RawValue>>);

impl Fields {
    pub fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "object",
            "additionalProperties": {
                "type": ["string", "number", "boolean", "null", "array"],
                "items": { "type": ["string", "number", "boolean"] },
            },
        })
    }

    pub fn encode(&self) -> Result<String> {
        let encode = |text: &str| utf8_percent_encode(text, ENCODED).to_string();
        let mut pairs = Vec::new();
        for (key, value) in &self.0 {
            let items: Vec<Box<RawValue>> = match value.get() {
                "null" => Vec::new(),
                array if array.starts_with('[') => json::from_str(array)?,
                _ => vec![value.clone()],
            };
            for item in items {
                let text: String =
                    json::from_str(item.get()).unwrap_or_else(|_| item.get().to_owned());
                pairs.push(format!("{}={}", encode(key), encode(&text)));
            }
        }
        Ok(pairs.join("&"))
    }

    /// A URL with these after the query that it has.
    pub fn add_to(&self, url: String) -> Result<String> {
        let (query, start) = (self.encode()?, url.split('#').next().unwrap_or_default());
        Ok(match start.split_once('?') {
            _ if query.is_empty() => url,
            None => format!("{start}?{query}"),
            Some((_, "")) => format!("{start}{query}"),
            Some(_) => format!("{start}&{query}"),
        })
    }
}
