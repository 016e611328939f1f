//! Signals: queued at any time, and consumed once.

use serde_json::{Value, json};

use crate::support::{Server, Site};
use crate::{advised, post};

/// A step that posts what woke it, in each of this many rounds.
fn listener(rounds: u32) -> Value {
    json!({ "ops": [post("{wake}")], "rounds": rounds, "signals": ["go", "stop"] })
}

fn detach(site: &Site, input: &Value) {
    site.write("input.json", input.to_string());
    site.stepwell("run plan.toml --input @input.json --name r --detach").exits(0);
}

#[test]
fn signals_sent_early_or_during_a_pause_are_consumed_once_and_in_order() {
    let server = Server::agreeable();
    let site = Site::scripted(Some((&server, "")), "");
    detach(&site, &listener(4));
    for signal in ["other 9", "go 1 --id first", "go 7 --id first"] {
        site.stepwell(&format!("signal r {signal}")).exits(0);
    }
    site.stepwell("worker --until-idle").exits(0);
    assert_eq!(site.show()["waits_for"], "signal");

    site.stepwell("pause r").exits(0);
    site.stepwell("signal r og").exits(0).says("did you mean `go`?");
    site.stepwell("signal r stop 2").exits(0);
    site.stepwell("signal r go 3").exits(0);
    site.stepwell("signal r go 7 --id first").exits(0).says("dropped");
    assert_eq!(
        (&site.show()["status"], &site.show()["queued_signals"]),
        (&json!("paused"), &json!(["other", "og", "stop", "go"]))
    );
    site.stepwell("resume r").exits(0);
    assert_eq!(server.bodies(), ["Ready", "go=1", "stop=2", "go=3"]);

    site.stepwell("signal r go --id first").exits(0);
    site.stepwell("signal r go").exits(1).says("is done, which is final");
}

#[test]
fn signals_around_kill_9_are_consumed_once() {
    const SIGNALS: usize = 24;
    let server = Server::agreeable();
    let site = Site::scripted(Some((&server, "repeat = 'keyed'")), "");
    detach(&site, &listener(SIGNALS as u32 + 1));
    for number in 0..SIGNALS {
        let worker = site.spawn("worker");
        let signal = format!("signal r go {number} --id {number}");
        let sender = site.spawn(&signal);
        match number % 3 {
            0 => drop(sender.kill()),
            1 => drop(sender.finish().exits(0)),
            _ => eventually_posted(&server, &format!("go={number}")),
        }
        worker.kill();
        site.stepwell(&signal).exits(0);
    }
    site.stepwell("resume r").exits(0);

    let mut sent: Vec<_> = server
        .requests()
        .iter()
        .map(|request| (request.key().to_owned(), request.body.clone()))
        .collect();
    sent.dedup();
    let expected = (0..SIGNALS).map(|number| format!("go={number}"));
    assert!(sent.iter().skip(1).map(|(_, body)| body.clone()).eq(expected), "{sent:?}");
}

fn eventually_posted(server: &Server, body: &str) {
    crate::support::eventually("the signal is posted", || {
        server.bodies().iter().any(|seen| seen == body)
    });
}

#[test]
fn the_built_in_step_gives_the_payload_or_times_out() {
    let site =
        Site::with_plan("steps = [{ id = 'wait', uses = 'std.await-signal', with = '${input}' }]");
    let timed_out = site.stepwell(r#"run plan.toml --input {"name":"go","timeout_ms":1}"#).exits(0);
    assert_eq!(timed_out.json(), json!({ "received": false, "payload": null }));

    detach(&site, &json!({ "name": "it's time" }));
    let _worker = site.spawn("worker");
    site.await_field("waits_for", "signal");
    site.write("payload.json", "\u{FEFF}{\"n\": 12345678901234567890123}\r\n");
    site.follow(&format!("{} @payload.json", advised(&site.stepwell("show r")))).exits(0);
    site.stepwell("wait r")
        .exits(0)
        .says(r#"{"received":true,"payload":{"n":12345678901234567890123}}"#);
}

#[test]
fn a_bad_signal_is_refused_and_queues_nothing() {
    let site = Site::scripted(None, "");
    detach(&site, &json!({ "ops": [] }));
    site.write("large.json", json!("x".repeat(1 << 20)).to_string());
    site.stepwell("signal r go {oops").exits(2).says("the payload is refused: it is not JSON");
    site.stepwell("signal r go @large.json").exits(2).says("the cap is 1MiB");
    site.stepwell("signal q go").exits(2).says("did you mean `r`?");
    assert_eq!(site.show()["queued_signals"], json!([]));
}
