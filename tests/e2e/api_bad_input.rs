//! Requests that the API refuses.

use serde_json::json;

use crate::api::listening;
use crate::column;
use crate::support::{Answer, Api, Site};

/// The document's paths are made from the router's own table.
fn guarded_requests(api: &Api) -> Vec<String> {
    let (open, guarded): (Vec<_>, Vec<_>) =
        api.contract.operations().partition(|(_, operation)| operation["security"] == json!([]));
    let open = Vec::from_iter(open.iter().map(|(name, _)| name));
    assert_eq!(open, ["GET /api/sign-in", "POST /api/sign-in", "GET /healthz"]);
    guarded.iter().map(|(name, _)| name.replace("{run}", "r")).collect()
}

#[test]
fn a_missing_or_wrong_token_gets_401_on_every_guarded_route() {
    let site = Site::new();
    site.set_env("STEPWELL_TOKEN", "full\n");
    site.set_env("STEPWELL_READ_TOKEN", "");
    let mut api = Api::serve(&site, "");
    assert!(!api.job.notes().contains("token"), "a token that was given is never printed");
    let wrong =
        ["Bearer", "Bearer ful", "Bearer full2", "Bearer FULL", "Basic full", "full", "Bearer é"];
    let wrong = wrong.map(|value| format!("Authorization: {value}\r\n"));
    for headers in wrong.into_iter().chain([String::new()]) {
        api.headers = headers;
        for request in guarded_requests(&api) {
            let refusal = api.call(&request, "").is(401).says("token");
            assert_eq!(refusal.header("www-authenticate"), Some("Bearer"));
        }
        for request in ["GET /api/nothing", "DELETE /api/runs", "GET /api/runs?token=full"] {
            api.send(request, "").is(401);
        }
        api.get("/healthz").is(200);
    }
    api.headers = "authorization: bearer full\r\n".to_owned();
    api.get("/api/session").is(200);
}

#[test]
fn the_second_token_may_look_at_everything_and_change_nothing() {
    let site = Site::scripted(None, "");
    site.set_env("STEPWELL_READ_TOKEN", "look");
    let mut api = Api::serve(&site, "");
    api.start("r", listening());
    api.headers = "Authorization: Bearer look\r\n".to_owned();
    for request in guarded_requests(&api) {
        match request.as_str() {
            "GET /api/events" => drop(api.events()),
            "GET /api/runs/r/effect" => drop(api.get("/api/runs/r/effect?key=ffffffff").is(422)),
            "GET /api/runs/r/output" => drop(api.call(&request, "").is(409).says("not done")),
            request if request.starts_with("GET") => drop(api.call(request, "").is(200)),
            request => drop(api.call(request, "").is(403).says("read-only")),
        }
    }
    assert_eq!(api.get("/api/session").json()["read_only"], true);
    assert_eq!(column(&api.get("/api/history").json(), "action"), json!(["run"]));
}

#[test]
fn a_bad_order_is_explained_and_starts_nothing() {
    let site = Site::scripted(None, "[caps]\ninput = '1KiB'");
    site.write("inner/plan.toml", site.read("plan.toml"));
    site.write("needy.toml", "steps = [{ id = 'a', uses = 'std.echo', with = '${input.branch}' }]");
    site.write("broken.toml", "stepz = []");
    site.set_env("STEPWELL_CAP_API_BODY", "4KiB");
    let api = Api::serve(&site, "");
    let padded = |bytes| json!({ "plan": "plan", "input": "x".repeat(bytes) }).to_string();
    for (body, status, why) in [
        ("", 422, "missing field `plan`"),
        (r#"{"plan": "#, 400, "EOF while parsing"),
        (r#"{"plan": "plan"} x"#, 400, "trailing characters"),
        (r#"["plan"]"#, 400, "must be a JSON object"),
        (r#"{"plan": 1}"#, 422, "plan: invalid type"),
        (r#"{"plan": "plan", "vars": {}}"#, 422, "unknown field `vars`"),
        (r#"{"plan": "plna"}"#, 404, "did you mean `plan`?"),
        (r#"{"plan": ".."}"#, 404, "there is no plan"),
        (r#"{"plan": "inner/plan"}"#, 422, "is a path"),
        (r#"{"plan": "../plan"}"#, 422, "is a path"),
        (&json!({ "plan": site.path("plan") }).to_string(), 422, "is a path"),
        (r#"{"plan": "plan\u0000"}"#, 422, "no control character"),
        (r#"{"plan": "plan", "name": ""}"#, 422, "name: a name takes 1 to 200 bytes"),
        (r#"{"plan": "plan", "reason": "\u0000"}"#, 422, "with no NUL"),
        (r#"{"plan": "needy"}"#, 422, "input.branch"),
        (
            &format!(r#"{{"plan": "plan", "input": {}{}}}"#, "[".repeat(600), "]".repeat(600)),
            422,
            "nested 600 deep",
        ),
        (&padded(2000), 413, "`input` under [caps]"),
        (&padded(8 << 20), 413, "STEPWELL_CAP_API_BODY"),
        (r#"{"plan": "broken"}"#, 500, "broken.toml:1:1"),
    ] {
        api.call("POST /api/runs", body).is(status).says(why);
    }

    let (headers, chunk) = (&api.headers, padded(5000));
    let head = format!(
        "POST /api/runs HTTP/1.1\r\n{headers}Connection: close\r\nTransfer-Encoding: chunked"
    );
    let unannounced =
        api.connect(&format!("{head}\r\n\r\n{:x}\r\n{chunk}\r\n0\r\n\r\n", chunk.len()));
    Answer::read(unannounced).is(413).says("the cap of 4KiB");
    assert_eq!(api.get("/api/runs").json(), json!([]));
}

#[test]
fn a_bad_query_or_act_is_explained_and_changes_nothing() {
    let site = Site::scripted(None, "");
    site.set_env("STEPWELL_CAP_PAYLOAD", "8B");
    let mut api = Api::serve(&site, "");
    api.start("nightly", listening());
    api.await_run("nightly", "waits_for", "signal");
    for (path, status, why) in [
        ("runs/nightyl", 404, "did you mean `nightly`?"),
        ("runs/%00", 404, "no run has such a name"),
        ("runs/%ff", 404, "no run has such a name"),
        ("runs?status=dnoe", 400, "status: did you mean `done`?"),
        ("runs?limit=0", 400, "1 to 1000"),
        ("runs?limit=-1", 400, "limit"),
        ("runs?before=nightly", 400, "whole id"),
        ("runs?state=done", 400, "unknown field `state`"),
        ("effects?since=2", 400, "like 250ms"),
        ("effects?lane=plan/mian", 404, "did you mean `plan/main`?"),
        ("history?offset=18446744073709551615", 400, "narrow the list"),
    ] {
        api.get(&format!("/api/{path}")).is(status).says(why);
    }
    assert_eq!(
        api.get("/api/runs/nightly/logs?after=18446744073709551615").is(200).json(),
        json!([])
    );

    for (verb, body, status, why) in [
        ("pause", json!({ "budget": "30" }), 422, "budget: `30` is not a duration"),
        ("cancel", json!({ "nwo": true }), 422, "unknown field `nwo`"),
        ("resume", json!({ "fuel": 0 }), 422, "more than zero"),
        ("approve", json!({ "path": "mian" }), 422, "did you mean `main`?"),
        ("approve", json!({ "path": "main", "input_hash": "" }), 422, "8 or more hex digits"),
        ("deny", json!({ "path": "main" }), 409, "is not waiting for approval"),
        ("resolve", json!({ "key": "71ab", "as": "done" }), 422, "has no effect `71ab`"),
        ("resolve", json!({ "key": "71ab", "as": "fail", "status": 200 }), 422, "only an effect"),
        ("signal", json!({ "name": "go", "payload": "too long" }), 413, "STEPWELL_CAP_PAYLOAD"),
        ("undo", json!({}), 409, "cancel it first"),
    ] {
        api.post(&format!("/api/runs/nightly/{verb}"), body).is(status).says(why);
    }
    api.post("/api/cancel", json!({})).is(400).says("all=true");
    api.post("/api/lanes/pause", json!({ "lane": "main" }))
        .is(404)
        .says("did you mean `plan/main`?");
    api.post("/api/lanes/limit", json!({ "lane": "plan/main" }))
        .is(422)
        .says("missing field `limit`");
    api.post("/api/lanes/limit", json!({ "lane": "plan/main", "limit": 0 }))
        .is(422)
        .says("nonzero");
    api.send("GET /api/nothing", "").is(404).says("/api/openapi.json");
    assert_eq!(api.send("GET /api/cancel", "").is(405).header("allow"), Some("POST"));
    api.headers += &format!("X-Stepwell-Actor: {}\r\n", "x".repeat(201));
    api.post("/api/runs/nightly/cancel", json!({})).is(400).says("X-Stepwell-Actor");
    assert_eq!(column(&api.get("/api/history").json(), "action"), json!(["run"]));
}

#[test]
fn what_a_final_run_cannot_do_is_a_conflict() {
    let site = Site::scripted(None, "");
    let api = Api::serve(&site, "");
    api.start("r", listening());
    api.call("POST /api/runs/r/cancel", "").is(200);
    api.call("POST /api/runs/r/pause", "").is(409).says("cannot be paused");
    api.call("POST /api/runs/r/resume", "").is(409).says("which is final");
}
