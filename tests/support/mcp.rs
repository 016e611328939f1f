//! MCP's peers: the official clients, a client that writes its own lines, and servers.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use super::{Site, eventually, repo};

pub const INITIALIZE: &str = concat!(
    r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","#,
    r#""capabilities":{},"clientInfo":{"name":"test","version":"1"}}}"#
);

/// A file under `tests/mcp`.
pub fn file(path: &str) -> String {
    repo("tests/mcp").join(path).to_str().unwrap().to_owned()
}

pub fn python() -> String {
    file(".venv/bin/python")
}

/// The program of one of the protocol's own servers, `everything` or `filesystem`.
pub fn reference_server(name: &str) -> String {
    file(&format!("node_modules/.bin/mcp-server-{name}"))
}

/// A site whose plan has this text, and then the server `odd` with these keys.
pub fn odd_site(plan: &str, keys: &str) -> Site {
    let command =
        format!("command = ['{}', '{}', '${{vars.mode}}']", python(), file("odd_server.py"));
    let site = Site::with_plan(&format!(
        "vars.mode = ''\ndefaults.backoff = '1ms'\n{plan}\n[servers.odd]\n{command}\n{keys}"
    ));
    site.set_env("PATH", std::env::var("PATH").unwrap());
    site.set_env("STEPWELL_TOKEN", "full");
    site
}

/// The calls that have taken effect on the server `odd`.
pub fn calls(site: &Site) -> Vec<Value> {
    site.read("calls").lines().map(|line| line.parse::<Value>().unwrap()["params"].take()).collect()
}

#[track_caller]
pub fn await_lines(site: &Site, file: &str, count: usize) {
    eventually(&format!("`{file}` has {count} lines"), || {
        site.read(file).matches('\n').count() >= count
    });
}

/// A process that answers lines with lines. Its stderr goes to the file `client.log`.
pub struct Peer {
    pub child: Child,
    answers: Option<BufReader<ChildStdout>>,
}

impl Peer {
    pub fn spawn(site: &Site, command: &mut Command) -> Self {
        let log = File::options().create(true).append(true).open(site.path("client.log")).unwrap();
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        Self { answers: child.stdout.take().map(BufReader::new), child }
    }

    /// The official client for `python` or `typescript`, in the mode `legacy` or `auto`.
    pub fn client(site: &Site, (language, mode): (&str, &str), target: &[&str]) -> Self {
        let (program, script) = if language == "python" {
            (python(), "client.py")
        } else {
            ("node".to_owned(), "client.js")
        };
        Self::spawn(
            site,
            site.program(&program)
                .env("PATH", std::env::var("PATH").unwrap())
                .args([&file(script), mode])
                .args(target),
        )
    }

    /// `stepwell mcp plan.toml`, after its handshake.
    pub fn gateway(site: &Site, flags: &str) -> Self {
        let mut command = site.program(env!("CARGO_BIN_EXE_stepwell"));
        let mut gateway =
            Self::spawn(site, command.args(["mcp", "plan.toml"]).args(flags.split_whitespace()));
        assert!(gateway.ask_line(INITIALIZE).contains("serverInfo"));
        gateway
    }

    pub fn tell(&mut self, lines: impl AsRef<[u8]>) {
        self.child.stdin.as_ref().unwrap().write_all(&[lines.as_ref(), b"\n"].concat()).unwrap();
    }

    pub fn next_line(&mut self) -> String {
        self.answers.as_mut().unwrap().lines().next().expect("the peer has ended").unwrap()
    }

    pub fn ask_line(&mut self, lines: impl AsRef<[u8]>) -> String {
        self.tell(lines);
        self.next_line()
    }

    pub fn next(&mut self) -> Value {
        self.next_line().parse().unwrap()
    }

    pub fn ask(&mut self, request: Value) -> Value {
        self.tell(request.to_string());
        self.next()
    }

    /// Closes both pipes as a client that dies does, after a `kill -9` if it `is_killed`. The result
    /// waits for the process when it is dropped.
    pub fn leave(mut self, is_killed: bool) -> Self {
        if is_killed {
            self.child.kill().unwrap();
        }
        (self.child.stdin, self.answers) = (None, None);
        self
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.child.kill().ok();
        }
        self.child.wait().ok();
    }
}

/// A call as it goes over the wire.
pub fn request(id: u32, tool: &str, arguments: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": { "name": tool, "arguments": arguments } })
}

/// The first text of a result, which must be an error or must not be one.
#[track_caller]
pub fn said(result: &Value, is_error: bool) -> &str {
    let result = result.get("result").unwrap_or(result);
    assert_eq!(result["isError"] == true, is_error, "{result}");
    result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{result}"))
}
