//! Keys, retries, doubt and divergence.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Reply, Server, Site};
use crate::{advised, assert_stopped, call, column, post, sha256, text};

/// Answers with these statuses in turn, and then with 200. Status 0 drops the connection.
pub fn answering(statuses: &'static [u16]) -> Server {
    Server::start(|request| match statuses.get(request.index) {
        Some(0) => Reply::Drop,
        status => Reply::new(*status.unwrap_or(&200), format!("#{}", request.index)),
    })
}

/// The key at `ROUND/ORDINAL` of the step `main`.
fn key_at(run: &Value, place: &str) -> String {
    sha256(format!("{}/{place}", sha256(format!("{}main", text(&run["id"])))))
}

#[test]
fn identical_calls_get_their_own_keys_and_their_own_answers() {
    let server = answering(&[]);
    let site = Site::scripted(Some((&server, "")), "");
    let ops =
        json!([post("same"), post("same"), call("GET", "http://api.grant/", ""), post("same")]);
    let run = site.run(json!({ "rounds": 2, "ops": ops })).exits(0).json();
    assert_eq!(run["output"], json!(["200 #4", "200 #5", "200 #6", "200 #7"]));

    let sent: Vec<_> =
        server.requests().iter().map(|r| r.header("idempotency-key").map(str::to_owned)).collect();
    let expected = ["0/0", "0/1", "", "0/3", "1/0", "1/1", "", "1/3"];
    assert_eq!(sent, expected.map(|place| (!place.is_empty()).then(|| key_at(&run, place))));
    assert_eq!(run["effects"][2]["key"], key_at(&run, "0/2"));
    assert_eq!(run["effects"][2]["write"], false);
}

#[test]
fn a_lost_answer_blocks_until_an_operator_resolves_it() {
    let fates = [
        ("--done --status 201 --body made", "201 made", 1),
        ("--resend", "200 #1", 2),
        ("--fail", "failed: ", 1),
    ];
    for (fate, seen_by_step, sends) in fates {
        let server = answering(&[0]);
        let site = Site::scripted(Some((&server, "")), "");
        let blocked =
            site.run(json!({ "ops": [call("POST", "http://api.grant/x", "{random}")] })).exits(5);
        assert_stopped(&blocked.json(), "blocked", "in-doubt");
        let key = server.keys()[0][..8].to_owned();
        assert_eq!(advised(&blocked), format!("stepwell resolve r {key} --done"));
        site.stepwell("resume r").exits(5).says("a write may or may not have happened");
        site.stepwell("resolve r ffffffffff --done").exits(2).says(&key);

        assert_eq!(
            advised(&site.stepwell(&format!("resolve r {key} {fate}")).exits(0)),
            "stepwell resume r"
        );
        site.stepwell(&format!("resolve r {key} {fate}")).exits(1).says("not in doubt");
        let done = site.stepwell("resume r --json").exits(0).json();
        assert!(text(&done["output"][0]).starts_with(seen_by_step), "{done}");
        assert_eq!(server.keys(), vec![key_at(&done, "0/0"); sends]);
        assert_eq!(done["effects"][0]["sends"], sends);
        assert!(server.bodies().iter().all(|body| *body == server.bodies()[0]));
    }
}

#[test]
fn a_keyed_write_in_doubt_is_sent_again_and_waits_out_409s() {
    let server = answering(&[0, 409, 409]);
    let site = Site::scripted(
        Some((&server, "repeat = 'keyed'\nkey-header = 'X-Request-Id'")),
        "retries = 0",
    );
    let run = site.run(json!({ "ops": [post("{now} {random}")] })).exits(0).json();
    assert_eq!(run["output"], json!(["200 #3"]));
    assert_eq!(column(&run["effects"], "sends"), json!([4]));
    for request in server.requests() {
        assert_eq!(
            (request.header("x-request-id"), &request.body),
            (Some(&*key_at(&run, "0/0")), &server.bodies()[0])
        );
    }
}

#[test]
fn a_keyed_write_is_not_sent_again_past_its_key_lifetime() {
    let server =
        Server::start(|request| if request.index == 0 { Reply::Drop } else { Reply::new(409, "") });
    let site = Site::scripted(Some((&server, "repeat = 'keyed'\nkey-lifetime = '500ms'")), "");
    assert_stopped(
        &site.run(json!({ "ops": [post("x")] })).exits(5).says("key-lifetime").json(),
        "blocked",
        "in-doubt",
    );
    let sent = server.count();
    site.stepwell("resume r").exits(5);
    assert_eq!(server.count(), sent);
}

#[test]
fn a_refused_resend_keeps_the_write_in_doubt() {
    let server = answering(&[0, 401]);
    let site = Site::scripted(Some((&server, "repeat = 'keyed'")), "");
    assert_stopped(
        &site.run(json!({ "ops": [post("x")] })).exits(5).says("401").json(),
        "blocked",
        "in-doubt",
    );
    let run = site.stepwell("resume r --json").exits(0).json();
    assert_eq!(server.keys(), vec![key_at(&run, "0/0"); 3]);
}

#[test]
fn a_safe_call_and_a_get_are_simply_made_again() {
    let server = answering(&[0, 200, 0, 200, 0, 0, 0]);
    let site = Site::scripted(Some((&server, "repeat = 'safe'")), "");
    let get = call("GET", "http://api.grant/", "");
    let run = site.run(json!({ "ops": [post("x"), get, get] })).exits(0).json();
    assert_eq!(run["output"].as_array().unwrap()[..2], ["200 #1", "200 #3"]);
    assert!(text(&run["output"][2]).starts_with("unreachable: "), "{run}");
    assert_eq!(column(&run["effects"], "sends"), json!([2, 2, 3]));
    assert_eq!(column(&run["effects"], "write"), json!([false, false, false]));
}

#[test]
fn a_retry_after_5xx_is_the_same_write_and_repeat_decides() {
    let ops = json!({ "ops": [post("first"), post("{now} {random}")] });

    let server = answering(&[200, 503]);
    let blocked =
        Site::scripted(Some((&server, "")), "").run(ops.clone()).exits(5).says("503").json();
    assert_stopped(&blocked, "blocked", "in-doubt");
    assert_eq!(server.count(), 2);

    for grant in ["repeat = 'keyed'", "no-effect = [503]"] {
        let server = answering(&[200, 503, 503]);
        let run = Site::scripted(Some((&server, grant)), "").run(ops.clone()).exits(0).json();
        assert_eq!(server.keys(), ["0/0", "0/1", "0/1", "0/1"].map(|place| key_at(&run, place)));
        assert_eq!(server.bodies()[1], server.bodies()[3]);
        assert_eq!(run["steps"][0]["attempts"], 3);
    }
}

#[test]
fn a_step_that_repeats_a_5xx_write_itself_gets_the_same_key() {
    let again = call("POST", "http://api.grant/x", "same");
    for input in [json!({ "ops": [again, again, again] }), json!({ "rounds": 3, "ops": [again] })] {
        let server = answering(&[500]);
        let run = Site::scripted(Some((&server, "repeat = 'keyed'")), "")
            .run(input.clone())
            .exits(0)
            .json();
        let keys = server.keys();
        assert!(
            keys[0] == keys[1] && keys[1] != keys[2],
            "once it is answered 200, the next is a new write"
        );
        assert_eq!(column(&run["effects"], "sends"), json!([2, 1]));
        assert_eq!(run["totals"]["effects"], 2);

        let server = answering(&[500]);
        let site = Site::scripted(Some((&server, "")), "");
        site.shell(&advised(&site.run(input).exits(5))).finish().exits(0);
        site.stepwell("resume r").exits(0);
        assert_eq!(server.count(), 2, "the repeat was never sent");
    }
}

#[test]
fn a_keyed_write_keeps_its_key_and_body_through_a_503_and_a_kill() {
    let server = Server::start(|request| match request.index {
        0 => Reply::new(503, ""),
        1 => Reply::Hang,
        _ => Reply::ok(),
    });
    let site = Site::scripted(Some((&server, "repeat = 'keyed'")), "");
    let run = site.start(json!({ "ops": [post(&format!("{{random}}{}", "x".repeat(100_000)))] }));
    server.await_requests(2);
    run.kill();
    let run = site.stepwell("resume r --json").exits(0).json();
    assert_eq!(server.keys(), vec![key_at(&run, "0/0"); 3]);
    assert_eq!(server.bodies(), vec![server.bodies()[0].clone(); 3]);
}

#[test]
fn a_retry_keeps_the_ledger_up_to_the_last_write_and_reads_the_rest_afresh() {
    let server = answering(&[200, 200, 200, 429]);
    let site = Site::scripted(Some((&server, "")), "");
    let get = call("GET", "http://api.grant/", "");
    let run =
        site.run(json!({ "ops": [get, post("kept {last}"), get, post("{last}")] })).exits(0).json();
    assert_eq!(server.bodies(), ["", "kept 200 #0", "", "200 #2", "", "200 #4"]);
    let requests = server.requests();
    assert_eq!(requests[3].key(), key_at(&run, "0/3"));
    assert_eq!(requests[5].key(), key_at(&run, "0/3/1"), "other bytes get another key");
}

#[test]
fn retry_after_is_honoured() {
    let server = Server::start(|request| match request.index {
        0 | 1 => Reply::new(429, "").header("Retry-After", "1"),
        _ => Reply::ok(),
    });
    // The first repeat is the step's own, and the second is a retry.
    let ops = json!([call("POST", "http://api.grant/x", "x"), post("x")]);
    Site::scripted(Some((&server, "")), "").run(json!({ "ops": ops })).exits(0);
    let requests = server.requests();
    assert!(requests[1].at - requests[0].at >= Duration::from_secs(1));
    assert!(requests[2].at - requests[1].at >= Duration::from_secs(1));
}

#[test]
fn attempts_are_counted_across_restarts_and_reset_by_resume() {
    let server = Server::agreeable();
    let site = Site::scripted(Some((&server, "")), "retries = 2\nbackoff = '200ms'");
    let input = json!({ "ops": [post("once"), { "retry": "not yet" }] });
    for retry in ["retry 1", "retry 2"] {
        let run = site.start(input.clone());
        site.await_log(retry);
        run.kill();
    }
    let failed = site.run(input).exits(1).json();
    assert_stopped(&failed, "failed", "error");
    assert_eq!(failed["message"], "not yet");
    let retries = || site.stepwell("logs r").stdout.matches(": retry ").count();
    assert_eq!(retries(), 2);

    assert_eq!(site.stepwell("resume r --json").exits(1).json()["steps"][0]["attempts"], 3);
    assert_eq!(retries(), 4);
    assert_eq!(server.count(), 1);
}

#[test]
fn an_errors_text_is_the_same_after_a_crash() {
    let server =
        Server::start(|request| if request.index == 0 { Reply::Hang } else { Reply::ok() });
    let site = Site::scripted(Some((&server, "repeat = 'keyed'")), "");
    let run = site.start(json!({ "ops": [{ "read": "missing" }, post("{last} at {now}")] }));
    server.await_requests(1);
    run.kill();
    site.write("files/missing", "here now");
    site.stepwell("resume r").exits(0);
    assert!(server.bodies()[0].starts_with("not-found: "));
    assert_eq!(server.bodies()[0], server.bodies()[1]);
}

#[test]
fn a_step_that_departs_from_its_ledger_is_blocked_before_it_sends() {
    let departures = [
        ("UPDATE effects SET request = key", "but the step now asks for"),
        (r#"UPDATE step_inputs SET input = '{"ops":[]}'"#, "without reaching"),
    ];
    for (tamper, explanation) in departures {
        let server = Server::agreeable();
        let site = Site::scripted(Some((&server, "")), "");
        site.run(json!({ "ops": [post("x"), { "fail": "stop here" }] })).exits(1);
        site.sql(tamper);
        assert_stopped(
            &site.stepwell("resume r --json").exits(5).says(explanation).json(),
            "blocked",
            "diverged",
        );
        assert_eq!(server.count(), 1);
    }
}

#[test]
fn an_operators_word_reaches_the_step_whatever_it_was_blocked_for() {
    let server = Server::start(|_| Reply::Hang);
    let site = Site::scripted(Some((&server, "repeat = 'keyed'\nheaders.A = '${secret.A}'")), "");
    site.set_env("STEPWELL_SECRET_A", "made-up");
    let run = site.start(json!({ "ops": [call("POST", "http://api.grant/", "")] }));
    server.await_requests(1);
    run.kill();
    site.set_env("STEPWELL_SECRET_A", "");
    assert_stopped(&site.stepwell("resume r --json").exits(5).json(), "blocked", "missing-secret");
    site.stepwell(&format!("resolve r {} --fail", server.keys()[0])).exits(0);
    site.stepwell("resume r").exits(0).says("failed: an operator found");
}

#[test]
fn a_write_resolved_as_refused_is_retried_like_any_other() {
    let server = answering(&[0]);
    let site = Site::scripted(Some((&server, "")), "");
    site.run(json!({ "ops": [post("x")] })).exits(5);
    site.stepwell(&format!("resolve r {} --done --status 429", server.keys()[0])).exits(0);
    assert_eq!(site.stepwell("resume r --json").exits(0).json()["output"], json!(["200 #1"]));
}

#[test]
fn a_long_retry_after_outlasts_the_round_and_shorter_ones() {
    let later = |status, seconds| Reply::new(status, "").header("Retry-After", seconds);
    let resend = Server::start(
        move |request| if request.index == 0 { Reply::Drop } else { later(429, "3600") },
    );
    let two =
        Server::start(move |request| later(503, if request.index == 0 { "3600" } else { "0" }));
    for server in [resend, two] {
        let site = Site::scripted(Some((&server, "repeat = 'keyed'")), "timeout = '2s'");
        let _run =
            site.start(json!({ "ops": [call("POST", "http://api.grant/a", ""), post("b")] }));
        site.await_status("waiting");
        let wake_at = humantime::parse_rfc3339(text(&site.show()["steps"][0]["wake_at"])).unwrap();
        assert!(wake_at > std::time::SystemTime::now() + Duration::from_secs(3000));
        assert_eq!(server.count(), 2);
    }
}
