//! What the MCP gateway adds to a call.

use std::io::{BufRead, BufReader, Write};
use std::time::Instant;

use serde_json::json;

use crate::measure::{comparison, figure, median, millis};
use crate::support::Api;
use crate::support::mcp::{INITIALIZE, Peer, calls, file, odd_site, python, request};

const CALLS: u32 = 1000;

/// Each write goes straight to a server of its own, over stdio through `mcp`, and over one
/// connection through `serve`, in turn.
pub fn writes() {
    let site = odd_site("", "").on_sqlite();
    let (mut direct, mut local) = (
        Peer::spawn(&site, site.program(&python()).arg(file("odd_server.py"))),
        Peer::gateway(&site, ""),
    );
    direct.ask_line(INITIALIZE);
    let other = odd_site("", "").on_sqlite();
    let api = Api::serve(&other, "");
    let mut connection = BufReader::new(api.connect(""));
    let mut post = |body: String| {
        let head = "POST /mcp/plan HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nAccept: application/json, text/event-stream";
        let request =
            format!("{head}\r\n{}Content-Length: {}\r\n\r\n{body}", api.headers, body.len());
        connection.get_mut().write_all(request.as_bytes()).unwrap();
        (&mut connection).lines().map(Result::unwrap).find(|line| line.starts_with('{')).unwrap()
    };
    let mut samples = [const { Vec::new() }; 3];
    for number in 1..=CALLS {
        let call =
            |tool| request(number, tool, json!({ "text": format!("write {number}") })).to_string();
        let ways: [&mut dyn FnMut() -> String; 3] = [
            &mut || direct.ask_line(call("write")),
            &mut || local.ask_line(call("odd_write")),
            &mut || post(call("odd_write")),
        ];
        for (way, samples) in ways.into_iter().zip(&mut samples) {
            let since = Instant::now();
            assert!(way().contains(&format!("write {number}")));
            samples.push(millis(since.elapsed()));
        }
    }
    assert_eq!(calls(&site).len() + calls(&other).len(), 3 * CALLS as usize);
    direct.leave(true);
    let [direct, local, remote] = samples.map(median);
    comparison("a write through `mcp`, against a direct call", local, direct, " ms", "");
    figure("what that adds", local - direct, " ms", "3 ms or less");
    figure("what `serve` adds", remote - direct, " ms", "3 ms or less");
}
