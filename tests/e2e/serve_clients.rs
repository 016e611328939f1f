//! The event stream, and clients that are slow or gone.

use std::io::Read;

use serde_json::{Value, json};

use crate::api::listening;
use crate::support::{Answer, Api, Site, eventually};

#[test]
fn every_client_hears_of_changes_also_of_those_that_another_process_makes() {
    let site = Site::scripted(None, "");
    let api = Api::serve(&site, "");
    let mut clients = [api.events(), api.events()];
    let mut await_event = |name: &str, is_it: &dyn Fn(&Value) -> bool| {
        let mut find = |client: usize| clients[client].find(|it| it.0 == name && is_it(&it.1));
        let first = find(0).unwrap();
        assert_eq!(find(1).unwrap(), first);
        first.1
    };
    api.start("r", listening());
    await_event("run", &|run| run["waits_for"] == "signal");
    site.stepwell("cancel r").exits(0);
    let cancelled = await_event("run", &|run| run["status"] == "cancelled");
    assert_eq!(cancelled, api.get("/api/runs").json()[0]);
    site.stepwell("prune --older-than 0s").exits(0);
    await_event("reset", &|_| true);
}

#[test]
fn when_too_much_changes_at_once_clients_are_told_to_reload() {
    let site = Site::with_plan("steps = [{ id = 'echo', uses = 'std.echo' }]");
    site.write("inputs", "{}\n".repeat(300));
    let api = Api::serve(&site, "");
    let mut events = api.events();
    site.stepwell("run plan.toml --inputs inputs --detach").exits(0);
    assert_eq!(events.next().unwrap().0, "reset");
}

#[test]
fn streams_leave_connections_for_an_operator_and_give_theirs_back() {
    let site = Site::scripted(None, "");
    site.set_env("STEPWELL_CAP_API_CONNECTIONS", "4");
    let api = Api::serve(&site, "");
    let streams = [api.events(), api.events(), api.events()];
    api.get("/api/events").is(503).says("STEPWELL_CAP_API_CONNECTIONS");
    api.post("/api/pause?all=true", json!({})).is(200);

    drop(streams);
    eventually("there is room for a stream again", || {
        let mut status_line = [0; 12];
        api.open("GET /api/events", "").read_exact(&mut status_line).unwrap();
        status_line.ends_with(b"200")
    });
}

#[test]
fn clients_that_stall_hold_up_neither_runs_nor_other_clients() {
    let site = Site::scripted(None, "");
    site.set_env("STEPWELL_CAP_API_WAIT", "1h");
    let api = Api::serve(&site, "");
    let unfinished =
        format!("POST /api/runs HTTP/1.1\r\n{}Content-Length: 9\r\n\r\n{{", api.headers);
    let starts = ["", "GET /api/ru", &unfinished].into_iter().cycle();
    let _stalled: Vec<_> = starts.take(60).map(|start| api.connect(start)).collect();
    let _deaf = api.open("GET /api/events", "");

    // Together these are more than the buffers of a connection hold.
    let mut events = api.events();
    for index in 0..12 {
        let name = index.to_string();
        let input = json!({ "ops": [{ "say": "x".repeat(900_000) }] });
        let order = json!({ "plan": "plan", "name": name, "input": input });
        api.send("POST /api/runs", &order.to_string()).is(201);
        assert!(events.any(|(_, run)| run["name"] == name && run["status"] == "done"));
    }
}

/// With one connection in all, each request is answered only once the client before it is cut off.
#[test]
fn a_client_that_stalls_is_cut_off() {
    let site = Site::with_plan("steps = [{ id = 'echo', uses = 'std.echo', with = '${input}' }]");
    site.write("input", json!("x".repeat(8 << 20)).to_string());
    site.stepwell("run plan.toml --name r --input @input").exits(0);
    site.set_env("STEPWELL_CAP_API_CONNECTIONS", "1");
    site.set_env("STEPWELL_CAP_API_WAIT", "1s");
    let api = Api::serve(&site, "");

    let _mute = api.connect("GET /api/ru");
    let _deaf = api.open("GET /api/runs/r", "");
    let head = format!("POST /api/runs HTTP/1.0\r\n{}Content-Length: 99\r\n\r\n", api.headers);
    let halting = api.connect(&format!(r#"{head}{{"plan": "plan"}}"#));
    Answer::read(halting).is(408).says("STEPWELL_CAP_API_WAIT");
    assert_eq!(api.get("/api/history").json().as_array().unwrap().len(), 1);
}

/// Only the act itself can depose a frozen worker, and it does so at the end of the budget.
#[test]
fn an_act_is_carried_through_although_its_client_has_gone() {
    let site = Site::scripted(None, "");
    let run = site.start(listening());
    run.await_note("waiting for the signal");
    site.await_status("waiting");
    run.freeze();
    let api = Api::serve(&site, "");
    let client = api.open("POST /api/runs/r/pause", r#"{"budget": "3s"}"#);
    eventually("the pause has begun", || api.get("/api/history").body.contains("pause"));
    drop(client);
    api.await_run("r", "status", "paused");
    api.get("/api/history").says("depose worker");
}
