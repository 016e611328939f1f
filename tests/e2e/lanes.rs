//! Lanes: one part of all runs is held or limited while the rest goes on.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::support::{Reply, Server, Signal, Site, eventually};
use crate::{advised, advised_with, column, plan_with, post, posting, statuses};

fn lane(site: &Site, name: &str) -> Value {
    let lanes = site.stepwell("lane list --json").exits(0).json();
    lanes.as_array().unwrap().iter().find(|lane| lane["name"] == name).unwrap().clone()
}

fn seen(server: &Server, body: &str) -> usize {
    server.bodies().iter().filter(|seen| *seen == body).count()
}

/// A step that ingests and, beside it, one that reviews. Each has this many rounds.
fn pipeline(server: &Server, rounds: u32) -> Site {
    let step =
        |id: &str| format!("id = '{id}', needs = [], {}, with.rounds = {rounds}", posting(&[id]));
    Site::with_plan(&plan_with(server, &[step("ingest"), step("review") + ", lane = 'review'"]))
}

#[test]
fn the_review_lane_of_one_run_stops_while_its_ingestion_goes_on() {
    let server = Server::agreeable();
    let site = pipeline(&server, 900_000);
    let run = site.start(json!({}));
    eventually("reviews are posted", || seen(&server, "review") > 2);
    let paused = site.stepwell("lane pause review --reason spam --json").exits(0);
    assert!(paused.json()["pause"]["total_ms"].is_u64() && paused.json()["running"] == 0);

    let (reviews, ingested) = (seen(&server, "review"), seen(&server, "ingest"));
    eventually("ingestion goes on", || seen(&server, "ingest") > ingested + 20);
    assert_eq!(seen(&server, "review"), reviews);
    assert_eq!(
        statuses(&site.stepwell("show r --json").json()),
        ["ingest:running", "review:waiting"]
    );
    let listed = lane(&site, "review");
    assert_eq!((&listed["waiting"], &listed["recent_writes"]), (&json!(1), &json!(reviews)));
    site.stepwell("history").says("lane pause review").says("spam");

    site.follow(&advised_with(&paused, "lane resume")).exits(0);
    eventually("reviews go on", || seen(&server, "review") > reviews);
    drop(run);
}

#[test]
fn a_lane_stays_stopped_for_200_runs_and_across_a_worker_restart() {
    let server = Server::agreeable();
    let site = pipeline(&server, 1);
    site.stepwell("lane pause review").exits(0).says("no lane `review` in the store yet");
    site.write("inputs.jsonl", "{}\n".repeat(200));
    site.stepwell("run plan.toml --inputs inputs.jsonl --name n --detach").exits(0);
    let worker = site.spawn("worker");
    server.await_requests(100);
    worker.signal(Signal::TERM);
    worker.finish().exits(0);
    site.stepwell("worker --until-idle").exits(0);
    assert_eq!((seen(&server, "ingest"), seen(&server, "review")), (200, 0));
    assert_eq!(
        column(&site.stepwell("list --limit 200 --json").json(), "waits_for"),
        json!(vec!["lane"; 200])
    );
    assert_eq!(lane(&site, "review")["waiting"], 200);

    site.follow(&advised(&site.stepwell("show n-7"))).exits(0).says("lane review: open");
    site.stepwell("worker --until-idle").exits(0);
    assert_eq!((seen(&server, "ingest"), seen(&server, "review")), (200, 200));
}

#[test]
fn a_pause_for_one_run_leaves_the_others_alone() {
    let server = Server::agreeable();
    let site = pipeline(&server, 1);
    site.stepwell("run plan.toml --name r --detach").exits(0);
    site.stepwell("lane pause review --run r").exits(0);
    site.stepwell("run plan.toml").exits(0);
    let run = site.spawn("resume r");
    run.await_note("waiting for its lane review");
    site.stepwell("lane resume review").exits(0).says("paused for 1 run").says("--run r");
    assert_eq!(seen(&server, "review"), 1);

    site.stepwell("lane pause review").exits(0);
    site.stepwell("lane resume review --run r").exits(1).says("lane review: paused");
    site.stepwell("lane resume review").exits(0);
    run.finish().exits(0);
}

#[test]
fn a_limit_holds_across_workers() {
    let (flying, most) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let peak = most.clone();
    let server = Server::start(move |request| {
        match request.body.as_str() {
            "enter" => peak.fetch_max(flying.fetch_add(1, SeqCst) + 1, SeqCst),
            _ => flying.fetch_sub(1, SeqCst),
        };
        Reply::ok()
    });
    let site = Site::scripted(Some((&server, "")), "");
    let script = json!({ "ops": [post("enter"), { "spin": 200_000 }, post("leave")], "rounds": 2, "sleep_ms": 1 });
    site.write("inputs.jsonl", format!("{script}\n").repeat(30));
    site.stepwell("run plan.toml --inputs inputs.jsonl --detach").exits(0);
    site.stepwell("lane limit plan/main 3").exits(0);
    let _workers = [site.spawn("worker --concurrency 8"), site.spawn("worker --concurrency 8")];
    site.stepwell("run plan.toml --inputs inputs.jsonl").exits(0);
    server.await_requests(240);
    assert!((2..=3).contains(&most.load(SeqCst)), "{most:?}");
}

#[test]
fn the_room_of_a_killed_run_goes_to_the_next() {
    let site = Site::scripted(None, "fuel = 9_000_000_000_000");
    let hog = site.start(json!({ "ops": [{ "log": "spinning" }, "spin-forever"] }));
    site.await_log("spinning");
    site.stepwell("lane limit plan/main 1").exits(0);
    let next = site.spawn(r#"run plan.toml --input {"ops":[]}"#);
    next.await_note("waiting for its lane plan/main");
    let waiting = site.stepwell("list --status waiting --json").json()[0]["id"].clone();
    site.stepwell(&format!("show {}", crate::text(&waiting))).says("lane limit plan/main none");
    hog.kill();
    next.finish().exits(0);
    assert!(site.stepwell("lane limit plan/main none --json").exits(0).json()["limit"].is_null());
}

#[test]
fn a_lane_is_drained_within_its_budget_and_the_report_names_what_is_in_doubt() {
    let server =
        Server::start(|request| if request.index == 0 { Reply::Hang } else { Reply::ok() });
    let site = Site::scripted(Some((&server, "repeat = 'keyed'")), "");
    let run = site.start(json!({ "ops": [post("a"), post("b")] }));
    server.await_requests(1);
    let paused =
        site.stepwell("lane pause plan/main --budget 2s --json").exits(0).says("in doubt").json();
    assert_eq!(column(&paused["effects"], "key"), json!([server.requests()[0].key()]));
    assert_eq!(site.show()["steps"][0]["waits_for"], "lane");

    site.stepwell("lane resume plan/main").exits(0);
    run.finish().exits(0);
    assert_eq!(server.bodies(), ["a", "a", "b"]);
    assert_eq!(server.requests()[0].key(), server.requests()[1].key());
}

#[test]
fn a_frozen_worker_loses_its_round_to_a_lane_pause_and_sends_nothing_when_it_thaws() {
    let (server, latch) = Server::holding(0);
    let site = Site::scripted(Some((&server, "")), "");
    let run = site.start(json!({ "ops": [post("a"), post("b")] }));
    server.await_requests(1);
    run.freeze();
    site.stepwell("lane pause plan/main --budget 1s")
        .exits(0)
        .says("in doubt")
        .says("did not answer");
    site.stepwell("history r").says("depose worker");

    latch.open();
    run.signal(Signal::CONT);
    run.await_note("the run was taken from this worker");
    run.await_note("waiting for its lane");
    assert_eq!(server.bodies(), ["a"]);
}

#[test]
fn an_unknown_lane_is_named_with_the_near_one() {
    let site = pipeline(&Server::agreeable(), 1);
    site.stepwell("run plan.toml --name r --detach").exits(0);
    for command in
        ["lane pause reveiw", "lane resume reveiw", "lane limit reveiw 1", "effects --lane reveiw"]
    {
        site.stepwell(command).exits(2).says("no lane `reveiw`").says("did you mean `review`?");
    }
    site.stepwell("lane pause ingest")
        .exits(2)
        .says("did you mean `plan/ingest`? If not, add --new");
    site.stepwell("lane pause other --run r").exits(2).says("the run's plan");
    site.stepwell("lane limit review 0").exits(2).says("use `lane pause`");
    assert_eq!(column(&site.stepwell("lane list --json").json(), "paused"), json!([false, false]));
    site.stepwell("lane pause ingest --new").exits(0);
}

#[test]
fn a_step_or_a_plan_is_not_taken_for_a_new_lane() {
    let site = Site::with_plan(
        "steps = [{ id = 'post', uses = 'std.echo', lane = 'review' }, { id = 'b', uses = 'std.echo' }]",
    );
    site.stepwell("run plan.toml").exits(0);
    for name in ["post", "plan/post", "plan/review"] {
        site.stepwell(&format!("lane pause {name}")).exits(2).says("did you mean `review`?");
    }
    for name in ["plan", "plan/*", "*"] {
        site.stepwell(&format!("lane pause {name}")).exits(2).says("`plan/b`, `review`");
    }
}

#[test]
fn an_amendment_moves_a_step_that_is_under_way_out_of_a_paused_lane() {
    let site = Site::scripted(None, "lane = 'old'");
    let run = site.start(json!({ "ops": [], "rounds": 2, "signals": ["go"] }));
    run.await_note("waiting for the signal");
    site.stepwell("lane pause old --run r --reason spam").exits(0);
    site.stepwell("signal r go").exits(0);
    run.await_note("waiting for its lane old");
    run.kill();
    site.stepwell("lane list").says("tester@").says("spam");
    site.edit_plan("'old'", "'new'");
    assert_eq!(
        site.stepwell("resume r --amend plan.toml --json").exits(0).json()["steps"][0]["lane"],
        "new"
    );
    site.stepwell("lane resume old --run r").exits(0);
}
