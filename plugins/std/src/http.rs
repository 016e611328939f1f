//! The step for one HTTP request.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use stepwell_sdk::{Result, http, step};

use crate::fields::Fields;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("not" = { "anyOf": [
    { "required": ["json", "body"] }, { "required": ["json", "form"] }, { "required": ["form", "body"] },
] }))]
pub struct Request {
    /// A granted URL, or `http://NAME.grant/rest`.
    #[schemars(extend("format" = "uri"))]
    url: String,
    /// Added to the URL's query. An array repeats its key, and null leaves it out.
    #[serde(default)]
    #[schemars(schema_with = "Fields::schema")]
    query: Fields,
    /// The default is GET, or POST if there is a body.
    method: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// A body to send as JSON.
    #[serde(default, deserialize_with = "even_null")]
    json: Option<Box<RawValue>>,
    /// A body to send as a URL-encoded form, with values as in `query`.
    #[serde(default)]
    #[schemars(schema_with = "Fields::schema")]
    form: Option<Fields>,
    /// A body to send as text.
    body: Option<String>,
    /// Statuses besides 2xx that do not fail the step.
    #[serde(default)]
    accept: Vec<u16>,
}

/// `json = null` is a body, unlike an absent key.
fn even_null<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Deserialize::deserialize(value).map(Some)
}

#[derive(Serialize, JsonSchema)]
pub struct Response {
    status: u16,
    /// By lower-case name. Repeated headers are joined with commas.
    headers: BTreeMap<String, String>,
    /// The body if it is text, or else null.
    body: Option<String>,
    /// The body if it is not text, or else null.
    base64: Option<String>,
    /// The body if it is JSON, or else null.
    json: Option<Box<RawValue>>,
}

/// Makes an HTTP request. It fails unless the status is 2xx or listed in `accept`.
#[step(name = "http")]
pub fn request(input: Request) -> Result<Response> {
    let has_body = input.json.is_some() || input.form.is_some() || input.body.is_some();
    let method = input.method.as_deref().unwrap_or(if has_body { "POST" } else { "GET" });
    let mut request = http::request(method.to_ascii_uppercase(), input.query.add_to(input.url)?);
    if let Some(json) = &input.json {
        request = request.json(json);
    } else if let Some(form) = input.form {
        request = request
            .body(form.encode()?)
            .header("content-type", "application/x-www-form-urlencoded");
    } else if let Some(body) = input.body {
        request = request.body(body);
    }
    for (name, value) in input.headers {
        request = request.header(name, value);
    }

    let answer = request.send()?;
    let answer = if input.accept.contains(&answer.status) { answer } else { answer.ok()? };
    let body = answer.exact_text().map(Cow::into_owned);
    let base64 = body.is_none().then(|| BASE64_STANDARD.encode(&answer.body));
    let json = body.as_ref().and_then(|body| serde_json::from_str(body).ok());
    let mut headers = BTreeMap::<String, String>::new();
    for (name, value) in answer.headers {
        headers.entry(name).and_modify(|all| *all += &format!(", {value}")).or_insert(value);
    }
    Ok(Response { status: answer.status, headers, body, base64, json })
}
