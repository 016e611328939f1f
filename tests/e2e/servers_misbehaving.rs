//! Each way in which a local MCP server misbehaves has a named outcome.

use serde_json::json;

use crate::assert_stopped;
use crate::support::Site;
use crate::support::mcp::{Peer, await_lines, calls, odd_site, request, said};

fn calling(tool: &str, keys: &str) -> Site {
    odd_site(&format!("steps = [{{ id = 'a', uses = 'odd.{tool}', with = '${{input}}' }}]"), keys)
}

#[test]
fn one_gateway_goes_on_through_noise_floods_huge_answers_requests_and_exits() {
    let site = odd_site("", "env.TOKEN = '${secret.TOKEN}'");
    site.set_env("STEPWELL_SECRET_TOKEN", "a-made-up-token");
    let mut gateway = Peer::gateway(&site, "");
    for (tool, is_error, words, starts) in [
        ("flood", false, "[redacted]", 1),
        ("huge", true, "its result took more than the cap", 1),
        ("sample", true, "asks for sampling/createMessage", 1),
        ("elicit", true, "asks for elicitation/create", 1),
        (
            "crash",
            true,
            "may have happened: odd.crash was answered error -32603: the database is gone",
            1,
        ),
        ("exit", true, "exit status: 3; its stderr ends: out of memory with [redacted]", 2),
    ] {
        let answer = gateway.ask(request(1, &format!("odd_{tool}"), json!({})));
        assert!(said(&answer, is_error).contains(words), "{answer}");
        assert_eq!(
            said(&gateway.ask(request(2, "odd_write", json!({ "text": tool }))), false),
            tool
        );
        assert_eq!(site.read("starts").lines().count(), starts, "{tool}");
        assert_eq!(site.read("received").lines().filter(|name| *name == tool).count(), 1);
    }
    let log = site.read("client.log");
    assert!(
        log.len() < 20_000 && log.contains("no MCP message") && !log.contains("a-made-up-token"),
        "{log:.2000}"
    );
}

#[test]
fn a_write_that_hangs_is_in_doubt_and_a_read_is_sent_again() {
    let site = calling("hang", "timeout = '200ms'");
    assert_stopped(
        &site.run(json!({})).exits(5).says("within the server's timeout of 200ms").json(),
        "blocked",
        "in-doubt",
    );
    assert_eq!(calls(&site).len(), 1);

    let site = calling("get_text", "reads = ['get_text']");
    let run = site.start(json!({ "text": "a", "until": "go" }));
    await_lines(&site, "received", 1);
    site.shell(&format!("kill -9 {}", site.read("starts"))).finish().exits(0);
    await_lines(&site, "received", 2);
    site.write("go", "");
    assert_eq!(run.finish().exits(0).json()["output"]["text"], "a");
}

#[test]
fn a_server_that_is_slow_to_start_holds_up_no_pause_and_no_other_run() {
    let site = calling("write", "");

    site.write("ready", "");
    site.stepwell("run plan.toml --name r --detach --var mode=slow").exits(0);
    std::fs::remove_file(site.path("ready")).unwrap();
    let _worker = site.spawn("worker");
    await_lines(&site, "starts", 2);
    site.write("other.toml", "steps = [{ id = 'a', uses = 'std.echo' }]");
    site.stepwell("run other.toml --name other --detach").exits(0);
    site.stepwell("wait other").exits(0);
    site.stepwell("pause r --now").exits(0);
    assert_eq!(site.show()["effects"], json!([]));
    site.write("ready", "");
    site.stepwell("resume r --detach").exits(0);
    site.stepwell("wait r").exits(0);
    assert_eq!((calls(&site).len(), site.read("starts").lines().count()), (1, 2));
}

#[test]
fn a_server_that_cannot_be_listed_says_why() {
    let site = calling("write", "start-timeout = '1s'");
    site.stepwell("check plan.toml --var mode=slow")
        .exits(2)
        .says("not ready within its `start-timeout` of 1s");
    site.edit_plan("start-timeout = '1s'", "");
    site.stepwell("check plan.toml --var mode=circle").exits(2).says("round in a circle");
    site.stepwell("run plan.toml --var mode=modern").exits(0);
    site.set_env("STEPWELL_CAP_TOOL_LIST", "1000");
    site.stepwell("check plan.toml").exits(2).says("STEPWELL_CAP_TOOL_LIST");
    site.edit_plan("odd_server.py", "missing.py");
    site.stepwell("check plan.toml").exits(2).says("missing.py': [Errno 2]");
}

#[test]
fn tools_with_odd_names_or_schemas_spoil_no_others() {
    let (site, long) = (odd_site("", ""), "n".repeat(100));
    let tools = [
        ("a_b_c", json!({})),
        (&long, json!({ "type": "object", "required": true })),
        ("esc\u{1b}[2J", json!({})),
        ("write", json!({})),
    ];
    site.write(
        "tools.json",
        json!(tools.map(|(name, schema)| json!({ "name": name, "inputSchema": schema })))
            .to_string(),
    );
    let mut gateway = Peer::gateway(&site, "");
    let listed = gateway.ask(json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" }))["result"]["tools"].take();
    for tool in listed.as_array().unwrap().iter().filter(|tool| {
        ["odd_a_", "odd_n"].iter().any(|start| tool["name"].as_str().unwrap().starts_with(start))
    }) {
        let name = tool["name"].as_str().unwrap();
        assert!(
            name.len() <= 64 && said(&gateway.ask(request(2, name, json!({}))), false) == "done"
        );
    }
    assert_eq!(site.read("received"), format!("a_b_c\na.b/c\n{long}\n"));
    assert!(
        site.read("client.log").matches("is left out").count() == 2
            && !site.read("client.log").contains('\u{1b}')
    );
}
