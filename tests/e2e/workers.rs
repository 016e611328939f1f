//! Workers: taking over, handing back, and sharing one store.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::{Reply, Server, Signal, Site, eventually};
use crate::{column, post};

fn detach(site: &Site, input: &serde_json::Value, copies: usize) {
    site.write("inputs.jsonl", format!("{input}\n").repeat(copies));
    site.stepwell("run plan.toml --inputs inputs.jsonl --detach").exits(0);
}

fn count(site: &Site, status: &str) -> usize {
    site.stepwell(&format!("list --json --limit 1000 --status {status}"))
        .exits(0)
        .json()
        .as_array()
        .unwrap()
        .len()
}

#[test]
fn several_processes_create_and_share_one_store_without_a_lock_error() {
    let server = Server::agreeable();
    let site = Site::scripted(Some((&server, "")), "");
    let input = json!({ "rounds": 5, "ops": [post("x")] });
    site.write("inputs.jsonl", format!("{input}\n").repeat(20));
    let commands = [
        "run plan.toml --inputs inputs.jsonl",
        "run plan.toml --inputs inputs.jsonl --detach",
        "run plan.toml --inputs inputs.jsonl --name shared",
        "worker --until-idle",
        "list",
    ];
    let jobs: Vec<_> =
        commands.iter().chain(&commands).map(|command| site.spawn(command)).collect();
    for job in jobs {
        job.finish().exits(0);
    }
    for worker in [site.spawn("worker --until-idle"), site.spawn("worker --until-idle")] {
        worker.finish().exits(0);
    }
    assert_eq!(count(&site, "done"), 100);
    let keys: BTreeSet<_> =
        server.requests().iter().map(|request| request.key().to_owned()).collect();
    assert_eq!((keys.len(), server.count()), (500, 500));
}

#[test]
fn a_slow_run_stays_with_its_worker_and_moves_when_that_dies() {
    let server =
        Server::start(|request| if request.index == 0 { Reply::Hang } else { Reply::ok() });
    let site = Site::scripted(Some((&server, "repeat = 'keyed'")), "");
    let run = site.start(json!({ "ops": [post("slow")] }));
    server.await_requests(1);

    // The other worker shows that it has looked for work by doing some.
    let _other = site.spawn("worker");
    detach(&site, &json!({ "ops": [post("other")] }), 1);
    eventually("the other run is done", || count(&site, "done") == 1);
    let owner = site.show()["worker"].as_str().unwrap().to_owned();
    assert_eq!(owner.rsplit('-').nth(1).unwrap(), run.pid().to_string());
    assert_eq!(server.bodies(), ["slow", "other"]);

    run.kill();
    site.stepwell("wait r").exits(0);
    assert_eq!(server.bodies(), ["slow", "other", "slow"]);
}

#[test]
fn on_sigterm_a_worker_drains_and_hands_its_runs_back() {
    let (server, latch) = Server::holding(0);
    let site = Site::scripted(Some((&server, "")), "");
    detach(&site, &json!({ "rounds": 100, "ops": [post("{round}")] }), 3);
    let worker = site.spawn("worker --concurrency 2");
    server.await_requests(2);
    assert_eq!((count(&site, "running"), count(&site, "queued")), (2, 1));
    worker.signal(Signal::TERM);
    worker.await_note("draining");
    latch.open();
    worker.finish().exits(0);

    let runs = site.stepwell("list --json").json();
    assert_eq!(
        (column(&runs, "status"), column(&runs, "orphaned")),
        (json!(vec!["queued"; 3]), json!(vec![false; 3]))
    );
    site.stepwell("worker --until-idle").exits(0);
    assert_eq!((count(&site, "done"), server.count()), (3, 300));
}

#[test]
fn a_worker_logs_that_a_step_has_begun_to_wait_for_approval() {
    let site = Site::with_plan("steps = [{ id = 'ship', uses = 'std.echo', approve = true }]");
    let id = site.stepwell("run plan.toml --detach").exits(0).stdout;
    let log = site.stepwell("worker --until-idle").exits(0).stderr;
    let line = format!("step waiting for approval run={} step=\"ship\"", id.trim());
    assert_eq!(log.matches(&line).count(), 1, "{log}");
}

#[test]
fn a_sleeping_run_holds_no_slot_and_no_worker() {
    let site =
        Site::with_plan("steps = [{ id = 'nap', uses = 'std.sleep', with.ms = '${input}' }]");
    detach(&site, &json!(3_600_000), 3);
    detach(&site, &json!(1500), 1);
    site.stepwell("worker --concurrency 1 --until-idle").exits(0);
    let runs = site.stepwell("list --json").json();
    assert_eq!(column(&runs, "status"), json!(["done", "waiting", "waiting", "waiting"]));
    assert_eq!(column(&runs, "orphaned"), json!(vec![false; 4]));

    site.write("inputs.jsonl", "3600000\n1\n");
    let _batch = site.spawn("run plan.toml --inputs inputs.jsonl --concurrency 1");
    eventually("the short sleep has passed the long one", || count(&site, "done") == 2);
}

#[test]
fn fifty_orphans_finish_although_the_store_fails_while_they_are_recovered() {
    let server =
        Server::start(|request| if request.index < 50 { Reply::Hang } else { Reply::ok() });
    let site = Site::scripted(Some((&server, "repeat = 'keyed'")), "");
    detach(&site, &json!({ "ops": [post("x")] }), 50);
    let doomed = site.spawn("worker --concurrency 50");
    server.await_requests(50);
    doomed.kill();

    site.begin_outage("steps");
    let worker = site.spawn("worker");
    worker.await_note("outage");
    site.end_outage();
    eventually("all are done", || count(&site, "done") == 50);
    assert_eq!(server.count(), 100);
}

#[test]
fn a_deposed_worker_does_not_go_on_reading_when_it_thaws() {
    let (server, latch) = Server::holding(0);
    let site = Site::scripted(Some((&server, "")), "");
    let look = crate::call("GET", "http://api.grant/", "");
    let run = site.start(json!({ "ops": [look, look] }));
    server.await_requests(1);
    run.freeze();
    site.stepwell("pause r --budget 1s").exits(0);
    latch.open();
    run.signal(Signal::CONT);
    run.finish().exits(3);
    assert_eq!(server.count(), 1);
}

#[test]
fn only_without_a_live_worker_is_one_advised() {
    let site = Site::with_plan("steps = [{ id = 'a', uses = 'std.sleep', with.ms = 3_600_000 }]");
    site.stepwell("run plan.toml --name r --detach").exits(0).says("stepwell worker");
    let worker = site.spawn("worker");
    site.await_status("waiting");
    assert!(!site.stepwell("run plan.toml --detach").exits(0).all().contains("stepwell worker"));
    worker.kill();
    site.stepwell("run plan.toml --detach").exits(0).says("stepwell worker");
}
