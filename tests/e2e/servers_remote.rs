//! MCP servers over Streamable HTTP.

use std::net::TcpListener;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};

use crate::assert_stopped;
use crate::support::mcp::{await_lines, calls, odd_site, reference_server};
use crate::support::{Api, Job, Reply, Request, Server, Site};

fn calling(url: &str, tool: &str, keys: &str) -> Site {
    Site::with_plan(&format!(
        "defaults.backoff = '1ms'\nsteps = [{{ id = 'a', uses = 'far.{tool}', with = '${{input}}' }}]\n[servers.far]\nurl = '{url}'\n{keys}"
    ))
}

fn result(request: &Request, result: Value) -> Reply {
    Reply::new(200, json!({ "jsonrpc": "2.0", "id": request.json()["id"], "result": result }))
        .header("content-type", "application/json")
}

pub fn done(request: &Request) -> Reply {
    result(request, json!({ "content": [{ "type": "text", "text": "done" }] }))
}

/// A server of 2025 with the tool `write`, which refuses what the protocol has it refuse. `before`
/// may answer any request first, and `call` is told how many calls have come before.
pub fn with_sessions(
    before: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static,
    call: impl Fn(&Request, usize) -> Reply + Send + Sync + 'static,
) -> Server {
    let count = AtomicUsize::new(0);
    Server::start(move |request| {
        let accepts = request
            .header("accept")
            .is_some_and(|it| it.contains("json") && it.contains("event-stream"));
        let has_session = request.header("mcp-session-id").is_some()
            && request.header("mcp-protocol-version") == Some("2025-06-18");
        let method = request.body.parse::<Value>().unwrap_or_default()["method"].take();
        before(request).unwrap_or_else(|| match method.as_str() {
            _ if !accepts => Reply::new(406, ""),
            Some("initialize") => {
                let about = json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} }, "serverInfo": { "name": "far", "version": "1" } });
                result(request, about).header("mcp-session-id", &format!("s{}", request.index))
            }
            _ if !has_session => Reply::new(400, "there is no session"),
            Some("tools/list") => result(request, json!({ "tools": [{ "name": "write", "inputSchema": { "type": "object" } }] })),
            Some("tools/call") => call(request, count.fetch_add(1, SeqCst)),
            _ => Reply::new(202, ""),
        })
    })
}

fn tool_calls(server: &Server) -> Vec<Request> {
    server.requests().into_iter().filter(|request| request.body.contains("tools/call")).collect()
}

#[test]
fn a_lost_session_and_a_429_are_dealt_with_under_one_key_and_use_no_retry() {
    let server = with_sessions(
        |_| None,
        |request, before| match before {
            0 => Reply::new(404, "that session is gone"),
            1 => Reply::new(429, "").header("retry-after", "0.05"),
            _ => done(request),
        },
    );
    let site = calling(&server.url, "write", "headers.X-Key = '${secret.KEY}'");
    site.edit_plan("defaults.backoff", "defaults.retries = 0\ndefaults.backoff");
    site.set_env("STEPWELL_SECRET_KEY", "a-made-up-key");
    site.run(json!({})).exits(0);
    let (sent, effect) = (tool_calls(&server), site.show()["effects"][0].take());
    assert_eq!(effect["sends"], 3);
    assert!(sent.iter().all(|call| call.key() == effect["key"]
        && call.json()["params"]["_meta"]["stepwell/key"] == effect["key"]));
    assert!(
        server.requests().iter().all(|request| request.header("x-key") == Some("a-made-up-key"))
    );
    assert_ne!(sent[0].header("mcp-session-id"), sent[1].header("mcp-session-id"));
}

#[test]
fn a_write_without_a_clear_answer_is_never_posted_again_unless_it_is_keyed() {
    let events = |body: &str| Reply::new(200, body).header("content-type", "text/event-stream");
    let replies: [Box<dyn Fn() -> Reply + Send + Sync>; 5] = [
        Box::new(|| Reply::Drop),
        Box::new(|| Reply::new(502, "")),
        Box::new(|| Reply::new(202, "")),
        Box::new(|| Reply::new(200, "<html>")),
        Box::new(move || events(": working\n\n")),
    ];
    for reply in replies {
        let server = with_sessions(
            |_| None,
            move |request, before| if before < 2 { reply() } else { done(request) },
        );
        assert_stopped(
            &calling(&server.url, "write", "").run(json!({})).exits(5).json(),
            "blocked",
            "in-doubt",
        );
        assert_eq!(tool_calls(&server).len(), 1);
        calling(&server.url, "write", "repeat = 'keyed'").run(json!({})).exits(0);
        assert_eq!(tool_calls(&server)[1].key(), tool_calls(&server)[2].key());
    }
}

#[test]
fn an_answer_without_end_and_a_wrong_address_are_named() {
    let server = with_sessions(|_| None, |_, _| Reply::Endless);
    calling(&server.url, "write", "")
        .run(json!({}))
        .exits(1)
        .says("the call was answered, but its result took more than the cap");
    for (status, why) in [
        (401, "give it `headers` or `oauth`"),
        (307, "points to /mcp/; make that its `url`"),
        (404, "it has answered 404"),
    ] {
        let server = Server::start(move |_| {
            if status == 307 {
                Reply::new(status, "").header("location", "/mcp/")
            } else {
                Reply::new(status, "")
            }
        });
        calling(&server.url, "write", "").stepwell("check plan.toml").exits(2).says(why);
    }
}

#[test]
fn a_server_of_2026_alone_gets_its_headers() {
    let server = Server::start(|request| {
        let (body, header) = (request.json(), |name| request.header(name).unwrap_or_default());
        let version = &body["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"];
        let schema = json!({ "type": "object", "properties": { "city": { "type": "string", "x-mcp-header": "City" } } });
        match header("mcp-method") {
            method if body["method"] != method || version != header("mcp-protocol-version") => {
                Reply::new(400, "")
            }
            "server/discover" => result(
                request,
                json!({ "resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": { "tools": {} }, "ttlMs": 0, "cacheScope": "private" }),
            ),
            "tools/list" => {
                result(request, json!({ "tools": [{ "name": "write", "inputSchema": schema }] }))
            }
            _ if (header("mcp-name"), header("mcp-param-city"))
                == ("write", "=?base64?WsO8cmljaA==?=") =>
            {
                done(request)
            }
            _ => Reply::new(400, ""),
        }
    });
    calling(&server.url, "write", "").run(json!({ "city": "Zürich" })).exits(0);
}

#[test]
fn the_everything_server_is_called_again_after_it_has_restarted() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let site = calling(&format!("http://127.0.0.1:{port}/mcp"), "get-sum", "");
    let start = || -> Job {
        let job = site.shell(&format!(
            "PORT={port} exec '{}' streamableHttp",
            reference_server("everything")
        ));
        job.await_note("listening on port");
        job
    };
    let (first, _worker) = (start(), site.spawn("worker"));
    let add = |name: &str| {
        site.stepwell(&format!(r#"run plan.toml --detach --name {name} --input {{"a":1,"b":2}}"#))
            .exits(0);
        site.stepwell(&format!("wait {name}")).exits(0).says("is 3");
    };
    add("before");
    first.kill();
    let _second = start();
    add("r");
    assert_eq!(site.show()["effects"][0]["sends"], 2);
}

#[test]
fn one_stepwell_calls_another_under_keys_and_writes_once_through_a_kill() {
    let far = odd_site("", "");
    let api = Api::serve(&far, "");
    let site = calling(
        &format!("http://{}/mcp/plan", api.address),
        "odd_write",
        "repeat = 'keyed'\nheaders.Authorization = 'Bearer full'",
    );
    let run = site.start(json!({ "text": "a", "then": "answer" }));
    await_lines(&far, "calls", 1);
    run.kill();
    far.write("answer", "");
    assert_eq!(site.stepwell("resume r --json").exits(0).json()["output"]["text"], "a");
    assert_eq!(calls(&far).len(), 1);
}
