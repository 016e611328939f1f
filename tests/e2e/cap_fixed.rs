//! Work as large as each fixed cap is done, and one more is refused or cut.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use serde_json::json;

use crate::cap_defaults::{OfAmount, URL, assert_edge, script};
use crate::cap_edges::{Work, program};
use crate::encodings::gzip;
use crate::support::{Reply, Server, Site, repo};

fn plan(text: String) -> Work {
    Work::new(Site::with_plan(&text), "stepwell run plan.toml")
}

fn nested_value(depth: usize) -> Work {
    let value = format!("{}1{}", "[".repeat(depth), "]".repeat(depth));
    plan(format!("steps = [{{ id = 'a', uses = 'std.echo', with = {value} }}]"))
}

fn tool_name(length: usize) -> Work {
    let name = "t".repeat(length);
    plan(format!("tools.{name}.uses = 'std.echo'\nsteps = [{{ id = 'a', uses = 'std.echo' }}]"))
}

fn checked_call(bytes: usize) -> Work {
    // `{"a":[1,0,0]}` has ten bytes outside its string, and each further item has two.
    let source = "export async function main(n, { tools }) {
        await tools.checked({ a: [n % 2 ? 10 : 1, ...Array((n - 6) >> 1).fill(0)] });
    }";
    let tool = "tools = ['checked']\nfuel = 100_000_000_000\n\
        [tools.checked]\nuses = 'std.echo'\ninput-schema = { type = 'object' }";
    Work::on(Site::with_script(source, None, tool), json!(bytes))
}

fn exported_functions(count: usize) -> Work {
    let export = |number| format!(r#"(export "f{number}" (func $other))"#);
    let lifted = r#"(func $other (result u32) (canon lift (core func $i "run")))"#;
    program("", &(lifted.to_owned() + &(0..count).map(export).collect::<String>()))
}

/// Does the work, and has another command look at the run.
fn shown_by(command: &str, work: Work) -> Work {
    work.site.follow(&format!("{} --name r", work.command)).exits(0);
    Work::new(work.site, command)
}

#[test]
fn each_fixed_cap_has_a_sharp_edge() {
    let server = Server::start(|request| {
        let layers = request.path[1..].parse().unwrap_or(0);
        let body = (0..layers).fold(b"plain".to_vec(), |body, _| gzip(&body));
        Reply::bytes(200, body).header("content-encoding", &vec!["gzip"; layers].join(", "))
    });
    let long_url = |bytes: usize| {
        let path = bytes - server.url.trim_end_matches('/').len() - 1;
        script(&server, &format!("await fetch('{URL}' + 'x'.repeat(n))"), path)
    };
    let encoded = |layers| script(&server, &format!("await fetch('{URL}' + n)"), layers);
    let listed = |bytes: usize| {
        shown_by("stepwell list --json", script(&server, "return 'x'.repeat(n - 2)", bytes))
    };
    let logged = |bytes: usize| {
        shown_by("stepwell logs r", script(&server, "console.log('x'.repeat(n))", bytes))
    };
    let caps: [(&str, usize, OfAmount<'_>, &str); _] = [
        ("nesting of a value written in a plan | 32", 32, &nested_value, "cap of 32"),
        ("a tool's name | 64 characters", 64, &tool_name, "64 characters at most"),
        ("not counting its strings | 1 MiB", 1 << 20, &checked_call, "besides its strings"),
        ("with its grant's prefix | 65,534 bytes", 65_534, &long_url, "put its data in the body"),
        ("content encodings of one answer | 2", 2, &encoded, "more than 2 layers"),
        ("in a list or an event | 16 KiB", 16 << 10, &listed, r#""output":null"#),
        ("a component exports | 4,096", 4096, &exported_functions, "more than 4096 functions"),
        ("a failure's message | 8 KiB", 8 << 10, &logged, "x…"),
    ];
    let manual = fs::read_to_string(repo("docs/caps.md")).unwrap();
    let section = manual.split("\n## ").find(|text| text.starts_with("Fixed")).unwrap();
    // Besides the table's head, there is the time to connect.
    assert_eq!(section.lines().filter(|row| row.starts_with("| ")).count(), caps.len() + 3);
    for (row, most, work, refusal) in caps {
        assert!(section.contains(row), "the manual has no `{row}`");
        assert_edge(row, most, work, |outcome| outcome.all().contains(refusal));
    }
}

#[test]
fn a_target_that_takes_no_connection_is_given_up_before_the_timeout() {
    // Once the queue of a listener is full, the system answers no further connection.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let connect = || TcpStream::connect_timeout(&address, Duration::from_secs(2)).ok();
    rustix::net::listen(&listener, 0).unwrap();
    let _queued: Vec<_> = std::iter::from_fn(connect).collect();

    let site = Site::with_plan(&format!(
        "grants.api = {{ http = 'http://{address}', methods = ['POST'], timeout = '1h' }}
         defaults = {{ timeout = '1h', retries = 0 }}
         steps = [{{ id = 'a', uses = 'std.http', grants = ['api'], with = {{ url = '{URL}', json = 1 }} }}]"
    ));
    site.stepwell("run plan.toml --name r").exits(1).says("unreachable");
}
