//! The commands and requests of each earlier release still work, and their JSON has every field that
//! it had, with the same type.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use serde::Deserialize;
use serde_json::Value;

use crate::release::{copy_files, releases, reply, unzip};
use crate::support::{Api, Job, Reply, Server, Site, repo};
use crate::text;

/// A line of `tests/release/tour.txt`, and what the release gave for it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Recorded {
    #[serde(rename = "do")]
    action: String,
    code: i32,
    /// Whether a worker may have moved the run on by the time of the answer.
    races: bool,
    fields: String,
}

#[test]
fn every_field_of_a_releases_json_is_still_there_with_its_type() {
    for release in releases() {
        let server = Server::start(|request| match request.path.as_str() {
            "/lost/remind" => Reply::Drop,
            path if path.starts_with("/missing/") => Reply::new(404, ""),
            path => reply(path, &request.body),
        });
        let (site, mut api) = (Site::new(), None);
        copy_files(&release.join("plans"), &site, ".");
        site.write("inputs.jsonl", r#"{"script":{"ops":[]}}"#);
        site.set_env("STEPWELL_SECRET_API", &server.url);
        site.set_env("STEPWELL_TOKEN", "full");

        let tour = unzip(&release.join("json.jsonl.gz"));
        for recorded in serde_json::Deserializer::from_slice(&tour).into_iter::<Recorded>() {
            let Recorded { action, code, races, fields } = recorded.unwrap();
            if action == "serve" {
                api = Some(Api::serve(&site, ""));
                continue;
            }
            let mut found = BTreeSet::new();
            for value in perform(&site, api.as_ref(), &action, code) {
                collect_fields(&value, "", &mut found);
            }
            let lost = fields.split_whitespace().filter(|field| !is_kept(field, &found, races));
            assert_eq!(lost.collect::<Vec<_>>(), [""; 0], "`{action}` has lost these");
        }
    }
}

/// Gives the JSON that a command prints or a request is answered with.
fn perform(site: &Site, api: Option<&Api>, action: &str, code: i32) -> Vec<Value> {
    let key = || site.stepwell("effects --run lost --json").json()[0]["key"].take();
    let action = if action.contains("KEY") { &action.replace("KEY", text(&key())) } else { action };
    let words: Vec<_> = action.split(' ').collect();
    let mut outcome = match words[..] {
        [method @ ("GET" | "POST"), path, ref body @ ..] => {
            let answer = api.unwrap().send(&format!("{method} {path}"), &body.concat());
            assert_eq!(i32::from(answer.status), code, "{action}: {}", answer.body);
            return vec![answer.json()];
        }
        ["build", "PROJECT", ref flags @ ..] => Job::spawn(
            Command::new(env!("CARGO_BIN_EXE_stepwell"))
                .arg("build")
                .arg(repo("tests/plugins/hasher"))
                .args(flags)
                .current_dir(site.path("."))
                .env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("guest")),
        ),
        _ => site.spawn(&action.replace("STORE", site.url.as_deref().unwrap_or("store"))),
    }
    .finish();
    assert_eq!(outcome.code, Some(code), "{action}: {}", outcome.all());
    if words[0] == "worker" {
        outcome.stdout = outcome.stderr.clone();
    }
    if words.contains(&"--json") { outcome.json_lines() } else { Vec::new() }
}

/// Each place in a value, by its path and its type. The items of an array have one path.
fn collect_fields(value: &Value, path: &str, found: &mut BTreeSet<(String, &'static str)>) {
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(items) => {
            items.iter().for_each(|item| collect_fields(item, &format!("{path}[]"), found));
            "array"
        }
        Value::Object(members) => {
            for (key, member) in members {
                collect_fields(member, &format!("{path}.{key}"), found);
            }
            "object"
        }
    };
    found.insert((path.to_owned(), kind));
}

/// A field that was null may have a value now. In a race, any may be null, and an array empty.
fn is_kept(field: &str, found: &BTreeSet<(String, &str)>, races: bool) -> bool {
    let (path, kind) = field.rsplit_once(':').unwrap();
    let has = |wanted: &str| found.iter().any(|(path, _)| path == wanted);
    let is_within = |outer: &str| {
        path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    };
    let is_vacant = |(outer, kind): &(String, &str)| match *kind {
        "null" => is_within(outer),
        "array" => is_within(&format!("{outer}[]")) && !has(&format!("{outer}[]")),
        _ => false,
    };
    found.contains(&(path.to_owned(), kind))
        || (kind == "null" && has(path))
        || (races && found.iter().any(is_vacant))
}
