//! A plugin that tries each cap gets the named error, and harms nothing else.

use std::fs::File;

use serde_json::json;

use crate::support::{Reply, Server, Site};
use crate::{advised_with, assert_stopped, text};

fn greedy(server: &Server, more: &str) -> Site {
    Site::with_plan(&format!(
        "grants.api.http = '{}'
         grants.dir.dir = '.'
         grants.yes.command = ['yes']
         tools.take = {{ uses = 'greedy.take', tools = ['take'] }}
         steps = [{{ id = 'main', uses = 'greedy.take', with = '${{input}}', grants = ['api', 'dir', 'yes'], tools = ['take'], memory = '64MiB', fuel = 100_000_000 }}]
         {more}",
        server.url
    ))
}

/// What the plugin is told to take, the reason of its stop, and the setting that its message names.
const TRIES: [(&str, &str, &str); 27] = [
    ("memory", "memory", "`memory` is 64MiB"),
    ("nothing", "out-of-fuel", "`fuel`"),
    ("log", "limit", "`host-calls`"),
    ("stack", "trap", "STEPWELL_CAP_STACK"),
    ("output", "limit", "17825794 bytes, and the cap is 16MiB; `output` under [caps]"),
    ("state", "limit", "`state`"),
    ("json-depth", "limit", "100000, and the cap is 256; `json-depth`"),
    ("signal-names", "limit", "`signal-names`"),
    ("tool-calls", "limit", "`tool-calls`"),
    ("tool-call-bytes", "limit", "`tool-call-bytes`"),
    ("tool-depth", "limit", "`tool-depth`"),
    ("request-body", "error", "`request-body`"),
    ("request-head", "error", "`request-head`"),
    ("answer-body", "error", "`answer-body`"),
    ("file", "error", "`answer-body`"),
    ("command", "error", "`answer-body`"),
    ("round-answers", "limit", "`round-answers`"),
    ("round-effects", "limit", "`round-effects`"),
    ("host-call-bytes", "limit", "`host-call-bytes`"),
    ("handles", "limit", "`handles`"),
    ("random", "limit", "`random`"),
    ("wasi-random", "limit", "`random`"),
    ("leases", "limit", "`leases`"),
    ("lease-name", "limit", "`lease-name`"),
    ("wasi-http-heads", "limit", "`wasi-http-heads`"),
    ("wasi-http-bodies", "limit", "`request-body`"),
    ("host-calls", "limit", "`host-calls`"),
];

#[test]
fn each_cap_gives_its_error_while_the_worker_stays_small_and_does_other_work() {
    let server = Server::start(|request| {
        if request.path == "/endless" {
            Reply::Endless
        } else {
            Reply::new(200, "x".repeat(4 << 20))
        }
    });
    let site = greedy(&server, "caps.host-calls = 300_000");
    File::create(site.path("large")).unwrap().set_len(1 << 30).unwrap();
    site.write("kind.toml", "steps = [{ id = 'nap', uses = 'std.sleep', with.ms = 1 }]");
    // Below the stack that the plugin has of its own.
    site.set_env("STEPWELL_CAP_STACK", "1MiB");
    let worker = site.spawn("worker");
    for (what, reason, setting) in TRIES {
        site.stepwell(&format!("run plan.toml --input \"{what}\" --name {what} --detach")).exits(0);
        site.stepwell(&format!("run kind.toml --name after-{what} --detach")).exits(0);
        let run = site.stepwell(&format!("wait {what} --json")).json();
        assert!(
            run["reason"] == reason && text(&run["message"]).contains(setting),
            "{what}: {} {}",
            run["reason"],
            run["message"]
        );
        site.stepwell(&format!("wait after-{what}")).exits(0);
        #[cfg(target_os = "linux")]
        assert!(worker.peak_mib().unwrap() <= 64.0 + 100.0, "{what}: {:?} MiB", worker.peak_mib());
    }
    assert!(
        site.stepwell("logs log")
            .says("the rest of its log is cut")
            .says("`log` under [caps]")
            .stdout
            .len()
            < 2 << 20
    );
}

#[test]
fn a_cap_is_raised_in_the_plan_and_an_amendment_applies_that() {
    let site = greedy(&Server::agreeable(), "caps.output = '1KiB'");
    let blocked = site.run(json!("output")).exits(5).says("the cap is 1KiB");
    site.edit_plan("1KiB", "18MiB");
    site.follow(&format!("{} >/dev/null", advised_with(&blocked, "--amend"))).exits(0);
}

#[test]
fn a_guest_that_keeps_the_host_busy_can_still_be_cut() {
    let site = greedy(&Server::agreeable(), "");
    site.set_env("TOKIO_WORKER_THREADS", "1");
    let run = site.start(json!("host-time"));
    run.await_note("main: running");
    site.stepwell("pause r --now").exits(0);
    run.finish().exits(3);
    assert!(!site.stepwell("history r").stdout.contains("depose"));
}

#[test]
fn a_schema_that_takes_for_ever_is_checked_apart_and_cut_off() {
    let site = Site::with_plan(
        "steps = [{ id = 'main', uses = 'greedy.slow-schema', with = '${input}', fuel = 10_000 }]",
    );
    assert_stopped(
        &site.stepwell("run plan.toml --json --input [[]]").json(),
        "blocked",
        "out-of-fuel",
    );
    assert_stopped(
        &site.stepwell("run plan.toml --json --input [[1]]").says("is not of type").json(),
        "failed",
        "bad-input",
    );

    // The objection quotes the value, whose words must not be taken for the helper's.
    for words in ["temporarily unavailable", "out of memory"] {
        let input = json!([[words]]).to_string();
        let run = site.spawn_with(&["run", "plan.toml", "--json", "--input", &input]).finish();
        assert_stopped(&run.says(words).json(), "failed", "bad-input");
    }

    site.set_env("STEPWELL_CAP_SCHEMA_TIME", "1s");
    let deep = format!("{}1{}", "[".repeat(100), "]".repeat(100));
    let blocked =
        site.stepwell(&format!("run plan.toml --json --input {deep}")).says("STEPWELL_CAP_SCHEMA_");
    assert_stopped(&blocked.json(), "blocked", "limit");
}

#[test]
fn a_mistyped_cap_is_refused() {
    let site = Site::new();
    site.set_env("STEPWELL_CAP_COMPONNET", "1GiB");
    site.stepwell("list").exits(2).says("STEPWELL_CAP_COMPONNET").says("did you mean `component`?");
}
