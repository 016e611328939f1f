//! End-to-end tests: the real binary, real components, SQLite, loopback servers and real signals.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod bad_input;
mod commands;
mod crashes;
mod examples;
mod files;
mod fleet;
mod http;
mod ledger;
mod limits;
mod pause;
mod plans;
mod repository;
mod sandbox;
mod secrets;
mod store;
mod workers;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// A probe op: a POST that fails the step unless it is answered 2xx.
fn post(body: &str) -> Value {
    json!({ "http-ok": ["POST", "http://api.grant/x", body] })
}

/// A probe op: any request, whose answer or error becomes the op's result.
fn call(method: &str, url: &str, body: &str) -> Value {
    json!({ "http": [method, url, body] })
}

/// One field of each item of a JSON array.
fn column(items: &Value, field: &str) -> Value {
    items.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

fn sha256(data: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(data))
}

/// Asserts a run's status and reason.
#[track_caller]
fn assert_stopped(run: &Value, status: &str, reason: &str) {
    assert_eq!((&run["status"], &run["reason"]), (&json!(status), &json!(reason)), "{run:#}");
}

/// The first command that a stop printed.
#[track_caller]
fn advised(outcome: &support::Outcome) -> String {
    let all = outcome.all();
    let line =
        all.lines().find(|line| line.starts_with("  stepwell ")).expect("no command is advised");
    line.trim().split("  ").next().unwrap().to_owned()
}
