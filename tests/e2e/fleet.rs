//! Acts and questions that span many runs.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Reply, Server, Site, eventually};
use crate::{call, column, post};

const NAP: &str = "steps = [{ id = 'nap', uses = 'std.sleep', with.ms = '${input}' }]";

/// The `name:status` of each run that a command prints, in order of name.
#[track_caller]
fn selected(site: &Site, command: &str, code: i32) -> Vec<String> {
    let runs = site.stepwell(&format!("{command} --json")).exits(code).json();
    let label =
        |run: &Value| format!("{}:{}", crate::text(&run["name"]), crate::text(&run["status"]));
    let mut labels: Vec<_> = runs.as_array().unwrap().iter().map(label).collect();
    labels.sort();
    labels
}

#[test]
fn runs_are_selected_by_plan_status_and_who_paused_them() {
    let site = Site::with_plan(NAP);
    site.write("other.toml", NAP);
    site.stepwell("run plan.toml --input 0 --name finished").exits(0);
    for (plan, name) in [("plan", "a"), ("plan", "b"), ("other", "c")] {
        site.stepwell(&format!("run {plan}.toml --input 0 --name {name} --detach")).exits(0);
    }
    site.stepwell("pause").exits(2);
    site.stepwell("pause a --all").exits(2);

    site.set_env("USER", "ann");
    assert_eq!(selected(&site, "pause --plan plan", 0), ["a:paused", "b:paused"]);
    site.set_env("USER", "anna");
    assert_eq!(selected(&site, "pause --all", 0), ["c:paused"]);
    assert_eq!(selected(&site, "list --paused-by ann", 0), ["a:paused", "b:paused"]);
    site.stepwell("pause --plan otehr").exits(0).says("did you mean `other`?");
    site.stepwell("resume --paused-by annna").exits(0).says("did you mean `anna`?");
    assert_eq!(selected(&site, "resume --paused-by anna --detach", 0), ["c:queued"]);
    site.stepwell("pause b").exits(0);
    assert_eq!(selected(&site, "list --paused-by ann", 0), ["a:paused"]);
    assert_eq!(selected(&site, "cancel --status queued,done", 0), ["c:cancelled"]);
    assert_eq!(selected(&site, "resume --all", 0), ["a:done", "b:done"]);
    site.stepwell("cancel --all").exits(0).says("no run");
}

#[test]
fn one_budget_covers_a_selection_and_the_report_names_what_is_in_doubt() {
    let server = Server::start(|_| Reply::Hang);
    let site = Site::scripted(Some((&server, "")), "");
    site.write("inputs.jsonl", format!("{}\n", json!({ "ops": [post("x")] })).repeat(200));
    site.stepwell("run plan.toml --inputs inputs.jsonl --detach").exits(0);
    let (healthy, frozen) =
        (site.spawn("worker --concurrency 75"), site.spawn("worker --concurrency 75"));
    server.await_requests(150);
    frozen.freeze();

    // One after the other, these would outlast the test's patience.
    let paused = site.stepwell("pause --all --budget 2s --json").exits(0).says("may still land");
    assert_eq!(column(&paused.json(), "status"), json!(vec!["paused"; 200]));
    assert!(server.requests().iter().all(|request| paused.stderr.contains(&request.key()[..8])));
    drop((healthy, frozen));
    assert_eq!(site.stepwell("resume --status blocked --json").exits(0).json(), json!([]));
}

#[test]
fn effects_are_listed_across_runs_newest_first() {
    let server = Server::agreeable();
    let site = Site::scripted(Some((&server, "")), "");
    site.write("other.toml", site.read("plan.toml"));
    site.write(
        "input.json",
        json!({ "ops": [call("GET", "http://api.grant/", ""), post("x")] }).to_string(),
    );
    site.stepwell("run plan.toml --input @input.json --name old").exits(0);
    site.sql("UPDATE effects SET at = at - 9e6, answered_at = answered_at - 9e6");
    site.stepwell("run other.toml --input @input.json --name new").exits(0);

    let listed = |flags: &str| {
        let effects = site.stepwell(&format!("effects --json {flags}")).exits(0).json();
        (column(&column(&effects, "run"), "name"), column(&effects, "write"))
    };
    assert_eq!(
        listed(""),
        (json!(["new", "new", "old", "old"]), json!([true, false, true, false]))
    );
    assert_eq!(listed("--writes").0, json!(["new", "old"]));
    assert_eq!(listed("--since 2h --writes").0, json!(["new"]));
    assert_eq!(listed("--plan plan --writes").0, json!(["old"]));
    assert_eq!(listed("--lane other/main --writes").0, json!(["new"]));
    site.stepwell("effects --limit 1")
        .exits(0)
        .says(&format!("POST {}/x", server.url))
        .says("raise --limit");
}

#[test]
fn history_says_who_did_what_and_why() {
    let site = Site::with_plan(NAP);
    for command in [
        "run plan.toml --input 0 --name a --detach",
        "run plan.toml --input 0 --name b",
        "pause a --now --reason why",
        "resume a --fuel 99999",
        "prune --older-than 1h",
    ] {
        site.stepwell(command).exits(0);
    }
    let all = site.stepwell("history --json").exits(0).json();
    assert_eq!(
        column(&all, "action"),
        json!(["prune --older-than 1h", "resume --fuel 99999", "pause --now", "run", "run"])
    );
    assert_eq!(column(&column(&all, "run"), "name"), json!([null, "a", "a", "b", "a"]));
    assert_eq!(
        column(&site.stepwell("history a --json").json(), "reason"),
        json!([null, "why", null])
    );
    site.stepwell("history").says("tester@");
}

#[test]
fn prune_frees_space_and_names_beside_a_worker_and_spares_unfinished_runs() {
    let site = Site::scripted(None, "");
    site.write("files/big", "x".repeat(8 << 20));
    let input = json!({ "rounds": 3, "ops": [{ "read": "big" }, { "say": "" }] });
    site.write("nap.toml", NAP);
    site.stepwell("run nap.toml --input 0 --name paused --detach").exits(0);
    site.stepwell("pause paused").exits(0);
    let worker = site.spawn("worker");
    worker.await_note("ready");
    site.write("input.json", input.to_string());
    site.stepwell("run plan.toml --input @input.json --name r").exits(0);
    // PostgreSQL's files are its own business.
    let size = || fs::metadata(site.path("store/stepwell.db")).ok().map(|file| file.len());
    assert!(site.url.is_some() || size() > Some(24 << 20));

    site.stepwell("prune --older-than 1h").exits(0).says("deleted 0 runs");
    site.stepwell("prune --older-than 0s").exits(0).says("deleted 1 run and 1 plugin");
    eventually("the file has shrunk", || {
        site.stepwell("prune --older-than 0s").code == Some(0) && size() < Some(1 << 20)
    });
    site.set_env("STEPWELL_CACHE_DIR", site.path("cold"));
    site.stepwell("resume paused").exits(0);
    site.run(json!({ "ops": [] })).exits(0);
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    Site::new().stepwell("completions bash").exits(0).says("resolve").says("--paused-by");
}
