//! The API's verbs. Every exchange here is also checked against the OpenAPI document.

use serde_json::{Value, json};

use crate::support::{Api, Reply, Server, Site};
use crate::{assert_stopped, column, plan_with, post, posting, statuses, text};

/// A script that waits for the signal `go` after its first round.
pub fn listening() -> Value {
    json!({ "ops": [], "rounds": 2, "signals": ["go"] })
}

/// One field of every item of a list, by the page.
fn pages(api: &Api, first: &str, field: &str) -> Value {
    let (mut pages, mut next) = (Vec::new(), Some(first.to_owned()));
    while let Some(path) = next {
        let page = api.get(&path).is(200);
        pages.push(column(&page.json(), field));
        next = page.header("link").map(|link| link[1..].replace(">; rel=\"next\"", ""));
    }
    pages.into()
}

#[test]
fn every_operation_of_the_document_works_as_it_says() {
    let server =
        Server::start(|request| if request.index == 0 { Reply::Drop } else { Reply::ok() });
    let site = Site::with_plan(&plan_with(
        &server,
        &[
            format!(
                "id = 'a', approve = true, {}, undo = {{ {} }}",
                posting(&["a"]),
                posting(&["-a"])
            ),
            "id = 'b', approve = true, uses = 'std.echo'".to_owned(),
            "id = 'c', uses = 'std.await-signal', with.name = 'go', once = '${run.id}'".to_owned(),
        ],
    ));
    let api = Api::serve(&site, "");
    let act = |verb: &str, body| api.post(&format!("/api/runs/r/{verb}"), body).is(200).json();
    api.start("r", json!({}));
    let hash = api.await_run("r", "waits_for", "approval")["steps"][0]["input_hash"].clone();
    act("approve", json!({ "path": "a", "input_hash": hash }));

    let blocked = api.await_run("r", "status", "blocked");
    assert_stopped(&blocked, "blocked", "in-doubt");
    let key = &blocked["effects"][0]["key"];
    assert_eq!(
        api.get(&format!("/api/runs/r/effect?key={}", key.as_str().unwrap())).is(200).json()["request"]
            ["body"],
        "a"
    );
    assert_eq!(api.get("/api/inbox").is(200).json()[0]["effects"][0]["key"], *key);
    assert_eq!(
        column(&api.get("/api/runs/r/graph").is(200).json()["steps"], "needs"),
        json!([[], [0], [1]])
    );
    api.post("/api/resolve?all=true", json!({ "as": "done", "dry_run": true })).is(200);
    for (query, runs) in [
        ("search=R", 1),
        ("search=%25", 0),
        ("since=2020-01-01T00:00:00Z", 1),
        ("until=2020-01-01T00:00:00Z", 0),
    ] {
        assert_eq!(api.get(&format!("/api/count?{query}")).is(200).json()["runs"], runs, "{query}");
    }
    let resolved = act("resolve", json!({ "key": key, "as": "done", "status": 201, "body": "ok" }));
    assert_eq!(resolved["effects"][0]["answer"], "201");
    act("resume", json!({}));
    api.await_run("r", "waits_for", "approval");
    act("deny", json!({ "path": "b", "reason": "not today" }));
    assert_stopped(&api.await_run("r", "status", "failed"), "failed", "denied");
    act("skip", json!({ "path": "b" }));
    assert_eq!(
        column(&api.post("/api/resume?plan=plan", json!({})).is(200).json(), "name"),
        json!(["r"])
    );

    api.await_run("r", "waits_for", "signal");
    assert_eq!(act("pause", json!({ "budget": "10s" }))["pause"]["budget_ms"], 10_000);
    let signal = json!({ "name": "go", "payload": [7], "id": "once" });
    act("signal", signal.clone());
    assert_eq!(act("signal", signal)["queued_signals"], json!(["go"]));
    act("resume", json!({}));
    assert_eq!(statuses(&api.await_run("r", "status", "done")), ["a:done", "b:skipped", "c:done"]);

    assert_eq!(api.get("/api/runs/r/wait").is(200).json()["status"], "done");
    assert_eq!(api.get("/api/runs/r/undo").is(200).json()["undo_steps"][0]["status"], "pending");
    act("undo", json!({}));
    api.await_run("r", "undo", "done");
    assert_eq!(server.bodies(), ["a", "-a"]);
    assert_eq!(api.get("/api/runs/r?full=true").is(200).json(), site.show());

    let lane = |verb: &str, body| api.post(&format!("/api/lanes/{verb}"), body).is(200).json();
    assert_eq!(lane("pause", json!({ "lane": "plan/a", "now": true }))["paused"], true);
    assert_eq!(lane("limit", json!({ "lane": "plan/a", "limit": 3 }))["limit"], 3);
    for (path, command) in [
        ("runs", "list"),
        ("lanes", "lane list"),
        ("effects?run=r&plan=plan&lane=plan/a&since=1h&writes=true", "effects --lane plan/a"),
        ("history", "history"),
    ] {
        let printed = site.stepwell(&format!("{command} --json")).exits(0).json();
        assert_eq!(api.get(&format!("/api/{path}")).is(200).json(), printed);
    }
    assert_eq!(lane("resume", json!({ "lane": "plan/a" }))["paused"], false);
    assert_eq!(lane("limit", json!({ "lane": "plan/a", "limit": null }))["limit"], Value::Null);

    assert_eq!(api.get("/api/runs/r/output").is(200).json()["payload"], json!([7]));
    let new = json!({ "name": "nightly", "plan": "plan", "cron": "0 3 1 1 *", "tz": "Asia/Tokyo" });
    assert_eq!(api.post("/api/schedules", new).is(200).json()["overlap"], "skip");
    let order = |verb: &str| {
        api.post(&format!("/api/schedules/{verb}"), json!({ "name": "nightly" })).is(200).json()
    };
    assert_eq!(
        (&order("pause")["paused"], &order("resume")["paused"]),
        (&json!(true), &json!(false))
    );
    assert_eq!(
        api.get("/api/schedules").is(200).json(),
        site.stepwell("schedule list --json").json()
    );
    assert_eq!(order("run")["labels"], json!({ "schedule": "nightly" }));
    order("remove");
    api.post("/api/cancel?label=schedule=nightly", json!({})).is(200);
    let key = api.get("/api/once?plan=plan&name=c").is(200).json()[0]["key"].clone();
    assert_eq!(api.post("/api/once/forget", json!({ "key": key })).is(200).json()["freed"], 1);

    api.start("s", json!({}));
    api.start("t", json!({}));
    assert_eq!(api.post("/api/runs/s/cancel", json!({})).is(200).json()["status"], "cancelled");
    for (path, status) in [("pause?all=true", "paused"), ("cancel?status=paused", "cancelled")] {
        let reached = api.post(&format!("/api/{path}"), json!({ "now": true })).is(200).json();
        assert_eq!(
            (column(&reached, "name"), &reached[0]["status"]),
            (json!(["t"]), &json!(status))
        );
    }

    assert_eq!(api.get("/api/plans").is(200).json(), json!(["plan"]));
    assert_eq!(api.get("/api/workers").is(200).json().as_array().unwrap().len(), 1);
    assert_eq!(api.get("/api/session").is(200).json()["read_only"], false);
    api.get("/api/runs/r/logs").is(200).says("not today");
    assert_eq!(api.get("/api/runs/r/transcript").is(200).json(), json!([]));
    for path in
        ["/api/runs/r/timeline", "/api/openapi.json", "/metrics", "/healthz", "/api/sign-in"]
    {
        api.get(path).is(200);
    }
    let (kept, all) = (api.contract.kept.lock().unwrap(), api.contract.operations());
    let mut untried: Vec<_> =
        all.map(|(name, _)| name).filter(|name| !kept.contains(name)).collect();
    untried.sort();
    assert_eq!(untried, ["GET /api/events", "POST /api/sign-in"], "these have tests of their own");
}

#[test]
fn a_name_makes_repeated_requests_start_one_run() {
    let server = Server::agreeable();
    let site = Site::scripted(Some((&server, "")), "");
    let api = Api::serve(&site, "");
    let order = json!({ "plan": "plan", "name": "r", "input": { "ops": [post("once")] } });
    let mut answers: Vec<_> = std::thread::scope(|scope| {
        let senders = [(); 8].map(|()| scope.spawn(|| api.post("/api/runs", order.clone()).status));
        senders.map(|sender| sender.join().unwrap()).into()
    });
    answers.sort_unstable();
    assert_eq!(answers, [200, 200, 200, 200, 200, 200, 200, 201]);
    api.await_run("r", "status", "done");
    assert_eq!(api.post("/api/runs", order).is(200).json()["status"], "done");
    assert_eq!(server.bodies(), ["once"]);

    let other = json!({ "plan": "plan", "name": "r", "input": { "ops": [] } });
    api.post("/api/runs", other).is(409).says("with another input");
}

#[test]
fn an_input_keeps_its_digits_and_a_plan_is_read_anew() {
    let site = Site::new();
    let api = Api::serve(&site, "");
    site.write("late.toml", "steps = [{ id = 'echo', uses = 'std.echo', with = '${input}' }]");
    let input = "[12345678901234567890123,\"\\u0000\"]";
    api.call("POST /api/runs", &format!(r#"{{"plan":"late","name":"r","input":{input}}}"#)).is(201);
    api.await_run("r", "status", "done");
    api.get("/api/runs/r").says(&format!("\"output\":{input}"));
}

#[test]
fn lists_come_in_pages_that_keep_their_filters() {
    let site = Site::scripted(None, "");
    let api = Api::serve(&site, "");
    for name in ["a", "b", "c", "d", "e"] {
        let ops = json!([{ "log": "1" }, { "log": "2" }, { "log": "3" }, { "write": [name, ""] }]);
        let (ops, status) =
            if name == "c" { (json!([{ "fail": "" }]), "failed") } else { (ops, "done") };
        api.start(name, json!({ "ops": ops }));
        api.await_run(name, "status", status);
    }
    assert_eq!(pages(&api, "/api/runs?limit=2", "name"), json!([["e", "d"], ["c", "b"], ["a"]]));
    assert_eq!(
        pages(&api, "/api/runs?status=done,paused&limit=2", "name"),
        json!([["e", "d"], ["b", "a"]])
    );
    assert_eq!(pages(&api, "/api/runs?needs_person=true", "name"), json!([["c"]]));
    assert_eq!(pages(&api, "/api/runs?plan=other", "name"), json!([[]]));
    assert_eq!(pages(&api, "/api/runs/a/logs?limit=2", "message"), json!([["1", "2"], ["3"]]));
    assert_eq!(pages(&api, "/api/effects?limit=3", "write"), json!([[true, true, true], [true]]));
    assert_eq!(pages(&api, "/api/history?limit=4", "action"), json!([vec!["run"; 4], ["run"]]));
}

#[test]
fn an_act_is_recorded_with_who_sent_it_from_where_and_why() {
    let site = Site::scripted(None, "");
    let mut api = Api::serve(&site, "");
    api.start("r", listening());
    api.headers += "X-Stepwell-Actor: zoë\r\n";
    let run = api
        .post("/api/runs/r/pause", json!({ "now": true, "reason": "incident 7" }))
        .is(200)
        .json();
    assert_eq!(
        column(&run["history"], "actor"),
        json!(["anonymous@api:127.0.0.1", "zoë@api:127.0.0.1"])
    );
    assert_eq!(column(&run["history"], "action"), json!(["run", "pause --now"]));
    assert_eq!(column(&run["history"], "reason"), json!([null, "incident 7"]));
    assert_eq!(pages(&api, "/api/runs?paused_by=zo%C3%AB", "name"), json!([["r"]]));
}

#[test]
fn resume_takes_the_ways_out_that_name_no_file() {
    let server = Server::agreeable();
    let site = Site::scripted(Some((&server, "")), "fuel = 5_000_000");
    let api = Api::serve(&site, "");
    api.start("r", json!({ "ops": [post("x"), { "spin": 5_000_000 }] }));
    assert_stopped(&api.await_run("r", "status", "blocked"), "blocked", "out-of-fuel");
    api.post("/api/runs/r/resume", json!({ "amend": "plan.toml" })).is(422).says("unknown field");
    api.post("/api/runs/r/resume", json!({ "restart": ["mian"] })).is(422).says("`main`");

    let ways = json!({
        "fuel": 9_000_000_000_u64, "memory": "1GiB", "timeout": "10m", "force": true,
        "run_budget": { "rounds": 9 }, "restart": ["main"],
    });
    let resumed = api.post("/api/runs/r/resume", ways).is(200).json();
    assert_eq!(resumed["may_repeat"][0]["key"], server.requests()[0].key());
    assert_eq!(
        api.await_run("r", "status", "done")["history"][1]["action"],
        "resume --force --fuel 9000000000 --memory 1GiB --timeout 10m --run-budget rounds=9 --restart main"
    );
    assert_eq!(server.bodies(), ["x", "x"]);
}

#[test]
fn a_timeline_has_the_latest_rounds_of_each_step_and_leaves_open_what_is_in_flight() {
    let (server, latch) = Server::holding(0);
    let long = "id = 'long', uses = 'probe.count', with = 400".to_owned();
    let site =
        Site::with_plan(&plan_with(&server, &[format!("id = 'send', {}", posting(&["x"])), long]));
    let api = Api::serve(&site, "");
    api.start("r", json!({}));
    server.await_requests(1);
    let timeline = api.get("/api/runs/r/timeline").is(200).json();
    assert_eq!(column(&timeline["spans"], "status"), json!(["running", "started"]));
    assert_eq!(column(&timeline["spans"], "end_ms"), json!([null, null]));
    assert_eq!(timeline["truncated"], false);

    latch.open();
    api.await_run("r", "status", "done");
    let timeline = api.get("/api/runs/r/timeline").is(200).json();
    let [round, effect, long @ ..] = &timeline["spans"].as_array().unwrap()[..] else { panic!() };
    assert_eq!(
        (text(&round["lane"]), text(&effect["key"])),
        ("plan/send", server.requests()[0].key())
    );
    let times = [&round["start_ms"], &effect["start_ms"], &effect["end_ms"], &round["end_ms"]];
    assert!(times.map(|time| time.as_i64().unwrap()).is_sorted(), "{times:?}");
    assert_eq!(column(&json!(long), "round"), Value::from_iter(101..400));
    assert_eq!(timeline["truncated"], true);
}
