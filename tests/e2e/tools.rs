//! Tool calls.

use serde_json::{Value, json};

use crate::support::{Reply, Server, Site};
use crate::{advised, assert_stopped, column, sha256, statuses, text};

/// A site whose step `main` makes the calls in the run's input. The tool `post` sends its `body` to
/// the server and has the `keys` given, `script` is the probe's, and `nest` calls on.
pub fn caller(server: &Server, keys: &str) -> Site {
    Site::with_plan(&format!(
        "defaults.backoff = '1ms'
         grants.api = {{ http = '{}', methods = ['GET', 'POST'] }}
         tools.script = {{ uses = 'probe.script', fuel = 50_000_000 }}
         tools.nest = {{ uses = 'probe.call', tools = ['nest', 'post'] }}
         tools.hidden.uses = 'std.echo'
         [tools.post]
         uses = 'std.http'
         with.url = 'http://api.grant/x'
         grants = ['api']
         {keys}
         [[steps]]
         id = 'main'
         uses = 'probe.call'
         with = '${{input}}'
         tools = ['post', 'script', 'nest']",
        server.url
    ))
}

pub fn post(body: &str) -> Value {
    json!(["post", { "body": body }])
}

pub fn one_round(calls: impl IntoIterator<Item = Value>) -> Value {
    json!({ "rounds": [Value::from_iter(calls)] })
}

#[test]
fn calls_run_at_once_as_steps_of_their_own_and_answer_in_order() {
    let (server, latch) = Server::holding(0);
    let site = caller(&server, "lane = 'outbound'");
    let say = |word| json!(["script", { "ops": [{ "say": word }] }]);
    let run = site.start(json!({ "rounds": [[post("a"), post("b"), say("c")], [], [say("d")]] }));
    server.await_requests(2);
    latch.open();

    let run = run.finish().exits(0).json();
    let (output, steps) = (&run["output"], &run["steps"]);
    assert_eq!(
        (&output[1]["status"], &output[2], &output[3]),
        (&json!(200), &json!(["c"]), &json!(["d"]))
    );
    assert_eq!(
        column(steps, "path"),
        json!(["main", "main/0.0", "main/0.1", "main/0.2", "main/2.0"])
    );
    assert_eq!(column(steps, "tool"), json!([null, "post", "post", "script", "script"]));
    assert_eq!((&steps[1]["lane"], &steps[3]["lane"]), (&json!("outbound"), &json!("plan/script")));
    let key = sha256(format!("{}main/0.1", text(&run["id"])));
    let sent = server.requests().into_iter().find(|request| request.body == "b").unwrap();
    assert_eq!(sent.key(), sha256(format!("{key}/0/0")));
    site.stepwell("replay r").exits(0);
    site.stepwell("drill --from r").exits(0);
}

#[test]
fn a_caller_is_told_of_its_own_tools_and_cannot_set_what_the_plan_sets() {
    let server = Server::agreeable();
    let site = caller(&server, "summary = 'Sends.'");
    let elsewhere = json!(["post", { "body": "a", "url": "http://api.grant/elsewhere" }]);
    site.run(one_round([elsewhere])).exits(0);
    assert_eq!(server.requests()[0].path, "/x");

    site.edit_plan("uses = 'probe.call'\n         with = '${input}'", "uses = 'probe.offers'");
    let offers = site.stepwell("run plan.toml").exits(0).json();
    assert_eq!((offers.as_array().unwrap().len(), &offers[0][1]), (3, &json!("Sends.")));
    let schema = &offers[0][2];
    assert!(schema["properties"]["body"].is_object() && !schema.to_string().contains("\"url\""));
}

#[test]
fn a_call_that_is_wrong_or_fails_is_its_callers_business() {
    let server = Server::start(|_| Reply::new(404, "gone"));
    let site = caller(&server, "");
    let script = |op| json!(["script", { "ops": [op] }]);
    let cases = [
        (json!(["psot", {}]), "did you mean `post`?", "bad-input"),
        (json!(["hidden", {}]), "has no tool `hidden`", "bad-input"),
        (json!(["post", { "bdoy": "a" }]), "did you mean `body`?", "bad-input"),
        (json!(["post", "{ nope"]), "the input is refused", "bad-input"),
        (json!(["post", r#"{"body":"a","body":"b"}"#]), "twice", "bad-input"),
        (json!(["post", [1]]), "must be an object", "bad-input"),
        (script(json!({ "panic": "boom" })), "boom", "trap"),
        (script(json!({ "http-ok": ["POST", "http://api.grant/", ""] })), "`grants`", ""),
        (script(json!({ "retry": "later" })), "later", ""),
        (post("a"), "404", ""),
    ];
    let run = site.run(one_round(cases.iter().map(|(call, ..)| call.clone()))).exits(0).json();
    for ((call, message, reason), result) in cases.iter().zip(run["output"].as_array().unwrap()) {
        assert!(text(&result["error"]).contains(message), "{call}: {result}");
        assert_eq!(result["data"]["reason"].as_str().unwrap_or_default(), *reason, "{call}");
    }
    assert_eq!(server.count(), 1);
    site.stepwell("replay r").exits(0);
}

#[test]
fn each_call_is_approved_denied_or_skipped_on_its_own() {
    let server = Server::agreeable();
    let site = caller(&server, "approve = true");
    let run = site.start(one_round(["a", "b", "c"].map(post)));
    run.await_note("main/0.2 (post): waiting for approval");
    site.follow(&advised(&site.stepwell("show r"))).exits(0).says(r#""body":"a""#);
    site.stepwell("approve r main/0.7").exits(1).says("no call or item under way");
    site.stepwell("deny r main/0.1 --reason no").exits(0);
    site.stepwell("skip r main/0.2").exits(0);

    let output = &run.finish().exits(0).json()["output"];
    assert_eq!(
        column(output, "data"),
        json!([null, { "reason": "denied" }, { "reason": "skipped" }])
    );
    assert_eq!(server.bodies(), ["a"]);
}

#[test]
fn a_blocked_call_blocks_the_run_and_its_siblings_keep_their_results() {
    let server = Server::agreeable();
    let site = caller(&server, "");
    let thirsty = json!(["script", { "ops": [{ "spin": 20_000_000 }] }]);
    let run = site.run(json!({ "rounds": [[post("a"), thirsty], [post("b")]] })).exits(5);
    assert_stopped(&run.json(), "blocked", "out-of-fuel");
    site.stepwell("show r").says("main/0.1 (script)");

    site.stepwell("resume r --fuel 5_000_000_000").exits(0);
    assert_eq!(server.bodies(), ["a", "b"]);
}

#[test]
fn a_kill_leaves_a_calls_write_in_doubt_and_repeats_none() {
    let server =
        Server::start(|request| if request.body == "b" { Reply::Hang } else { Reply::ok() });
    let site = caller(&server, "");
    let run = site.start(one_round(["a", "b"].map(post)));
    run.await_note("main/0.0 (post): done");
    server.await_requests(2);
    run.kill();

    let blocked = site.stepwell("resume r").exits(5).says("main/0.1 (post)");
    site.follow(&crate::advised_with(&blocked, "--done")).exits(0);
    assert_eq!(column(&site.stepwell("resume r").exits(0).json(), "status"), json!([200, 200]));
    assert_eq!(server.count(), 2);
}

#[test]
fn a_tools_lane_holds_its_calls_and_skipping_their_caller_drops_them() {
    let server = Server::agreeable();
    let site = caller(&server, "");
    site.stepwell("lane pause plan/post").exits(0);
    let nested = json!(["nest", one_round([post("a")])]);
    let run = site.start(one_round([nested, json!(["script", { "ops": [] }])]));
    site.await_field("waits_for", "lane");
    site.stepwell("skip r main").exits(0);

    assert_eq!(
        statuses(&run.finish().exits(0).json()),
        ["main:skipped", "main/0.0:cancelled", "main/0.1:done", "main/0.0/0.0:cancelled"]
    );
    assert_eq!(server.count(), 0);
}

#[test]
fn a_restarted_caller_makes_its_calls_under_new_keys_and_says_so() {
    let server = Server::agreeable();
    let site = caller(
        &server,
        "[[steps]]\nid = 'end'\nuses = 'probe.script'\nwith.ops = [{ fail = 'no' }]\nneeds = ['main']",
    );
    site.edit_plan("id = 'main'", "id = 'main'\nneeds = []");
    site.run(one_round([post("a")])).exits(1);
    let first = server.requests()[0].key().to_owned();
    site.stepwell("resume r --restart main").exits(1).says(&first[..8]);
    assert!(server.count() == 2 && server.requests()[1].key() != first);
    site.stepwell("skip r end").exits(0);
    site.stepwell("resume r").exits(0);
    site.stepwell("replay r").exits(0);
    site.stepwell("drill --from r").exits(0);
}

#[test]
fn the_number_size_and_depth_of_calls_are_capped() {
    let server = Server::agreeable();
    let nest = |inner| one_round([json!(["nest", inner])]);
    let large = json!(["script", { "ops": [{ "repeat": [12, { "say": "x{last}{last}" }] }] }]);
    for (cap, input) in [
        ("tool-calls = 2", one_round(["a", "b", "c"].map(post))),
        ("tool-call-bytes = 100", one_round([post(&"a".repeat(100))])),
        ("tool-call-bytes = 1000", one_round([large])),
        ("tool-depth = 2", nest(nest(one_round([post("a")])))),
    ] {
        let site = caller(&server, "");
        site.edit_plan("defaults.backoff", &format!("caps.{cap}\ndefaults.backoff"));
        let run = site.run(input).exits(5).says(cap.split(' ').next().unwrap()).json();
        assert_stopped(&run, "blocked", "limit");
        assert_eq!(server.count(), 0);
    }
}

#[test]
fn a_tools_check_guards_each_call_and_an_amendment_reaches_those_to_come() {
    let server = Server::agreeable();
    let site =
        caller(&server, "requires = ['open']\n[checks.open]\nuses = 'std.echo'\nwith = false");
    let run = site.run(one_round([post("a")])).exits(5).json();
    assert_stopped(&run, "blocked", "precondition");
    assert_eq!(statuses(&run)[2], "main/0.0/check.open.0:done");

    site.edit_plan("with = false", "with = true");
    site.stepwell("resume r --amend plan.toml").exits(0);
    assert_eq!(server.bodies(), ["a"]);
}
