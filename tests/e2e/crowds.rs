//! Many runs, large values and streams of acts harm no other run.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::support::{Api, Job, Server, Site, eventually, postgres};
use crate::{column, post};

const ECHO: &str = "steps = [{ id = 'echo', uses = 'std.echo', with = '${input}' }]";

fn count(site: &Site, query: &str) -> u64 {
    match &site.url {
        Some(url) => postgres::sql(url, query)[0].parse().unwrap(),
        None => site.database().query_row(query, [], |row| row.get::<_, i64>(0)).unwrap() as u64,
    }
}

/// Starts to store a batch that takes many transactions, and waits for the first of them.
fn begin_batch(site: &Site) -> Job {
    site.write("echo.toml", ECHO);
    site.write("inputs", "1\n".repeat(50_000));
    let batch = site.spawn("run echo.toml --inputs inputs --name b --detach");
    eventually("a part is stored", || {
        count(site, "SELECT count(*) FROM runs WHERE batch IS NOT NULL") > 0
    });
    batch
}

#[test]
fn a_pause_gets_in_while_a_batch_is_being_stored_and_harms_nobody() {
    let server = Server::agreeable();
    let site = Site::scripted(Some((&server, "")), "");
    let run = site.start(json!({ "rounds": 999_999, "ops": [post("x")] }));
    server.await_requests(1);
    let mut batch = begin_batch(&site);
    let paused = site.stepwell("pause r --json").exits(0).json();
    assert_eq!(
        count(&site, "SELECT count(*) FROM open_batches"),
        1,
        "the pause waited for the batch"
    );
    assert_eq!(column(&paused["history"], "action"), json!(["run", "pause"]));
    assert_eq!(paused["totals"]["effects"], server.count());
    run.finish().exits(3);
    assert!(!batch.has_ended());
}

#[test]
fn a_batch_that_is_killed_halfway_starts_no_run_and_frees_its_names() {
    let site = Site::new();
    site.create_store();
    let batch = begin_batch(&site);
    assert_eq!(site.stepwell("list --json").json(), json!([]));
    assert_eq!(site.stepwell("history --json").json(), json!([]));
    site.stepwell("show b-1").exits(2);
    batch.kill();

    site.write("inputs", "2\n".repeat(1200));
    site.stepwell("run echo.toml --inputs inputs --name b").exits(0);
    site.stepwell("prune --older-than 0s").exits(0).says("1200 runs");
    assert_eq!(count(&site, "SELECT count(*) FROM run_data"), 0);
}

#[test]
fn lists_and_event_streams_leave_large_outputs_in_the_store() {
    let site = Site::with_plan(
        "grants.dir.dir = '.'
         steps = [{ id = 'a', uses = 'std.read', with = { grant = 'dir', path = 'large' }, grants = ['dir'] }]",
    );
    site.write("large", "x".repeat(2 << 20));
    site.write("inputs", "1\n".repeat(25));
    let api = Api::serve(&site, "");
    let (mut events, before) = (api.events(), api.job.peak_mib());
    let lines =
        site.stepwell("run plan.toml --inputs inputs --name b --json").exits(0).json_lines();
    assert!(lines.iter().all(|run| run["output"]["text"].is_string()));

    let (_, event) = events.find(|(_, run)| run["status"] == "done").unwrap();
    let page = api.get("/api/runs").is(200).json();
    for run in page.as_array().unwrap().iter().chain([&event]) {
        assert_eq!((&run["output"], &run["output_bytes"]), (&Value::Null, &json!((2 << 20) + 11)));
    }
    let growth = api.job.peak_mib().zip(before).map(|(after, before)| after - before);
    assert!(growth < Some(25.0), "50 MiB of outputs took {growth:?} MiB");
    assert_eq!(api.get("/api/runs/b-1").json()["output"], lines[0]["output"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_bulk_act_takes_a_handful_of_threads() {
    let site = Site::with_plan(ECHO);
    site.write("inputs", "1\n".repeat(3000));
    site.stepwell("run plan.toml --inputs inputs --detach").exits(0);
    site.set_env("TOKIO_WORKER_THREADS", "2");
    for (act, status) in [
        ("pause --all --now", "paused"),
        ("resume --all --detach", "queued"),
        ("cancel --all", "cancelled"),
    ] {
        let (mut command, mut most) = (site.spawn(act), 0);
        eventually("the act has ended", || {
            let threads = std::fs::read_dir(format!("/proc/{}/task", command.pid()));
            most = most.max(threads.map_or(0, Iterator::count));
            command.has_ended()
        });
        command.finish().exits(0);
        assert!(most <= 24, "`{act}` took {most} threads");
        assert_eq!(
            count(&site, &format!("SELECT count(*) FROM runs WHERE status = '{status}'")),
            3000
        );
    }
}

#[test]
fn a_stream_of_signals_keeps_no_run_from_being_paused_or_taken_from_a_frozen_worker() {
    for is_frozen in [false, true] {
        let site = Site::scripted(None, "fuel = 9_000_000_000_000_000");
        site.set_env("STEPWELL_CAP_SIGNALS", "1000000");
        let run = site.start(json!({ "ops": [{ "log": "spinning" }, "spin-forever"] }));
        site.await_log("spinning");
        let (api, is_over) = (Api::serve(&site, ""), AtomicBool::new(false));
        if is_frozen {
            run.freeze();
        }
        let paused = std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    while !is_over.load(SeqCst) {
                        api.send("POST /api/runs/r/signal", r#"{"name":"noise"}"#);
                    }
                });
            }
            eventually("signals are coming", || site.show()["queued_signals"][9].is_string());
            let paused = site.stepwell("pause r --budget 1s --json");
            is_over.store(true, SeqCst);
            paused
        });
        assert_eq!(paused.exits(0).json()["status"], "paused");
    }
}
