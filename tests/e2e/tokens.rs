//! Named tokens: their roles, their plans, and their end.

use std::io::Read;

use serde_json::{Value, json};

use crate::api::listening;
use crate::column;
use crate::support::mcp::{calls, odd_site, request};
use crate::support::{Answer, Api, Site, eventually};

const ALL: &str = "viewer starter approver operator";

/// The routes that take no token.
const OPEN: [&str; 3] = ["GET /healthz", "GET /api/sign-in", "POST /api/sign-in"];

/// The roles that may call each route, and whether a token with `--plan` may.
const ROUTES: &[(&str, &str, bool)] = &[
    ("GET /metrics", ALL, false),
    ("GET /api/openapi.json", ALL, true),
    ("GET /api/session", ALL, true),
    ("GET /api/plans", ALL, true),
    ("GET /api/workers", ALL, false),
    ("GET /api/events", ALL, true),
    ("GET /api/runs", ALL, true),
    ("GET /api/count", ALL, true),
    ("GET /api/runs/{run}/wait", ALL, true),
    ("GET /api/inbox", ALL, true),
    ("GET /api/runs/{run}", ALL, true),
    ("GET /api/runs/{run}/graph", ALL, true),
    ("GET /api/runs/{run}/effect", ALL, true),
    ("GET /api/runs/{run}/output", ALL, true),
    ("GET /api/runs/{run}/logs", ALL, true),
    ("GET /api/runs/{run}/timeline", ALL, true),
    ("GET /api/runs/{run}/transcript", ALL, true),
    ("GET /api/runs/{run}/undo", ALL, true),
    ("GET /api/lanes", ALL, false),
    ("GET /api/schedules", ALL, true),
    ("GET /api/once", ALL, true),
    ("GET /api/effects", ALL, true),
    ("GET /api/history", ALL, true),
    ("POST /api/runs", "starter operator", true),
    ("POST /api/runs/{run}/signal", "starter operator", true),
    ("POST /mcp/plan", "starter operator", true),
    ("POST /api/runs/{run}/approve", "approver operator", true),
    ("POST /api/runs/{run}/deny", "approver operator", true),
    ("POST /api/runs/{run}/pause", "operator", true),
    ("POST /api/runs/{run}/cancel", "operator", true),
    ("POST /api/runs/{run}/resume", "operator", true),
    ("POST /api/runs/{run}/skip", "operator", true),
    ("POST /api/runs/{run}/resolve", "operator", true),
    ("POST /api/runs/{run}/undo", "operator", true),
    ("POST /api/resolve", "operator", true),
    ("POST /api/pause", "operator", true),
    ("POST /api/cancel", "operator", true),
    ("POST /api/resume", "operator", true),
    ("POST /api/lanes/pause", "operator", false),
    ("POST /api/lanes/resume", "operator", false),
    ("POST /api/lanes/limit", "operator", false),
    ("POST /api/schedules", "operator", true),
    ("POST /api/schedules/pause", "operator", true),
    ("POST /api/schedules/resume", "operator", true),
    ("POST /api/schedules/remove", "operator", true),
    ("POST /api/schedules/run", "operator", true),
    ("POST /api/once/forget", "operator", true),
];

/// Gives the headers of a client that has the new token.
fn add(site: &Site, name: &str, flags: &str) -> String {
    let token = site.stepwell(&format!("token add {name} {flags}")).exits(0).stdout;
    format!("Authorization: Bearer {}\r\n{FOR_MCP}", token.trim())
}

pub const FOR_MCP: &str = "Host: localhost\r\nContent-Type: application/json\r\nAccept: application/json, text/event-stream\r\n";

fn approve(api: &Api, run: &str, path: &str) -> Answer {
    api.post(&format!("/api/runs/{run}/approve"), json!({ "path": path }))
}

fn await_approval(api: &Api) -> String {
    let mut held = Value::Null;
    eventually("a run waits for approval", || {
        held = api.get("/api/runs?needs_person=true").is(200).json();
        held[0]["id"].is_string()
    });
    held[0]["id"].as_str().unwrap().to_owned()
}

#[test]
fn a_token_is_shown_once_and_the_history_names_it() {
    let site = Site::scripted(None, "");
    let added = site.stepwell("token add ci --role starter --plan plan --expires 90d --json");
    let secret = added.exits(0).json()["token"].as_str().unwrap().to_owned();
    for (command, why) in [
        ("add ci --role viewer", "there is a token `ci` already"),
        ("add x --role admin", "viewer"),
        ("add zoë --role viewer", "ASCII letters"),
        ("add x --role viewer --expires soon", "--expires"),
        ("revoke cj", "did you mean `ci`?"),
    ] {
        site.stepwell(&format!("token {command}")).exits(2).says(why);
    }
    let mut api = Api::serve(&site, "");
    api.headers = format!("Authorization: Bearer {secret}\r\nX-Stepwell-Actor: another\r\n");
    let session = api.get("/api/session").is(200).json();
    assert_eq!(
        json!([session["name"], session["role"], session["plans"]]),
        json!(["ci", "starter", ["plan"]])
    );
    assert_eq!(api.start("r", listening())["history"][0]["actor"], "ci@token:127.0.0.1");

    let listed = site.stepwell("token list").exits(0).says("starter").all();
    let history = site.stepwell("history").says("token add ci --role starter --plan plan").all();
    site.stepwell("store backup copy").exits(0);
    site.stepwell("store copy copy trial").exits(0);
    site.stepwell("list --store trial").exits(0).says("blocked");
    site.stepwell("token list --store trial").exits(0).says("starter");
    let stored = std::fs::read(site.path("copy/stepwell.db")).unwrap();
    for text in [listed, history, api.job.notes(), String::from_utf8_lossy(&stored).into()] {
        assert!(!text.contains(&secret[4..]));
    }
}

#[test]
fn every_route_takes_the_roles_in_its_row_and_no_others() {
    let site = Site::scripted(None, "");
    let mut api = Api::serve(&site, "");
    for (name, operation) in api.contract.operations().filter(|(name, _)| !OPEN.contains(&&**name))
    {
        let row = ROUTES.iter().find(|row| row.0 == name);
        let (_, roles, takes_limited) = row.unwrap_or_else(|| panic!("{name} has no row"));
        assert_eq!(operation["x-roles"], json!(Vec::from_iter(roles.split(' '))), "{name}");
        assert_eq!(operation["x-all-plans"], !takes_limited, "{name}");
    }
    for (role, is_limited) in ALL.split(' ').flat_map(|role| [(role, false), (role, true)]) {
        let limit = if is_limited { "--plan plan" } else { "" };
        api.headers =
            add(&site, &format!("{role}-{is_limited}"), &format!("--role {role} {limit}"));
        for (name, roles, takes_limited) in ROUTES {
            let mut status = [0; 12];
            api.open(&name.replace("{run}", "r"), "").read_exact(&mut status).unwrap();
            let may = roles.contains(role) && (*takes_limited || !is_limited);
            match &status[9..] {
                b"403" => assert!(!may, "{role} {limit} is refused {name}"),
                b"200" | b"400" | b"404" | b"422" => assert!(may, "{role} {limit} may {name}"),
                other => panic!("{name} has answered {}", String::from_utf8_lossy(other)),
            }
        }
    }
}

#[test]
fn a_token_for_one_plan_learns_nothing_of_another() {
    let server = crate::support::Server::agreeable();
    let steps = [
        format!("id = 'a', once = 'value', {}", crate::posting(&["sent"])),
        "id = 'b', uses = 'std.echo', approve = true".to_owned(),
    ];
    let site = Site::with_plan(&crate::plan_with(&server, &steps));
    site.write("hidden.toml", site.read("plan.toml"));
    site.write("alias.toml", format!("name = 'other'\n{}", site.read("plan.toml")));
    let mut api = Api::serve(&site, "");
    let start = |api: &Api, plan: &str, name: &str| {
        api.post("/api/runs", json!({ "plan": plan, "name": name }))
    };
    let hidden = start(&api, "hidden", "hidden-run").is(201).json()["id"].clone();
    let (hidden, set) = (
        hidden.as_str().unwrap(),
        |plan: &str| json!({ "name": "yearly", "plan": plan, "cron": "@yearly" }),
    );
    api.post("/api/schedules", set("hidden")).is(200);
    api.await_run(hidden, "waits_for", "approval");
    let key = api.get("/api/once").json()[0]["key"].clone();
    api.send("POST /mcp/hidden", &request(1, "none", json!({})).to_string());

    api.headers = add(&site, "team", "--role operator --plan plan --plan alias");
    let mut events = api.events();
    site.stepwell("signal hidden-run go").exits(0);
    site.stepwell("run hidden.toml --name hidden-later --detach").exits(0);
    eventually("the other run has changed", || {
        site.stepwell("show hidden-later --json").json()["waits_for"] == "approval"
    });
    start(&api, "plan", "own").is(201);
    let mut told = vec![events.find(|(kind, _)| kind == "run").unwrap().1.to_string()];
    api.await_run("own", "waits_for", "approval");
    for (list, count) in
        [("runs", 1), ("inbox", 1), ("effects", 1), ("history", 1), ("once", 1), ("plans", 2)]
    {
        let answer = api.get(&format!("/api/{list}")).is(200);
        assert_eq!(answer.json().as_array().unwrap().len(), count, "{list}");
        told.push(answer.body);
    }
    told.push(api.get("/api/count").is(200).body);
    for empty in [
        "runs?search=hidden",
        &format!("runs?before={hidden}"),
        "runs?plan=hidden",
        "effects?lane=hidden/b",
        "effects?lane=hiden/a",
        "schedules",
    ] {
        assert_eq!(api.get(&format!("/api/{empty}")).is(200).json(), json!([]), "{empty}");
    }
    for (name, ..) in ROUTES.iter().filter(|row| row.0.contains("{run}")) {
        api.send(&name.replace("{run}", hidden), "").is(404).says("there is no run");
    }
    api.get("/api/history?run=hidden-run").is(404);
    api.send("POST /mcp/hidden", &request(1, "none", json!({})).to_string()).is(404);
    start(&api, "hidden", "x").is(404);
    start(&api, "alias", "x").is(403).says("--plan for both names");
    assert_eq!(api.post("/api/once/forget", json!({ "key": key })).json()["freed"], 0);
    assert!(!start(&api, "plan", "hidden-run").is(409).body.contains(hidden));
    let cancelled = api.post("/api/cancel?all=true", json!({})).is(200);
    assert_eq!(column(&cancelled.json(), "name"), json!(["own"]));
    let refusals = [
        api.get("/api/runs/hiden-run").is(404),
        start(&api, "hiden", "x").is(404),
        api.post("/api/schedules", set("plan")).is(409),
        api.post("/api/schedules/remove", json!({ "name": "yearly" })).is(404),
    ];
    told.extend(refusals.map(|refusal| refusal.body));
    assert!(!told.concat().contains("hidden"), "{told:#?}");
    assert_eq!(site.stepwell("show hidden-run --json").json()["waits_for"], "approval");

    site.stepwell("schedule run yearly").exits(0);
    site.stepwell("schedule set yearly plan.toml --cron @yearly").exits(0);
    let schedules = api.get("/api/schedules").is(200).json();
    assert_eq!(json!([schedules[0]["name"], schedules[0]["last_run"]]), json!(["yearly", null]));
}

#[test]
fn a_token_that_is_revoked_or_has_expired_ends_its_streams_and_calls_on_every_server() {
    let site = odd_site("", "approve = true");
    let mut servers = [Api::serve(&site, ""), Api::serve(&site, "")];
    let headers = add(&site, "ci", "--role starter");
    servers.iter_mut().for_each(|api| api.headers = headers.clone());
    let streams = servers.each_ref().map(Api::events);
    let write = request(1, "odd_write", json!({ "text": "a" })).to_string();
    let call = servers[0].open("POST /mcp/plan", &write);
    await_approval(&servers[1]);

    site.stepwell("token revoke ci").exits(0);
    for (api, stream) in servers.iter().zip(streams) {
        api.get("/api/runs").is(401).says("has been revoked");
        stream.for_each(drop);
    }
    Answer::read(call).is(401).says("had begun goes on");

    let [api, _] = &mut servers;
    api.headers = add(&site, "ci", "--role viewer --expires 1h");
    let stream = api.events();
    site.sql("UPDATE tokens SET expires_at = 1");
    stream.for_each(drop);
    api.get("/api/runs").is(401).says("has expired");
    site.stepwell("token list").says("expired");
}

#[test]
fn only_its_approvers_may_approve_a_step_an_item_or_a_call() {
    let held = "approve = true, approvers = ['dana', 'erik']";
    let site = Site::with_plan(&format!(
        "tools.echo = {{ uses = 'std.echo', {held} }}
         steps = [
           {{ id = 'a', uses = 'std.echo', {held} }},
           {{ id = 'b', uses = 'std.echo', each = [1], {held} }},
           {{ id = 'c', uses = 'std.js', tools = ['echo'], with.code = 'return await tools.echo({{}})' }},
         ]"
    ));
    let mut api = Api::serve(&site, "");
    let shared = format!("{}X-Stepwell-Actor: dana@token:127.0.0.1\r\n", api.headers);
    let [dana, other] = ["dana", "other"].map(|name| add(&site, name, "--role approver"));
    api.start("r", json!({}));
    site.set_env("USER", "mallory");
    api.post("/api/runs/r/skip", json!({ "path": "b" })).is(403).says("or skipped only by");
    for step in ["a", "b/", "c/"] {
        let mut path = String::new();
        eventually("it waits for approval", || {
            let run = site.show();
            let mut steps = run["steps"].as_array().unwrap().iter();
            let held =
                steps.find(|it| it["waits_for"] == "approval" && it["input_hash"].is_string());
            path = held.and_then(|held| held["path"].as_str()).unwrap_or_default().to_owned();
            path.starts_with(step)
        });
        site.stepwell(&format!("approve r {path}")).exits(1).says("this is the user `mallory`");
        for (headers, status) in [(&shared, 403), (&other, 403), (&dana, 200)] {
            api.headers = headers.clone();
            let answer = approve(&api, "r", &path).is(status);
            assert!(status == 200 || answer.body.contains("only by dana or erik"));
        }
    }
    site.await_status("done");
    site.stepwell("drill --from r").exits(0);

    for (keys, why) in [
        ("approvers = ['dana']", "add `approve = true`"),
        ("approve = true, approvers = []", "nobody could approve"),
        ("approve = true, approvers = 'dana'", "an array"),
    ] {
        site.write("plan.toml", format!("steps = [{{ id = 'a', uses = 'std.echo', {keys} }}]"));
        site.stepwell("check plan.toml").exits(2).says(why);
    }
}

#[test]
fn the_token_that_has_made_a_call_cannot_approve_it() {
    let site = odd_site("", "approve = true\napprovers = ['agent', 'dana']");
    let mut api = Api::serve(&site, "");
    let shared = format!("{}{FOR_MCP}", api.headers);
    let [agent, dana] = ["agent", "dana"].map(|name| add(&site, name, "--role operator"));
    let other = add(&site, "other", "--role operator");
    for (made, caller) in [agent, shared].into_iter().enumerate() {
        api.headers = caller;
        let write = request(1, "odd_write", json!({ "text": "a" })).to_string();
        let (call, run) = (api.open("POST /mcp/plan", &write), await_approval(&api));
        approve(&api, &run, "odd.write").is(403).says("has made a call cannot approve it");
        api.headers = other.clone();
        approve(&api, &run, "odd.write").is(403).says("only by agent or dana");
        assert_eq!(calls(&site).len(), made);
        api.headers = dana.clone();
        approve(&api, &run, "odd.write").is(200);
        Answer::read(call).is(200);
        assert_eq!(calls(&site).len(), made + 1);
    }
}
