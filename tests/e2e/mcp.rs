//! The gateway, with the official clients and the protocol's own servers.

use serde_json::{Value, json};

use crate::support::mcp::{Peer, await_lines, calls, odd_site, reference_server, said};
use crate::support::{Api, Server, Site, eventually};
use crate::{column, text};

const BINARY: &str = env!("CARGO_BIN_EXE_stepwell");
const PYTHON: (&str, &str) = ("python", "auto");

fn runs(site: &Site) -> Value {
    site.stepwell("list --json").exits(0).json()
}

/// Does the same with each official client, of each era, over stdio and over HTTP.
fn with_every_client(
    site: impl Fn() -> Site + Sync,
    flags: &str,
    test: impl Fn(&Site, Peer) + Sync,
) {
    let with = |client: (&str, &str), is_remote: bool| {
        let site = site();
        let api = is_remote.then(|| Api::serve(&site, flags));
        let url = api.as_ref().map(|api| format!("http://{}/mcp/plan", api.address));
        let local: Vec<_> =
            [BINARY, "mcp", "plan.toml"].into_iter().chain(flags.split_whitespace()).collect();
        test(&site, Peer::client(&site, client, &url.as_deref().map_or(local, |url| vec![url])));
        let revision = if client.1 == "auto" { "2026-07-28" } else { "2025-11-25" };
        assert!(
            site.read("client.log").contains(&format!("revision: {revision}")),
            "{client:?}: {}",
            site.read("client.log")
        );
    };
    std::thread::scope(|scope| {
        for language in ["python", "typescript"] {
            scope.spawn(move || {
                ["legacy", "auto"]
                    .map(|mode| [false, true].map(|is_remote| with((language, mode), is_remote)))
            });
        }
    });
}

#[test]
fn a_plans_own_tools_are_listed_with_schemas_that_models_accept_and_each_call_is_a_run() {
    let server = Server::agreeable();
    let site = Site::with_plan(&format!(
        "grants.api = {{ http = '{}', methods = ['POST'] }}
         tools.count.uses = 'probe.count'
         tools.bound = {{ uses = 'std.echo', with.repo = '${{input.repo}}' }}
         tools.post = {{ uses = 'std.http', with.url = 'http://api.grant/', grants = ['api'], summary = 'Sends.' }}",
        server.url
    ));
    let mut client = Peer::client(&site, PYTHON, &[BINARY, "mcp", "plan.toml"]);
    let tools = client.ask(Value::Null)["tools"].take();
    assert_eq!(column(&tools, "name"), json!(["count", "post"]));
    assert_eq!(tools[0]["inputSchema"]["properties"]["input"]["type"], "integer");
    let (schema, keys) = (&tools[1]["inputSchema"], &tools[1]["inputSchema"]["properties"]);
    assert!(
        tools[1]["description"] == "Sends." && keys["body"].is_object() && keys["url"].is_null()
    );
    assert!(
        ["not", "anyOf", "oneOf", "allOf"].iter().all(|keyword| schema[keyword].is_null()),
        "{schema}"
    );

    assert_eq!(said(&client.ask(json!(["count", { "input": 3 }])), false), "3");
    for _ in 0..2 {
        assert_eq!(
            client.ask(json!(["post", { "body": "héllo" }]))["structuredContent"]["status"],
            200
        );
    }
    assert!(
        said(&client.ask(json!(["post", { "bdoy": "" }])), true).contains("did you mean `body`?")
    );
    assert!(
        text(&client.ask(json!(["psot", {}]))["protocolError"]).contains("did you mean `post`?")
    );
    assert!(site.read("client.log").contains("the tool bound cannot be called on its own"));
    assert_eq!(server.bodies(), ["héllo", "héllo"]);
    assert_eq!(column(&runs(&site), "status"), json!(["done", "done", "done"]));
    site.stepwell(&format!("drill --from {}", text(&runs(&site)[0]["id"]))).exits(0);
}

#[test]
fn every_client_gets_the_real_result_of_a_held_call_and_can_cancel_one() {
    with_every_client(
        || odd_site("", "approve = ['ticket']"),
        "--pending-after 1500ms",
        |site, mut client| {
            // A client holds a result to the schema that it has listed.
            assert!(
                column(&client.ask(Value::Null)["tools"], "name")
                    .as_array()
                    .unwrap()
                    .contains(&json!("odd_a_b_c"))
            );
            let (call, approve) = (json!(["odd_ticket", { "text": "a" }]), || {
                format!("approve {} odd.ticket", text(&runs(site)[0]["id"]))
            });
            let pending = client.ask(call.clone());
            assert!(said(&pending, false).contains("again with the same arguments"));
            assert_eq!(pending["structuredContent"]["stepwell_pending"]["waits_for"], "approval");
            assert!(site.read("client.log").contains("progress: This call is run"));

            client.tell(call.to_string());
            site.stepwell(&approve()).exits(0);
            while let answer = client.next()
                && answer["structuredContent"] != json!({ "id": 7 })
            {
                assert!(said(&answer, false).starts_with("Still pending"));
                client.tell(call.to_string());
            }
            assert_eq!((calls(site).len(), column(&runs(site), "status")), (1, json!(["done"])));

            // Each of these clients cancels a call when it gives up on it.
            assert!(client.ask(json!(["odd_ticket", { "text": "a" }, { "timeout": 0.5 }]))["protocolError"].is_string());
            eventually("the run is cancelled", || {
                column(&runs(site), "status") == json!(["cancelled", "done"])
            });
            assert_eq!(calls(site).len(), 1);
        },
    );
}

#[test]
fn the_everything_server_looks_and_answers_the_same_through_the_gateway() {
    let (site, everything) = (odd_site("", ""), reference_server("everything"));
    site.write("plan.toml", format!("servers.all.command = ['{everything}']"));
    let client = ("typescript", "legacy");
    let (mut direct, mut through) = (
        Peer::client(&site, client, &[&everything]),
        Peer::client(&site, client, &[BINARY, "mcp", "plan.toml"]),
    );
    let (theirs, ours) =
        (direct.ask(Value::Null)["tools"].take(), through.ask(Value::Null)["tools"].take());
    assert_eq!(ours.as_array().unwrap().len(), theirs.as_array().unwrap().len());
    for tool in theirs.as_array().unwrap() {
        let name = format!("all_{}", text(&tool["name"]));
        let ours = ours.as_array().unwrap().iter().find(|ours| ours["name"] == name).unwrap();
        for key in ["title", "description", "inputSchema", "outputSchema", "annotations"] {
            assert_eq!(ours[key], tool[key], "{name}");
        }
    }
    for (tool, arguments) in [
        ("echo", json!({ "message": "héllo 😀" })),
        ("get-tiny-image", json!({})),
        ("get-annotated-message", json!({ "messageType": "error", "includeImage": true })),
        ("get-resource-links", json!({ "count": 2 })),
        ("get-structured-content", json!({ "location": "Chicago" })),
        ("get-resource-reference", json!({ "resourceId": 0 })),
    ] {
        let mut answer = through.ask(json!([format!("all_{tool}"), arguments]));
        answer.as_object_mut().unwrap().retain(|key, value| key != "isError" || *value == true);
        assert_eq!(answer, direct.ask(json!([tool, arguments])), "{tool}");
    }
}

#[test]
fn a_paused_lane_holds_a_call_and_a_key_outlives_its_result() {
    let site = odd_site("", "reads = ['get_*']");
    site.stepwell("lane pause plan/odd.write").exits(0);
    let mut client =
        Peer::client(&site, PYTHON, &[BINARY, "mcp", "plan.toml", "--pending-after", "0s"]);
    let keyed = |words: &str, key: &str| json!(["odd_write", { "text": words }, { "key": key }]);
    assert!(said(&client.ask(keyed("a", "k")), false).contains("paused its lane"));
    assert_eq!(said(&client.ask(json!(["odd_get_text", { "text": "free" }])), false), "free");
    site.stepwell("lane resume plan/odd.write").exits(0);
    await_lines(&site, "calls", 2);
    for key in ["k", "k", "other"] {
        assert_eq!(said(&client.ask(keyed("a", key)), false), "a");
    }
    assert!(said(&client.ask(keyed("b", "k")), true).contains("is another call"));
    assert_eq!(column(&json!(calls(&site)), "name"), json!(["get_text", "write", "write"]));
}

#[test]
fn a_plan_is_served_only_if_it_has_tools_and_run_only_if_it_has_steps() {
    let site = Site::with_plan("steps = [{ id = 'a', uses = 'std.echo' }]");
    site.stepwell("mcp plan.toml").exits(2).says("no tool to serve");
    site.write(
        "plan.toml",
        "tools.a.uses = 'std.echo'\nservers.gone.command = ['no-such-program']",
    );
    assert_eq!(
        site.stepwell("mcp plan.toml").exits(0).says("the tools of `gone` cannot be listed").stdout,
        ""
    );
    site.stepwell("check plan.toml").exits(0).says("tool a");
    site.stepwell("run plan.toml").exits(2).says("stepwell mcp");
}
