//! `drill`.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Reply, Server, Signal, Site, eventually};
use crate::{call, column, in_round, plan_with, post, posting, text};

#[track_caller]
fn passed(site: &Site, flags: &str) -> Value {
    let drill = site.stepwell(&format!("drill --json {flags}")).exits(0).json();
    assert_eq!((&drill["passed"], &drill["failures"]), (&drill["cases"], &json!([])));
    drill
}

#[test]
fn every_fault_strikes_at_every_boundary_and_nothing_outside_is_touched() {
    for (repeat, doubtful) in [("ask", 1), ("keyed", 0)] {
        let server =
            Server::start(|request| Reply::new(201, request.index).header("location", "/1"));
        let site = Site::scripted(Some((&server, &format!("repeat = '{repeat}'"))), "");
        let ops = [
            post("{now} {random}"),
            json!({ "append": ["f", "{last} {now}"] }),
            call("GET", "http://api.grant/", ""),
        ];
        let run = site.run(json!({ "ops": ops })).exits(0).json();
        let written = site.read("files/f");

        let drill = passed(&site, "--from r");
        // Before and after: the start, two intents, three sends, two outcomes and the checkpoint.
        assert_eq!(drill["cases"], 2 * 9 * 4);
        assert_eq!(
            column(&drill["needs_operator"], "key"),
            json!(vec![&run["effects"][0]["key"]; doubtful])
        );
        assert_eq!((server.count(), site.read("files/f"), site.show()), (2, written, run));
    }
}

#[test]
fn sleeps_signals_approvals_checks_leases_skips_and_retries_are_played_too() {
    let server = Server::start(|request| {
        Reply::new(if request.body == "flaky" && request.index < 3 { 503 } else { 200 }, "")
    });
    let steps = [
        format!("id = 'flaky', {}, backoff = '1ms', requires = ['up']", posting(&["flaky"])),
        format!("id = 'hear', needs = [], {}, with.rounds = 3, with.signals = ['go'], with.sleep_ms = 1500", posting(&["{wake}"])),
        "id = 'lock', needs = ['flaky', 'hear'], uses = 'probe.script', with = { ops = [{ in-round = [0, { hold = ['l', 1, true] }] }, { say = '{expired}' }], rounds = 2, sleep_ms = 5 }".to_owned(),
        "id = 'broken', uses = 'probe.script', with.ops = [{ fail = 'no' }]".to_owned(),
        format!("id = 'last', approve = true, {}", posting(&["got ${steps.broken}"])),
    ];
    let check =
        "checks.up = { uses = 'probe.exists', with = 'http://api.grant/', grants = ['api'] }";
    let site = Site::with_plan(&format!(
        "{check}\n{}",
        plan_with(&server, &steps).replace("'POST'] }", "'POST'], repeat = 'keyed' }")
    ));
    site.stepwell("run plan.toml --name r --detach").exits(0);
    site.stepwell("signal r go 7").exits(0);
    site.stepwell("resume r").exits(1);
    site.stepwell("drill --from r --max-cases 20").exits(0).says("the run is failed");
    site.stepwell("skip r broken").exits(0);
    let run = site.spawn("resume r");
    run.await_note("waiting for approval");
    site.stepwell("approve r last").exits(0);
    run.finish().exits(0);

    let sent = server.count();
    assert!(passed(&site, "--from r")["cases"].as_u64() > Some(200));
    assert_eq!(server.count(), sent);
}

#[test]
fn a_live_drill_performs_the_plan_once_with_a_pause_between_all_rounds() {
    let server = Server::agreeable();
    let steps = [
        format!("id = 'a', {}, with.rounds = 2", posting(&["a{round}"])),
        format!("id = 'b', {}", posting(&["b"])),
    ];
    let site = Site::with_plan(&plan_with(&server, &steps));
    site.stepwell("drill plan.toml").exits(2).says("for real; add --live");
    passed(&site, "plan.toml --live --name r");
    assert_eq!(server.bodies(), ["a0", "a1", "b"]);
    assert_eq!(
        column(&site.show()["history"], "action"),
        json!(["run", "pause (drill)", "resume", "pause (drill)", "resume"])
    );
}

#[test]
fn a_live_drill_does_not_lift_an_operators_pause() {
    let site =
        Site::with_plan("steps = [{ id = 'a', uses = 'std.await-signal', with.name = 'go' }]");
    let drill = site.spawn("drill plan.toml --live --name r");
    drill.await_note("waiting for the signal");
    site.stepwell("pause r").exits(0);
    drill.finish().exits(3).says("stepwell drill --from r");
}

#[test]
fn a_sample_follows_its_seed() {
    let site = Site::scripted(None, "");
    site.run(json!({ "ops": [{ "append": ["f", "x"] }], "rounds": 3 })).exits(0);
    let sample = |seed| passed(&site, &format!("--from r --max-cases 9 --seed {seed}"));
    let first = sample(1);
    assert!(first["cases"] == 9 && first["possible_cases"] == 104 && first == sample(1));
    assert_ne!(first["boundaries"], sample(2)["boundaries"]);
    assert_eq!(passed(&site, "--from r --case crash:after-send:main@2.0")["cases"], 1);
    site.stepwell("drill --from r --case crash:after-sned:main@2.0")
        .exits(2)
        .says("did you mean `crash:after-send:main@2.0`?");
}

#[test]
fn a_failure_comes_with_a_command_that_reproduces_it_and_is_remembered() {
    let site = Site::scripted(None, "");
    site.run(json!({ "ops": [in_round(1, json!({ "append": ["f", "x"] }))], "rounds": 2 }))
        .exits(0);
    site.sql("UPDATE effects SET request = key");
    let failed = site.stepwell("drill --from r --json").exits(1).says("FAILED").json();
    site.follow(text(&failed["failures"][0]["command"]))
        .exits(1)
        .says("effect main@1.0")
        .says("is not what the recording has");
    site.stepwell("doctor").exits(0).says("failed its latest drill");
    assert_eq!(site.read("files/f"), "x");
}

#[test]
fn slow_rounds_are_measured_against_the_pause_budget() {
    let server = Server::start(|_| {
        std::thread::sleep(Duration::from_millis(300));
        Reply::ok()
    });
    let site = Site::scripted(Some((&server, "")), "");
    // The attempt that ends the round is answered from the ledger, at once.
    let run = site.start(json!({ "ops": [in_round(1, post("x"))], "rounds": 3 }));
    server.await_requests(1);
    site.stepwell("pause r --now");
    run.finish();
    site.stepwell("resume r").exits(0);
    let slowest = |budget| {
        passed(&site, &format!("--from r --max-cases 1 --budget {budget}"))["pause_budget"]["slowest"][0].clone()
    };
    assert_eq!(
        column(&passed(&site, "--from r --max-cases 1")["needs_operator"], "round"),
        json!([1])
    );
    let (tight, ample) = (slowest("200ms"), slowest("1h"));
    assert_eq!(
        [&tight["split"], &tight["outlasts_pause"], &ample["split"], &ample["outlasts_pause"]],
        [true, true, false, false]
    );
}

#[test]
fn a_run_with_no_round_behind_it_cannot_be_drilled() {
    let site = Site::with_plan("steps = [{ id = 'a', uses = 'std.echo' }]");
    site.stepwell("run plan.toml --name r --detach").exits(0);
    site.stepwell("drill --from r").exits(1).says("nothing to drill");
}

#[test]
fn waits_that_share_a_name_or_never_ended_raise_no_false_alarm() {
    let site = Site::with_plan(
        "checks.c = { uses = 'std.await-signal', with.name = 'clear' }
         steps = [
           { id = 'early', uses = 'std.await-signal', with = { name = 'go', timeout_ms = 1 }, requires = ['c'] },
           { id = 'late', uses = 'std.await-signal', with.name = 'go', needs = [] },
           { id = 'never', uses = 'std.await-signal', with.name = 'never' },
         ]",
    );
    let run = site.start(json!({}));
    run.await_note("late: waiting");
    (0..2).for_each(|_| drop(site.stepwell("signal r clear").exits(0)));
    run.await_note("early: done");
    site.stepwell("signal r go 1").exits(0);
    run.await_note("never: waiting");
    site.stepwell("cancel r").exits(0);
    passed(&site, "--from r");
}

#[test]
fn a_step_keeps_the_input_that_it_had_before_another_was_restarted() {
    let site = Site::with_plan(
        "steps = [
           { id = 'a', uses = 'probe.script', with.ops = [{ say = '{random}' }] },
           { id = 'b', uses = 'std.echo', with = '${steps.a}' },
           { id = 'c', uses = 'probe.script', with.ops = [{ fail = 'no' }] },
         ]",
    );
    site.run(json!({})).exits(1);
    site.stepwell("resume r --restart a").exits(1);
    passed(&site, "--from r");
}

#[test]
fn an_interrupted_drill_leaves_nothing_behind() {
    let site = Site::with_plan("steps = [{ id = 'a', uses = 'probe.count', with = 200 }]");
    site.run(json!({})).exits(0);
    site.write("scratch/.keep", "");
    site.set_env("TMPDIR", site.path("scratch"));
    let (drill, files) =
        (site.spawn("drill --from r"), || site.path("scratch").read_dir().unwrap().count());
    eventually("a case is being played", || files() > 1);
    drill.signal(Signal::INT);
    drill.finish().exits(2).says("no verdict");
    assert_eq!(files(), 1);
    site.stepwell("doctor").says("never been drilled");
}

/// How many cases of a fault a drill has played.
fn cases_of(drill: &Value, fault: &str) -> u64 {
    drill["boundaries"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|row| row[fault]["cases"].as_u64())
        .sum()
}

#[test]
fn an_undo_is_drilled_from_where_its_run_had_ended() {
    for is_cancelled in [false, true] {
        let server = Server::agreeable();
        let undo = posting(&["undo ${steps.b.0} ${state}"]);
        let steps = [
            "id = 'a', uses = 'std.echo', undo.uses = 'std.echo'".to_owned(),
            format!(
                "id = 'b', uses = 'probe.script', with = {{ ops = [{{ say = 'hi' }}], rounds = 2, signals = ['go'], state_bytes = 3 }}, undo = {{ {undo} }}"
            ),
        ];
        let site = Site::with_plan(&plan_with(&server, &steps));
        let run = site.start(json!({}));
        run.await_note("waiting for the signal");
        site.stepwell(if is_cancelled { "cancel r" } else { "signal r go" }).exits(0);
        run.finish();
        let before = passed(&site, "--from r --max-cases 1");
        assert_eq!(before["undrilled_undos"], json!(["a", "b"]));

        site.stepwell("undo r").exits(0);
        let after = passed(&site, "--from r");
        // Before and after: the start, an intent, a send, an outcome and two checkpoints.
        assert_eq!(after["cases"], before["possible_cases"].as_u64().unwrap() + 2 * 6 * 4);
        assert_eq!(after["undrilled_undos"], json!([]));
        assert_eq!(column(&after["needs_operator"], "step"), json!(["b/undo"]));
        assert_eq!(server.count(), 1);

        site.sql("UPDATE effects SET request = key");
        site.stepwell("drill --from r").exits(1).says("effect b/undo@0.0");
    }
}

#[test]
fn leases_expire_at_every_boundary_at_which_one_is_held() {
    for renewable in [false, true] {
        let server = Server::agreeable();
        let site = Site::scripted(
            Some((&server, "")),
            "requires = ['up']\n[checks.up]\nuses = 'std.echo'",
        );
        let ops = [
            in_round(0, json!({ "hold": ["lock", 3_600_000, renewable] })),
            post("work"),
            in_round(1, json!({ "release": "lock" })),
        ];
        site.run(json!({ "ops": ops, "rounds": 2 })).exits(0);
        let drill = passed(&site, "--from r");
        let (expiries, pauses) = (cases_of(&drill, "expiry"), cases_of(&drill, "pause"));
        assert!(expiries >= 14 && expiries < pauses, "{expiries} of {pauses}");
        assert_eq!(server.count(), 2);
    }
}

#[test]
fn a_smaller_drill_does_not_replace_a_failure_until_the_plan_has_changed() {
    let site = Site::with_plan("steps = [{ id = 'a', uses = 'probe.count', with = '${input}' }]");
    site.stepwell("run plan.toml --name long --input 2").exits(0);
    let full = passed(&site, "--from long")["cases"].clone();
    // The engine has no fault to find, so one is made up.
    let fail = || site.sql("UPDATE drills SET passed = cases - 1");
    let has_failed = || site.stepwell("doctor").exits(0).stdout.contains("failed its latest drill");
    fail();
    site.stepwell("run plan.toml --name short --input 1").exits(0);
    for smaller in ["--from long --max-cases 2", "--from short"] {
        assert_eq!(passed(&site, smaller)["earlier_failure"]["cases"], full);
        assert!(has_failed());
    }
    site.stepwell("drill --from short").exits(0).says(&format!("--max-cases {full}"));
    assert_eq!(passed(&site, "--from long")["earlier_failure"], json!(null));
    assert!(!has_failed());

    fail();
    site.edit_plan("'${input}'", "1");
    site.stepwell("run plan.toml --name changed").exits(0);
    passed(&site, "--from changed --max-cases 2");
    assert!(has_failed());
    passed(&site, "--from changed");
    assert!(!has_failed());
}
