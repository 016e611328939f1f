//! `resolve`, and the other acts around a write in doubt.

use serde_json::json;

use crate::ledger::answering;
use crate::machines::machine;
use crate::support::{Api, Server, Signal, Site};
use crate::{advised, advised_with, assert_stopped, column, post};

#[test]
fn of_two_resolutions_at_once_one_wins_and_the_other_is_told() {
    for _ in 0..5 {
        let server = answering(&[0]);
        let site = Site::scripted(Some((&server, "")), "");
        site.run(json!({ "ops": [post("x")] })).exits(5);
        let key = server.keys().remove(0);
        let api = Api::serve(&site, "");
        let asked = ["done", "resend"].map(|fate| {
            api.open("POST /api/runs/r/resolve", &json!({ "key": key, "as": fate }).to_string())
        });
        let statuses = asked.map(|answer| crate::support::Answer::read(answer).status);
        assert!([[200, 409], [409, 200]].contains(&statuses), "{statuses:?}");
        site.stepwell("resume r").exits(0);
        assert_eq!(server.count(), if statuses[0] == 200 { 1 } else { 2 });
    }
}

#[test]
fn once_the_last_doubt_is_resolved_the_run_says_so() {
    let server = answering(&[0]);
    let site = Site::scripted(Some((&server, "")), "");
    let input = json!({ "ops": [post("x")] });
    site.follow(&advised(&site.run(input.clone()).exits(5))).exits(0);
    assert!(!site.stepwell("list").says("blocked (resolved)").all().contains("in-doubt"));
    assert_eq!(site.show()["input"], input);
}

#[test]
fn an_answer_that_a_later_step_lacks_can_be_given_afterwards() {
    let server = answering(&[0]);
    let site = Site::with_plan(&format!(
        "grants.api = {{ http = '{}', methods = ['POST'] }}
         steps = [
           {{ id = 'make', uses = 'std.http', with = {{ url = 'http://api.grant/', body = '' }}, grants = ['api'] }},
           {{ id = 'use', uses = 'std.echo', with = '${{steps.make.json.id}}' }},
         ]",
        server.url
    ));
    site.follow(&advised(&site.run(json!({})).exits(5).says("add --body"))).exits(0);
    let failed = site.stepwell("resume r --json").exits(1);
    assert_stopped(&failed.json(), "failed", "bad-input");

    let correction = advised_with(&failed, "--body").replace("TEXT", r#"'{"id":7}'"#);
    site.follow(&correction).exits(0);
    site.follow(&correction).exits(1).says("not in doubt");
    assert_eq!(site.stepwell("resume r").exits(0).json(), 7);
    assert_eq!(server.count(), 1);
    site.stepwell("replay r").exits(0);
    site.stepwell("drill --from r").exits(0);
}

#[test]
fn a_write_is_not_taken_for_absent_while_a_frozen_worker_may_send_it() {
    for signal in [Signal::CONT, Signal::KILL] {
        let (server, latch) = Server::holding(0);
        let site = Site::scripted(Some((&server, "")), "");
        let run = site.start(json!({ "ops": [post("x")] }));
        server.await_requests(1);
        run.freeze();
        site.stepwell("pause r --budget 500ms").exits(0).says("in doubt");

        // On PostgreSQL, the operator is on another machine.
        let elsewhere = site.url.as_ref().map(|url| machine(Site::new(), url));
        let (operator, key) = (elsewhere.as_ref().unwrap_or(&site), server.keys().remove(0));
        if let Some(url) = &site.url {
            crate::support::postgres::sql(url, "DELETE FROM workers");
        }
        let resend = format!("resolve r {key} --resend");
        for act in [&resend, &format!("resolve r {key} --fail"), "resume r --restart main"] {
            operator.stepwell(act).exits(1).says("may still send").says(&run.pid().to_string());
        }
        latch.open();
        run.signal(signal);
        run.finish();
        crate::support::eventually("it is known to be gone", || {
            operator.stepwell(&resend).code == Some(0)
        });
    }
}

#[test]
fn a_dry_run_lists_the_writes_that_a_restart_may_repeat_and_changes_nothing() {
    let server = answering(&[200, 0]);
    let site = Site::scripted(Some((&server, "")), "");
    site.run(json!({ "ops": [post("a"), post("b")] })).exits(5);
    let (before, keys) = (site.show(), json!(server.keys()));

    let command = "resume r --restart main --dry-run";
    site.stepwell(command).exits(0).says("would be set aside").says(&server.keys()[0][..8]);
    let preview = site.stepwell(&format!("{command} --json")).exits(0).json();
    assert_eq!(column(&preview["may_repeat"], "key"), keys);
    site.stepwell("resume --all --restart main --dry-run").exits(0).says("Nothing was changed");
    let api = Api::serve(&site, "");
    let preview = api.post("/api/runs/r/resume", json!({ "restart": ["main"], "dry_run": true }));
    assert_eq!(column(&preview.is(200).json()["may_repeat"], "key"), keys);
    assert_eq!((site.show(), server.count()), (before, 2));
}
