//! `mcp`, line by line, with what no client library would write or leave unchanged.

use serde_json::{Value, json};

use crate::support::mcp::{Peer, odd_site};
use crate::support::{Server, Site};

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
    let mut session = Peer::gateway(&site, "");
    let numbers = r#"{"z":20000000000000000001,"a":[1e999,0.10000000000000000001,-0.0]}"#;
    session.ask_line(call("post", &format!(r#"{{"json":{numbers}}}"#)));
    session.ask_line(call("post", r#"{"body":"hi \ud83d, \ude00 \ud83d\ude00 \\ud83d"}"#));
    let mut latin = call("post", r#"{"body":"caf?"}"#).into_bytes();
    *latin.iter_mut().find(|byte| **byte == b'?').unwrap() = 0xE9;
    session.ask_line(latin);
    assert_eq!(server.bodies(), [numbers, "hi \u{FFFD}, \u{FFFD} 😀 \\ud83d", "caf\u{FFFD}"]);

    let echoed = session.ask_line(call("echo", numbers));
    assert!(echoed.contains(&format!(r#""structuredContent":{numbers}"#)), "{echoed}");
    assert!(echoed.contains(&format!(r#""text":{}"#, json!(numbers))), "{echoed}");
}

#[test]
fn every_request_is_answered_and_nothing_else_is() {
    let server = Server::agreeable();
    let site = site(&server);
    let mut session = Peer::gateway(&site, "");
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
        let answer: Value = session.ask_line(&request).parse().unwrap();
        assert_eq!((&answer["id"], &answer["error"]["code"]), (&id, &json!(code)), "{request:.99}");
    }
    for (arguments, why) in
        [("[]", "must be an object"), (&format!(r#"{{"a":{deep}}}"#), "nesting")]
    {
        let answer = session.ask_line(call("echo", arguments));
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
        session.ask_line(format!("{}\r\n{ping}", unanswered.join("\n"))).parse().unwrap();
    assert_eq!((&answer["id"], &answer["result"]), (&json!(9), &json!({})));
    assert_eq!(site.stepwell("list --json").json(), json!([]));
}

#[test]
fn a_servers_result_passes_through_whole_and_its_arguments_keep_their_digits() {
    let site = odd_site("", "");
    let mut session = Peer::gateway(&site, "");
    let members = [
        r#""_meta":{"trace":1e999}"#,
        r#""content":[{"type":"hologram","depth":20000000000000000001},{"type":"text","text":"a","annotations":{"odd":true}}]"#,
        r#""structuredContent":{"z":0.10000000000000000001,"a":null}"#,
    ];
    let result = json!(format!("{{{}}}", members.join(",")));
    let answer = session
        .ask_line(call("odd_raw", &format!(r#"{{"text":{result},"id":20000000000000000001}}"#)));
    assert!(members.iter().all(|member| answer.contains(member)), "{answer}");
    assert!(site.read("calls").contains(r#""id":20000000000000000001"#));
    assert!(!session.ask_line(call("odd_write", r#"{"text":"{}"}"#)).contains("structuredContent"));
}
