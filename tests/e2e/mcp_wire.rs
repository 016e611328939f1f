//! `mcp`, line by line, with what no client library would write or leave unchanged.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::{Server, Site};

pub const INITIALIZE: &str = concat!(
    r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","#,
    r#""capabilities":{},"clientInfo":{"name":"test","version":"1"}}}"#
);

struct Session {
    server: Child,
    answers: BufReader<ChildStdout>,
}

impl Session {
    fn start(site: &Site) -> Self {
        let mut command = site.program(env!("CARGO_BIN_EXE_stepwell"));
        command.args(["mcp", "plan.toml"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.stderr(Stdio::null()).spawn().unwrap();
        let mut session = Self { answers: BufReader::new(server.stdout.take().unwrap()), server };
        assert!(session.ask(INITIALIZE).contains("serverInfo"));
        session
    }

    fn ask(&mut self, lines: impl AsRef<[u8]>) -> String {
        self.server.stdin.as_ref().unwrap().write_all(&[lines.as_ref(), b"\n"].concat()).unwrap();
        (&mut self.answers).lines().next().expect("the server has ended").unwrap()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.server.wait().ok();
    }
}

fn call(tool: &str, arguments: &str) -> String {
    let params = format!(r#"{{"name":"{tool}","arguments":{arguments}}}"#);
    format!(r#"{{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{params}}}"#)
}

fn site(server: &Server) -> Site {
    Site::with_plan(&format!(
        "caps.input = '1KiB'
         grants.api = {{ http = '{}', methods = ['POST'] }}
         tools.echo.uses = 'std.echo'
         tools.post = {{ uses = 'std.http', with.url = 'http://api.grant/', grants = ['api'] }}",
        server.url
    ))
}

#[test]
fn digits_and_text_stay_as_they_came() {
    let server = Server::agreeable();
    let site = site(&server);
    let mut session = Session::start(&site);
    let numbers = r#"{"z":20000000000000000001,"a":[1e999,0.10000000000000000001,-0.0]}"#;
    session.ask(call("post", &format!(r#"{{"json":{numbers}}}"#)));
    session.ask(call("post", r#"{"body":"hi \ud83d, \ude00 \ud83d\ude00 \\ud83d"}"#));
    let mut latin = call("post", r#"{"body":"caf?"}"#).into_bytes();
    *latin.iter_mut().find(|byte| **byte == b'?').unwrap() = 0xE9;
    session.ask(latin);
    assert_eq!(server.bodies(), [numbers, "hi \u{FFFD}, \u{FFFD} 😀 \\ud83d", "caf\u{FFFD}"]);

    let echoed = session.ask(call("echo", numbers));
    assert!(echoed.contains(&format!(r#""structuredContent":{numbers}"#)), "{echoed}");
    assert!(echoed.contains(&format!(r#""text":{}"#, json!(numbers))), "{echoed}");
}

#[test]
fn every_request_is_answered_and_nothing_else_is() {
    let server = Server::agreeable();
    let site = site(&server);
    let mut session = Session::start(&site);
    let id_last = |arguments: &str| {
        let params = format!(r#"{{"name":"echo","arguments":{{"id":1,"a":{arguments}}}}}"#);
        format!(r#"{{"method":"tools/call","params":{params},"jsonrpc":"2.0","id":"a"}}"#)
    };
    let (long, deep) = (json!("x".repeat(3 << 20)).to_string(), "[".repeat(400) + &"]".repeat(400));
    for (request, id, code) in [
        ("hello".to_owned(), Value::Null, -32700),
        (call("echo", r#"{"id":1,"a":NaN}"#), json!(7), -32700),
        (call("echo", r#"{"a":"#), json!(7), -32700),
        (id_last("NaN"), json!("a"), -32700),
        (call("echo", &long), json!(7), -32600),
        (id_last(&long), json!("a"), -32600),
        (format!("[{}]", call("echo", "{}")), Value::Null, -32600),
        (r#"{"id":1}"#.to_owned(), json!(1), -32600),
        (r#"{"id":1,"method":"ping"}"#.to_owned(), json!(1), -32600),
        (r#"{"jsonrpc":"2.0","id":1.5,"method":"ping"}"#.to_owned(), json!(1.5), -32600),
        (r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#.to_owned(), Value::Null, -32600),
        (r#"{"jsonrpc":"2.0","id":1,"method":"\ud83d"}"#.to_owned(), json!(1), -32601),
        (
            r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{}}"#.to_owned(),
            json!(1),
            -32602,
        ),
    ] {
        let answer: Value = session.ask(&request).parse().unwrap();
        assert_eq!((&answer["id"], &answer["error"]["code"]), (&id, &json!(code)), "{request:.99}");
    }
    for (arguments, why) in
        [("[]", "must be an object"), (&format!(r#"{{"a":{deep}}}"#), "nesting")]
    {
        let answer = session.ask(call("echo", arguments));
        assert!(answer.contains(r#""isError":true"#) && answer.contains(why), "{answer}");
    }

    let unanswered = [
        "",
        r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#,
        r#"{"method":"notifications/odd","params":1e999}"#,
        r#"{"jsonrpc":"2.0","id":5,"result":{}}"#,
    ];
    let ping = r#"{"jsonrpc":"2.0","id":9,"method":"ping","params":{"_meta":{"n":1e999}}}"#;
    let answer: Value =
        session.ask(format!("{}\r\n{ping}", unanswered.join("\n"))).parse().unwrap();
    assert_eq!((&answer["id"], &answer["result"]), (&json!(9), &json!({})));
    assert_eq!(site.stepwell("list --json").json(), json!([]));
}
