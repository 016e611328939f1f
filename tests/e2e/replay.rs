//! `replay`.

use serde_json::{Value, json};

use crate::support::{Reply, Server, Site};
use crate::{call, column, in_round, post};

/// A run of three rounds that looks at the time, at randomness, at answers and at a signal.
fn recorded(server: &Server) -> Site {
    let site = Site::scripted(
        Some((server, "repeat = 'keyed'")),
        "requires = ['c']\n[checks.c]\nuses = 'std.echo'",
    );
    let ops = [
        call("GET", "http://api.grant/", ""),
        post("{now} {random} {last} {wake}"),
        call("GET", "http://other.test/", ""),
        json!({ "append": ["f", "x"] }),
    ];
    let run = site.start(json!({ "ops": ops, "rounds": 3, "signals": ["go"] }));
    run.await_note("waiting for the signal");
    (1..3).for_each(|payload| drop(site.stepwell(&format!("signal r go {payload}")).exits(0)));
    run.finish().exits(0);
    site
}

#[track_caller]
fn differences(site: &Site, flags: &str) -> Value {
    site.stepwell(&format!("replay r --json {flags}")).exits(1).json()["differences"].clone()
}

#[test]
fn a_run_with_retries_and_lost_answers_comes_out_the_same_and_nothing_is_touched() {
    let server = Server::start(|request| match request.index {
        1 => Reply::new(503, ""),
        3 => Reply::Drop,
        index => Reply::new(200, index),
    });
    let site = recorded(&server);
    let (sent, before) = (server.count(), site.show());
    site.set_env("STEPWELL_CACHE_DIR", site.path("cold"));
    let replay = site.stepwell("replay r --json").exits(0).json();
    assert_eq!(
        (&replay["rounds"], &replay["differences"]),
        (&before["totals"]["rounds"], &json!([]))
    );
    site.stepwell("replay r --plugin probe=probe.wasm").exits(0).says("same");
    assert_eq!(
        (server.count(), site.read("files/f"), site.show()),
        (sent, "xxx".to_owned(), before)
    );
}

#[test]
fn each_round_is_replayed_under_the_plan_that_it_ran_under() {
    let server = Server::agreeable();
    let site = Site::scripted(Some((&server, "")), "");
    site.edit_plan("['GET', 'POST']", "['GET']");
    let ops = [call("POST", "http://api.grant/", "{random}"), in_round(1, post("x"))];
    site.run(json!({ "ops": ops, "rounds": 2 })).exits(1);
    site.stepwell("replay r").exits(0).says("1 round ");
    site.edit_plan("['GET']", "['POST']");
    site.stepwell("resume r --amend plan.toml --restart main").exits(0);
    site.stepwell("replay r").exits(0).says("2 rounds");
}

#[test]
fn the_first_difference_of_a_step_is_named() {
    for (edit, round, kind) in [
        ("UPDATE rounds SET fuel = fuel - 1 WHERE round > 0", 1, "fuel"),
        ("UPDATE rounds SET outcome = plan WHERE round = 1", 1, "outcome"),
        ("UPDATE effects SET answer_body = key WHERE round = 1", 1, "effect"),
        ("DELETE FROM effects WHERE round = 2 AND ordinal = 2", 2, "effect"),
    ] {
        let server = Server::agreeable();
        let site = recorded(&server);
        site.sql(edit);
        let found = differences(&site, "");
        assert_eq!(
            [column(&found, "round"), column(&found, "kind")],
            [json!([round]), json!([kind])],
            "{edit}"
        );
        assert_eq!((server.count(), site.read("files/f")), (6, "xxx".to_owned()));
    }
}

#[test]
fn new_code_shows_where_it_would_differ_also_in_a_round_that_has_not_ended() {
    let server = Server::agreeable();
    let site = Site::scripted(Some((&server, "")), "");
    let old = std::fs::read(site.path("probe.wasm")).unwrap();
    let mut new = old.clone();
    (0..old.len())
        .filter(|&at| old[at..].starts_with(b"{round}"))
        .for_each(|at| new[at + 1] = b'R');
    site.write("new.wasm", new);
    site.run(json!({ "ops": [in_round(1, post("{round}")), in_round(1, json!({ "fail": "no" }))], "rounds": 2 })).exits(1);

    let found = differences(&site, "--plugin probe=new.wasm");
    assert!(
        found[0]["round"] == 1 && crate::text(&found[0]["message"]).contains("with other content"),
        "{found}"
    );
    assert_eq!(server.count(), 1);
    site.stepwell("replay r --plugin prob=new.wasm").exits(2).says("did you mean `probe`?");
}

#[test]
fn a_damaged_record_is_an_error_that_names_the_run_and_the_round() {
    for damage in [
        "DELETE FROM rounds WHERE round = 1",
        "UPDATE rounds SET cue = '{' WHERE round = 1",
        "UPDATE rounds SET plan = outcome WHERE round = 1",
        "UPDATE effects SET answer = 'x' WHERE round = 1",
        "DELETE FROM effects WHERE round = 1 AND ordinal = 0",
    ] {
        let site = recorded(&Server::agreeable());
        site.sql(damage);
        for command in ["replay r", "drill --from r"] {
            site.stepwell(command).exits(2).says("run r is damaged at round 1 of step main");
        }
    }
}

#[test]
fn a_missing_step_or_an_altered_output_is_damage_too() {
    for damage in ["DELETE FROM steps", "UPDATE steps SET output = '1'"] {
        let site = Site::with_plan("steps = [{ id = 'a', uses = 'std.echo' }]");
        site.run(json!({})).exits(0);
        site.sql(damage);
        site.stepwell("replay r").exits(2).says("run r is damaged");
    }
}
