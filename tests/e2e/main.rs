//! End-to-end tests: the real binary, real components, both stores, loopback servers and real signals.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod agent;
mod agent_apis;
mod agent_code;
mod api;
mod api_bad_input;
mod approvals;
mod bad_input;
mod batches;
#[cfg(target_os = "linux")]
mod blocking;
mod cap_defaults;
mod cap_edges;
mod cap_fixed;
mod caps;
mod checks;
mod clients;
#[cfg(target_os = "linux")]
mod clocks;
mod commands;
mod components;
mod confirm;
mod console;
mod copy;
mod crashes;
mod crowds;
mod digits;
mod doctor;
mod draining;
mod drill;
mod each;
mod encodings;
mod examples;
mod files;
mod fleet;
mod foreign;
mod formats;
mod frameworks;
#[cfg(target_os = "linux")]
mod full_disk;
mod held_writes;
mod http;
mod interfaces;
mod job_control;
mod labels;
mod lanes;
mod languages;
mod leases;
mod ledger;
mod limits;
mod machines;
mod manual;
mod manual_page;
mod mcp;
mod mcp_config;
mod mcp_conformance;
mod mcp_identity;
mod mcp_wire;
mod meters;
mod notify;
mod oauth;
mod once;
mod pause;
mod plans;
mod postgres;
mod postgres_failover;
mod postgres_locks;
mod postgres_parameters;
mod postgres_pooler;
mod postgres_tls;
#[cfg(target_os = "linux")]
mod power_loss;
mod process_limits;
mod programs;
mod rates;
mod refusals;
mod release;
mod release_json;
mod release_plans;
mod release_scripts;
mod replay;
mod repository;
mod resolving;
mod resolving_many;
mod sandbox;
mod sandbox_shortage;
mod scaffold;
mod schedules;
mod schema;
mod script_errors;
mod script_recovery;
mod script_swaps;
mod script_web;
mod scripts;
mod secrets;
mod serve;
mod serve_clients;
mod serve_tls;
mod servers;
mod servers_misbehaving;
mod servers_remote;
mod shares;
mod sign_in;
mod signals;
mod store;
mod streams;
mod tokens;
mod tools;
mod traces;
mod undo;
mod urls;
mod values;
mod waiting;
mod ways_out;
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

/// A probe op: another op, in one round only.
fn in_round(round: u32, op: Value) -> Value {
    json!({ "in-round": [round, op] })
}

/// Keys of a step that POSTs each of some bodies, with the grant `api`.
fn posting(bodies: &[&str]) -> String {
    let ops: Vec<_> = bodies
        .iter()
        .map(|body| format!("{{ http-ok = ['POST', 'http://api.grant/x', '{body}'] }}"))
        .collect();
    format!("uses = 'probe.script', grants = ['api'], with.ops = [{}]", ops.join(", "))
}

/// A plan whose grant `api` is the server, and whose steps have these keys.
fn plan_with(server: &support::Server, steps: &[String]) -> String {
    let steps: String = steps.iter().map(|keys| format!("  {{ {keys} }},\n")).collect();
    format!(
        "grants.api = {{ http = '{}', methods = ['GET', 'POST'] }}\nsteps = [\n{steps}]\n",
        server.url
    )
}

/// Each step of a run, as `path:status`.
fn statuses(run: &Value) -> Vec<String> {
    let steps = run["steps"].as_array().unwrap().iter();
    steps.map(|step| format!("{}:{}", text(&step["path"]), text(&step["status"]))).collect()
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
    advised_with(outcome, "")
}

/// The first command that a stop printed with `part` in it.
#[track_caller]
fn advised_with(outcome: &support::Outcome, part: &str) -> String {
    let all = outcome.all();
    let lines = all.lines().filter(|line| line.starts_with("  stepwell "));
    let mut commands = lines.map(|line| line.trim().split("  ").next().unwrap());
    commands
        .find(|command| command.contains(part))
        .unwrap_or_else(|| panic!("no such advice in:\n{all}"))
        .to_owned()
}
