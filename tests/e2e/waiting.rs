//! The API's route that waits for a run.

use std::net::TcpStream;

use serde_json::json;

use crate::support::{Answer, Api, Signal, Site, eventually};

const PLAN: &str = "steps = [
    { id = 'listen', uses = 'std.await-signal', with.name = 'go' },
    { id = 'ask', uses = 'std.echo', with = '${steps.listen.payload}', approve = true },
]";

fn listening(site: &Site) -> Api {
    let api = Api::serve(site, "");
    api.start("r", json!({}));
    api.await_run("r", "waits_for", "signal");
    api
}

#[test]
fn a_wait_ends_when_any_process_stops_the_run_or_when_it_needs_a_person() {
    let site = Site::with_plan(PLAN);
    let api = listening(&site);
    let for_the_end = api.open("GET /api/runs/r/wait?timeout=5m", "");
    let for_a_person = api.open("GET /api/runs/r/wait?timeout=5m&needs_person=true", "");
    // By its end, the other two have gone over to the feed.
    assert_eq!(api.get("/api/runs/r/wait?timeout=1500ms").is(200).json()["status"], "waiting");

    site.stepwell("signal r go 7").exits(0);
    assert_eq!(Answer::read(for_a_person).is(200).json()["waits_for"], "approval");
    site.stepwell("approve r ask").exits(0);
    assert_eq!(Answer::read(for_the_end).is(200).json()["output"], 7);

    api.get("/api/runs/r/wait?timeout=301s").is(422).says("5m at most");
    api.send("GET /api/runs/r/wait?timeout=soon", "").is(400);
    api.get("/api/runs/nothing/wait").is(404);
}

#[test]
fn waits_leave_connections_for_an_operator_and_end_with_their_server() {
    let site = Site::with_plan(PLAN);
    site.set_env("STEPWELL_CAP_API_CONNECTIONS", "4");
    let api = listening(&site);
    let mut waits = Vec::from([(); 4].map(|()| api.open("GET /api/runs/r/wait?timeout=5m", "")));
    let mut refused = None;
    eventually("one is refused", || {
        refused = waits.iter().position(has_answer);
        refused.is_some()
    });
    Answer::read(waits.remove(refused.unwrap())).is(503).says("too many");
    api.get("/api/runs/r").is(200);

    api.job.signal(Signal::TERM);
    for wait in waits {
        assert_eq!(Answer::read(wait).is(200).json()["status"], "waiting");
    }
}

fn has_answer(stream: &TcpStream) -> bool {
    stream.set_nonblocking(true).unwrap();
    let has_bytes = stream.peek(&mut [0]).is_ok();
    stream.set_nonblocking(false).unwrap();
    has_bytes
}
