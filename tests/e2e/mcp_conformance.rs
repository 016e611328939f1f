//! The protocol's conformance suite, in the scenarios for what Stepwell does: tools.

use std::sync::Arc;

use serde_json::json;

use crate::support::mcp::{file, odd_site};
use crate::support::{Answer, Api, Reply, Server, Site};

fn conformance(site: &Site, arguments: &str) {
    site.shell(&format!("'{}' {arguments}", file("node_modules/.bin/conformance")))
        .finish()
        .exits(0)
        .says(", 0 failed");
}

#[test]
fn the_gateway_conforms() {
    let text = json!({ "type": "text", "text": "Some text." });
    let image = json!({ "type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png" });
    let audio = json!({ "type": "audio", "data": "UklGRg==", "mimeType": "audio/wav" });
    let resource = json!({ "type": "resource", "resource": { "uri": "test://a", "mimeType": "text/plain", "text": "a" } });
    let results = [
        ("simple_text", json!({ "content": [text] })),
        ("image_content", json!({ "content": [image] })),
        ("audio_content", json!({ "content": [audio] })),
        ("embedded_resource", json!({ "content": [resource] })),
        ("multiple_content_types", json!({ "content": [text, image, resource] })),
        ("error_handling", json!({ "content": [text], "isError": true })),
    ];
    let tools = results.map(|(name, result)| {
        format!("tools.test_{name} = {{ uses = 'odd.raw', with.text = '{result}' }}\n")
    });
    let site = odd_site(
        &(tools.concat() + "tools.json_schema_2020_12_tool.uses = 'odd.modern'"),
        "only = ['raw', 'modern']",
    );
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": { "address": { "type": "object" } },
        "properties": { "address": { "$ref": "#/$defs/address" } },
        "additionalProperties": false,
    });
    site.write(
        "tools.json",
        json!([{ "name": "modern", "description": "Has a schema.", "inputSchema": schema }])
            .to_string(),
    );

    // The suite cannot send a token, so this adds one.
    let api = Arc::new(Api::serve(&site, ""));
    let proxy = Server::start(move |request| {
        let headers: String =
            request.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let answer = Answer::read(api.connect(&format!(
            "{} /mcp/plan HTTP/1.0\r\n{}{headers}\r\n{}",
            request.method, api.headers, request.body
        )));
        let kept = ["content-type", "mcp-session-id"]
            .into_iter()
            .filter_map(|name| Some((name, answer.header(name)?)));
        kept.fold(Reply::new(answer.status, &answer.body), |reply, (name, value)| {
            reply.header(name, value)
        })
    });
    let calls = ["simple-text", "image", "audio", "embedded-resource", "mixed-content", "error"]
        .map(|kind| format!("tools-call-{kind}"));
    let others = [
        "server-initialize",
        "ping",
        "tools-list",
        "json-schema-2020-12",
        "server-sse-multiple-streams",
        "dns-rebinding-protection",
    ];
    for scenario in calls.iter().map(String::as_str).chain(others) {
        conformance(&site, &format!("server --url {} --scenario {scenario}", proxy.url));
    }
}

#[test]
fn the_client_conforms() {
    let site = Site::new();
    site.write("client", "exec stepwell $1 plan.toml --var url=$2");
    for (scenario, command, step) in [
        ("initialize", "check", "uses = 'std.echo'"),
        ("tools_call", "run", "uses = 'far.add_numbers', with = { a = 1, b = 2 }"),
        ("sse-retry", "run", "uses = 'far.test_reconnection'"),
    ] {
        site.write(
            "plan.toml",
            format!(
                "vars.url = ''\nservers.far.url = '${{vars.url}}'\nsteps = [{{ id = 'a', {step} }}]"
            ),
        );
        conformance(
            &site,
            &format!("client --scenario {scenario} --command 'sh client {command}'"),
        );
    }
}
