//! Pause and cancel: the three stages, signals, and the races.

use std::time::Duration;

use serde_json::json;

use crate::support::{Latch, Reply, Server, Signal, Site, eventually};
use crate::{assert_stopped, column, post, text};

#[test]
fn a_run_paused_in_the_middle_resumes_in_a_new_process_and_each_write_is_seen_once() {
    let (server, latch) = Server::holding(2);
    let site = Site::scripted(Some((&server, "")), "");
    let run = site.start(json!({ "rounds": 3, "ops": [post("{round}a"), post("{round}b")] }));
    server.await_requests(3);
    let pause = site.spawn("pause r --json --reason incident-7");
    site.await_status("pausing");
    latch.open();

    let paused = pause.finish().exits(0).says("stepwell resume r").json();
    assert_eq!(run.finish().exits(3).json(), paused);
    assert_eq!(
        server.bodies(),
        ["0a", "0b", "1a", "1b"],
        "the round in flight runs to its checkpoint"
    );
    assert_eq!((&paused["status"], &paused["worker"]), (&json!("paused"), &json!(null)));
    assert_eq!(
        (&paused["steps"][0]["status"], &paused["steps"][0]["rounds"]),
        (&json!("paused"), &json!(2))
    );
    let millis = |layer: &str| paused["pause"][format!("{layer}_ms")].as_u64().unwrap();
    assert_eq!(millis("total"), millis("signal") + millis("drain") + millis("checkpoint"));
    assert_eq!(millis("budget"), 30_000);
    assert_eq!(column(&paused["history"], "action"), json!(["run", "pause"]));
    assert_eq!(paused["history"][1]["reason"], "incident-7");
    assert!(text(&paused["history"][1]["actor"]).starts_with("tester@"));

    site.stepwell("pause r").exits(0);
    site.stepwell("resume r").exits(0);
    assert_eq!(server.bodies(), ["0a", "0b", "1a", "1b", "2a", "2b"]);
}

#[test]
fn a_pause_that_took_hold_does_not_wait_for_a_later_one() {
    let latch = Latch::default();
    let first_answer = latch.clone();
    let server = Server::start(move |request| {
        first_answer.pass();
        if request.index == 0 { Reply::ok() } else { Reply::Hang }
    });
    let site = Site::scripted(Some((&server, "timeout = '1h'")), "timeout = '1h'");
    let run = site.start(json!({ "rounds": 2, "ops": [post("{round}")] }));
    server.await_requests(1);
    let first = site.spawn("pause r --budget 10m");
    site.await_status("pausing");
    // Once another has written, the first command holds no lock.
    site.stepwell("signal r any").exits(0);
    first.freeze();
    latch.open();
    run.finish().exits(3);

    let _resumed = site.spawn("resume r");
    server.await_requests(2);
    let _second = site.spawn("pause r --budget 10m");
    site.await_status("pausing");
    first.signal(Signal::CONT);
    first.finish().exits(0);
}

#[test]
fn pause_now_lets_the_effect_in_flight_finish_and_starts_no_other() {
    let (server, latch) = Server::holding(0);
    let site = Site::scripted(Some((&server, "")), "");
    let run =
        site.start(json!({ "ops": [{ "log": "once" }, post("{now} {random}"), post("second")] }));
    server.await_requests(1);
    let pause = site.spawn("pause r --now --json");
    site.await_status("pausing");
    latch.open();

    assert_eq!(column(&pause.finish().exits(0).json()["effects"], "status"), json!(["done"]));
    run.finish().exits(3);
    assert_eq!(server.count(), 1);

    let done = site.stepwell("resume r --json").exits(0).json();
    assert_eq!(server.bodies()[1..], ["second"]);
    assert_eq!(done["steps"][0]["attempts"], 1, "a pause is no attempt");
    assert_eq!(site.stepwell("logs r").stdout.matches("once").count(), 1);
}

#[test]
fn a_spinning_step_is_cut_at_once_with_now_and_otherwise_at_two_thirds_of_the_budget() {
    for (flags, expected_ms) in [("--now", 0..2000), ("--budget 6s", 4000..6000)] {
        let site = Site::scripted(None, "fuel = 9_000_000_000_000_000");
        let run = site.start(json!({ "ops": [{ "log": "spinning" }, "spin-forever"] }));
        site.await_log("spinning");
        let paused = site.stepwell(&format!("pause r --json {flags}")).exits(0).json();
        run.finish().exits(3);
        assert!(expected_ms.contains(&paused["pause"]["total_ms"].as_u64().unwrap()), "{paused}");
        assert_eq!(paused["totals"]["fuel"], 0, "a cut attempt is not charged");
    }
}

#[test]
fn a_call_that_hangs_is_dropped_by_the_end_of_the_budget_and_named_as_in_doubt() {
    for (verb, code) in [("pause", 3), ("cancel", 4)] {
        let server = Server::start(|_| Reply::Hang);
        let site = Site::scripted(Some((&server, "")), "");
        let run = site.start(json!({ "ops": [post("x")] }));
        server.await_requests(1);
        let key = server.requests()[0].key()[..8].to_owned();

        site.stepwell(&format!("{verb} r --budget 1s")).exits(0).says("in doubt").says(&key);
        assert_eq!(
            column(&run.finish().exits(code).json()["effects"], "status"),
            json!(["in-doubt"])
        );
        if verb == "pause" {
            assert_stopped(
                &site.stepwell("resume r --json").exits(5).json(),
                "blocked",
                "in-doubt",
            );
        } else {
            site.stepwell(&format!("resolve r {key} --resend")).exits(1).says("cancelled");
            site.stepwell(&format!("resolve r {key} --done")).exits(0).says("wrote");
        }
        assert_eq!(server.count(), 1);
    }
}

#[test]
fn cancel_after_a_write_lists_it_and_nothing_else_runs() {
    let server = Server::agreeable();
    let site = Site::with_plan(&format!(
        "grants.api = {{ http = '{}', methods = ['POST'] }}
         steps = [
           {{ id = 'first', uses = 'std.http', with = {{ url = 'http://api.grant/first', body = '' }}, grants = ['api'] }},
           {{ id = 'nap', uses = 'std.sleep', with = {{ ms = 3_600_000 }} }},
           {{ id = 'second', uses = 'std.http', with = {{ url = 'http://api.grant/second', body = '' }}, grants = ['api'] }},
         ]",
        server.url
    ));
    let run = site.start(json!({}));
    site.await_status("waiting");
    site.stepwell("cancel r")
        .exits(0)
        .says("cancelled")
        .says(&format!("POST {}/first", server.url));

    let cancelled = run.finish().exits(4).json();
    assert_eq!(column(&cancelled["steps"], "status"), json!(["done", "cancelled", "pending"]));
    assert_eq!(column(&cancelled["effects"], "write"), json!([true]));
    site.stepwell("resume r").exits(4);
    site.stepwell("resume r --detach").exits(1).says("final");
    site.stepwell("pause r").exits(1);
    site.stepwell("cancel r").exits(0);
    site.stepwell("worker --until-idle").exits(0);
    site.stepwell("wait r").exits(4);
    assert_eq!(server.count(), 1);
}

#[test]
fn a_stop_that_loses_the_race_with_completion_says_so() {
    for verb in ["pause r", "cancel r"] {
        let (server, latch) = Server::holding(0);
        let site = Site::scripted(Some((&server, "")), "");
        let run = site.start(json!({ "ops": [post("last")] }));
        server.await_requests(1);
        let stop = site.spawn(verb);
        site.await_status(if verb == "pause r" { "pausing" } else { "cancelling" });
        latch.open();
        stop.finish().exits(1).says("already finished");
        run.finish().exits(0);
        site.stepwell(verb).exits(1).says("already finished");
        assert_eq!(site.show()["status"], "done");
    }
}

#[test]
fn a_cancel_overtakes_a_pause_that_is_draining() {
    let site = Site::scripted(None, "fuel = 9_000_000_000_000_000");
    let run = site.start(json!({ "ops": [{ "log": "spinning" }, "spin-forever"] }));
    site.await_log("spinning");
    let pause = site.spawn("pause r --budget 1h");
    site.await_status("pausing");
    site.stepwell("cancel r --now").exits(0);
    pause.finish().exits(1).says("was cancelled");
    run.finish().exits(4);
}

#[test]
fn cancels_around_the_last_step_agree_with_the_store() {
    let server = Server::agreeable();
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..20 {
        let site = Site::scripted(Some((&server, "")), "");
        let before = server.count();
        let run = site.start(json!({ "rounds": rng.u32(1..12), "ops": [post("x")] }));
        server.await_requests(before + 1);
        let cancel = site.stepwell("cancel r --json");
        let (status, code) = if cancel.code == Some(0) { ("cancelled", 4) } else { ("done", 0) };
        assert_eq!(cancel.json()["status"], status);
        let stored = run.finish().exits(code).json();
        assert_eq!(stored["totals"]["effects"], server.count() - before);
    }
}

#[test]
fn nothing_starts_after_a_pause_at_any_of_a_hundred_moments() {
    let server = Server::agreeable();
    let site = Site::scripted(Some((&server, "")), "");
    let mut rng = fastrand::Rng::with_seed(4);
    let mut run =
        site.start(json!({ "rounds": 999_999, "ops": [post("{round}a"), post("{round}b")] }));
    for _ in 0..100 {
        server.await_requests(server.count() + 1);
        std::thread::sleep(Duration::from_micros(rng.u64(..2000)));
        let paused = site
            .stepwell(if rng.bool() { "pause r --json" } else { "pause r --json --now" })
            .exits(0)
            .json();
        assert_eq!(paused["totals"]["effects"], server.count());
        assert_eq!(run.finish().exits(3).json(), paused);
        assert_eq!(paused["totals"]["effects"], server.count());
        run = site.spawn("resume r --json");
    }
    drop(run);
    let expected = (0..).flat_map(|round| [format!("{round}a"), format!("{round}b")]);
    assert!(server.bodies().into_iter().zip(expected).all(|(seen, expected)| seen == expected));
}

#[test]
fn ctrl_c_and_sigterm_pause_and_a_second_one_means_now() {
    for signal in [Signal::INT, Signal::TERM] {
        let site = Site::scripted(None, "fuel = 9_000_000_000_000_000");
        let run = site.start(json!({ "ops": [{ "log": "spinning" }, "spin-forever"] }));
        site.await_log("spinning");
        run.signal(signal);
        site.await_status("pausing");
        // Signals that come at once are one.
        std::thread::sleep(std::time::Duration::from_millis(150));
        run.signal(signal);
        let paused = run.finish().exits(3).says("stepwell resume r").json();
        assert_eq!(
            column(&paused["history"], "action"),
            json!(["run", "pause (signal)", "pause --now (signal)"])
        );
    }
}

#[test]
fn ctrl_c_pauses_every_run_of_a_batch_also_those_in_the_queue() {
    let site = Site::with_plan("steps = [{ id = 'count', uses = 'probe.count', with = 999_999 }]");
    site.write("inputs.jsonl", "1\n2\n3\n4\n5\n");
    let batch = site.spawn("run plan.toml --inputs inputs.jsonl --concurrency 2 --json");
    eventually("two are running", || {
        site.stepwell("list --status running --json").json()[1].is_object()
    });
    batch.signal(Signal::INT);
    let lines = batch.finish().exits(3).json_lines();
    assert_eq!(column(&lines.into(), "status"), json!(vec!["paused"; 5]));
}

#[test]
fn a_run_whose_worker_is_dead_is_paused_without_one() {
    let server = Server::start(|_| Reply::Hang);
    let site = Site::scripted(Some((&server, "")), "");
    let run = site.start(json!({ "ops": [post("x")] }));
    server.await_requests(1);
    run.kill();
    site.stepwell("show r").exits(0).says("its worker has died").says("in doubt");

    let paused = site.stepwell("pause r --budget 1h --json").exits(0).json();
    assert_eq!(
        (&paused["status"], &paused["effects"][0]["status"]),
        (&json!("paused"), &json!("in-doubt"))
    );
}

#[test]
fn a_frozen_worker_is_deposed_and_changes_nothing_when_it_thaws() {
    let (server, latch) = Server::holding(0);
    let site = Site::scripted(Some((&server, "")), "");
    let run = site.start(json!({ "ops": [post("first"), post("second")] }));
    server.await_requests(1);
    run.freeze();
    let paused = site.stepwell("pause r --budget 500ms --json").exits(0).json();
    assert_eq!(column(&paused["effects"], "status"), json!(["in-doubt"]));
    assert!(text(&paused["history"][2]["action"]).starts_with("depose"));

    latch.open();
    run.signal(Signal::CONT);
    run.finish().exits(3);
    assert_eq!(site.show(), paused);
    assert_eq!(server.bodies(), ["first"]);
}

#[test]
fn a_worker_that_is_frozen_with_the_stores_lock_is_killed() {
    let site = Site::with_plan("steps = [{ id = 'count', uses = 'probe.count', with = 999_999 }]")
        .on_sqlite();
    let run = site.start(json!({}));
    site.await_status("running");
    let database = site.database();
    database.busy_timeout(Duration::ZERO).unwrap();
    eventually("it is frozen in a commit", || {
        run.freeze();
        // Frozen while it restarts the WAL, it would keep readers out too.
        let can_read = database.execute_batch("SELECT 1 FROM runs WHERE FALSE").is_ok();
        let is_in_commit = can_read && database.execute_batch("BEGIN IMMEDIATE; ROLLBACK").is_err();
        if !is_in_commit {
            run.signal(Signal::CONT);
        }
        is_in_commit
    });
    let paused = site.stepwell("pause r --budget 1s --json").exits(0).says("killing worker").json();
    assert_eq!((&paused["status"], run.finish().code), (&json!("paused"), None));
}

#[test]
fn a_cancel_stays_final_if_both_its_worker_and_its_operator_die() {
    let server = Server::start(|_| Reply::Hang);
    let site = Site::scripted(Some((&server, "repeat = 'safe'")), "");
    let run = site.start(json!({ "ops": [post("x")] }));
    server.await_requests(1);
    let cancel = site.spawn("cancel r --budget 1h");
    site.await_status("cancelling");
    cancel.kill();
    run.kill();
    site.stepwell("resume r").exits(4);
    assert_eq!(server.count(), 1);
}
