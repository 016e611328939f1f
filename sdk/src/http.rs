//! HTTP requests, through the ledger.
//!
//! `http://NAME.grant/rest` means the URL of the grant `NAME` followed by `rest`, which keeps a
//! plugin free of addresses. The host adds the grant's headers and the idempotency key.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use mime::{CHARSET, Mime};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::stepwell::plugin::http;
use crate::{EffectError, Failure, Result, host};

/// How much of an error's body is quoted in a failure.
const QUOTED_CHARS: usize = 300;

/// Starts a request with any method.
pub fn request(method: impl Into<String>, url: impl Into<String>) -> Request {
    let (method, url) = (method.into(), url.into());
    Request { method, url, headers: Vec::new(), body: Ok(Vec::new()) }
}

/// Starts a GET request.
pub fn get(url: impl Into<String>) -> Request {
    request("GET", url)
}

/// Starts a POST request.
pub fn post(url: impl Into<String>) -> Request {
    request("POST", url)
}

/// Starts a PUT request.
pub fn put(url: impl Into<String>) -> Request {
    request("PUT", url)
}

/// Starts a PATCH request.
pub fn patch(url: impl Into<String>) -> Request {
    request("PATCH", url)
}

/// Starts a DELETE request.
pub fn delete(url: impl Into<String>) -> Request {
    request("DELETE", url)
}

/// A request that has not been sent.
#[derive(Clone, Debug)]
#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    method: String,
    url: String,
    headers: Vec<(String, String)>,
    body: Result<Vec<u8>, EffectError>,
}

impl Request {
    /// Sets a header, in place of any other of that name.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let name = name.into();
        self.headers.retain(|(other, _)| !other.eq_ignore_ascii_case(&name));
        self.headers.push((name, value.into()));
        self
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: Ok(body.into()), ..self }
    }

    /// Sets a JSON body and its `Content-Type`.
    pub fn json(self, value: &(impl Serialize + ?Sized)) -> Self {
        let body = serde_json::to_vec(value).map_err(|error| EffectError {
            code: "invalid".to_owned(),
            message: format!("the body is not JSON: {error}"),
        });
        Self { body, ..self }.header("content-type", "application/json")
    }

    /// Sends the request. Any status is an answer, and redirects are not followed.
    pub fn send(self) -> Result<Response, EffectError> {
        let Self { method, url, headers, body } = self;
        let request = http::Request { method, url, headers, body: body? };
        let http::Response { status, headers, body } =
            host::send(&request).map_err(EffectError::from_wit)?;
        let asked = format!("{} {}", request.method, request.url);
        Ok(Response { status, headers, body, asked })
    }
}

/// A whole answer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Response {
    /// The status code.
    pub status: u16,
    /// The headers, with names in lower case.
    pub headers: Vec<(String, String)>,
    /// The body.
    pub body: Vec<u8>,
    asked: String,
}

impl Response {
    /// Passes a 2xx answer on and fails on any other, with a retry for 408, 429 and 5xx.
    pub fn ok(self) -> Result<Self> {
        match self.status {
            200..300 => Ok(self),
            408 | 429 | 500.. => Err(Failure::retry(self.complaint())),
            _ => Err(Failure::new(self.complaint())),
        }
    }

    /// The first header of that name, in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(other, _)| other.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    /// The body as text, by its byte order mark, or else its `charset`, or else as UTF-8. Bytes
    /// that make no sense in that encoding become U+FFFD.
    pub fn text(&self) -> Cow<'_, str> {
        self.encoding().decode(&self.body).0
    }

    /// The same, unless the body is not text in that encoding or holds a NUL.
    pub fn exact_text(&self) -> Option<Cow<'_, str>> {
        let (text, _, is_malformed) = self.encoding().decode(&self.body);
        (!is_malformed && !text.contains('\0')).then_some(text)
    }

    fn encoding(&self) -> &'static Encoding {
        let kind = self.header("content-type").and_then(|kind| kind.parse::<Mime>().ok());
        let declared =
            |kind: Mime| Encoding::for_label(kind.get_param(CHARSET)?.as_str().as_bytes());
        kind.and_then(declared).unwrap_or(UTF_8)
    }

    /// The body, read as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        crate::json::from_str(&self.text()).map_err(|error| {
            Failure::new(format!("the answer to {} is not the JSON expected: {error}", self.asked))
        })
    }

    fn complaint(&self) -> String {
        let quoted: String = self.text().trim().chars().take(QUOTED_CHARS).collect();
        let colon = if quoted.is_empty() { "" } else { ": " };
        format!("{} was answered {}{colon}{quoted}", self.asked, self.status)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(status: u16, body: &str) -> Response {
        Response { status, headers: Vec::new(), body: body.into(), asked: "GET /x".to_owned() }
    }

    #[test]
    fn ok_retries_only_statuses_that_may_pass() {
        assert!(answer(204, "").ok().is_ok());
        let failure = |status, body| answer(status, body).ok().unwrap_err();
        assert_eq!(failure(404, "gone\n"), Failure::new("GET /x was answered 404: gone"));
        assert_eq!(failure(302, ""), Failure::new("GET /x was answered 302"));
        assert!([408, 429, 500, 503].into_iter().all(|status| failure(status, "").is_retry()));
    }

    #[test]
    fn a_later_header_replaces_an_earlier_one() {
        let request = post("u").json(&1).header("Content-Type", "application/x-ndjson");
        assert_eq!(request.headers, [("Content-Type".into(), "application/x-ndjson".into())]);
    }
}
