//! Work as large as a cap's default in the manual is done. With one more it is refused, and the
//! process stays within bounds on memory and on CPU time.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use stepwell_rules::base::units;

use crate::call;
use crate::cap_edges::{Work, names, program};
use crate::support::mcp::odd_site;
use crate::support::{Answer, Api, Latch, Outcome, Reply, Server, Site, eventually, repo};

/// Makes work that takes so much of what a cap limits.
pub type OfAmount<'a> = &'a dyn Fn(usize) -> Work;

/// A few copies of the largest value, which has 64 MiB, besides an unoptimised binary.
const MOST_MIB: f64 = 600.0;
/// CPU time does not grow with the load of the machine as wall time does, but it varies too.
const SLACK: Duration = Duration::from_secs(3);
pub const URL: &str = "http://api.grant/";

fn default_of(cap: &str) -> usize {
    let manual = fs::read_to_string(repo("docs/caps.md")).unwrap();
    let row = manual.lines().find_map(|row| row.strip_prefix(&format!("| `{cap}` | "))).unwrap();
    let amount = row.split(' ').next().unwrap();
    amount.parse().unwrap_or_else(|_| units::size(amount).unwrap() as usize)
}

fn perform(work: &Work) -> Outcome {
    measure(work).0
}

/// With the CPU time that it took.
fn measure(work: &Work) -> (Outcome, Duration) {
    let mut job = work.site.shell(&format!("exec {}", work.command));
    let (mut peak, mut took) = (0.0, Duration::ZERO);
    eventually("the work ends", || {
        (peak, took) = (job.peak_mib().unwrap_or(peak), job.cpu_time().unwrap_or(took));
        job.has_ended()
    });
    assert!(peak < MOST_MIB, "`{}` has taken {peak} MiB", work.command);
    (job.finish(), took)
}

/// Does the work of `most`, and of one more. A refusal may cost about as much as the work would.
pub fn assert_edge(
    cap: &str,
    most: usize,
    work: OfAmount<'_>,
    is_refusal: impl Fn(&Outcome) -> bool,
) {
    let start = |outcome: &Outcome| outcome.all().chars().take(600).collect::<String>();
    let (fitting, to_work) = measure(&work(most));
    assert!(fitting.code == Some(0) && !is_refusal(&fitting), "{cap}: {}", start(&fitting));
    let (refused, to_refuse) = measure(&work(most + 1));
    assert!(is_refusal(&refused), "{cap} lets one more pass: {}", start(&refused));
    assert!(to_refuse < 3 * to_work + SLACK, "{cap}: {to_refuse:?} to refuse, {to_work:?} to work");
}

fn assert_edges(works: &[(&str, OfAmount<'_>)]) {
    for (cap, work) in works {
        assert_edge(cap, default_of(cap), work, |outcome| names(outcome, cap));
    }
}

/// For caps that count some bookkeeping too, so that what fits is a hundredth less.
fn assert_near_edges(works: &[(&str, OfAmount<'_>)]) {
    for (cap, work) in works {
        let most = default_of(cap);
        let near = |amount| work(if amount > most { amount } else { amount - most / 100 });
        assert_edge(cap, most, &near, |outcome| names(outcome, cap));
    }
}

/// A JSON string of so many bytes.
fn string_of(bytes: usize) -> String {
    "x".repeat(bytes - 2)
}

/// A step that is this function's body, in which `n` is the amount.
pub fn script(server: &Server, body: &str, amount: usize) -> Work {
    let source = format!("export async function main(n, {{ tools, leases, signal }}) {{ {body} }}");
    let tool = "tools = ['echo', 'again']\ntimeout = '10m'\nfuel = 100_000_000_000\n[tools.echo]\nuses = 'std.echo'\n\
        [tools.again]\nuses = 's.main'\ntools = ['again']";
    Work::on(Site::with_script(&source, Some((server, "")), tool), json!(amount))
}

fn post(server: &Server, bytes: usize) -> Work {
    let body = format!("await fetch('{URL}', {{ method: 'POST', body: new Uint8Array(n) }})");
    script(server, &body, bytes)
}

#[test]
fn the_sizes_of_a_plan() {
    let server = Server::start(|request| {
        Reply::new(200, "y".repeat(request.path[1..].parse().unwrap_or(0)))
    });
    let probe = |input: Value| Work::on(Site::scripted(Some((&server, "")), ""), input);
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    let echo = |input: String| {
        let work = Work::step("uses = 'std.echo'", json!(0));
        work.site.write("input", input);
        work
    };
    let get = format!("await (await fetch('{URL}' + n)).arrayBuffer()");
    // A header counts for 32 bytes more than its name and its value.
    let (head, long_url) =
        ("GETx".len() + URL.len() + 32, format!("await fetch('{URL}'.padEnd(n, 'x'))"));
    let long_header =
        format!("await fetch('{URL}', {{ headers: {{ x: 'x'.repeat(n - {head}) }} }})");
    // The one header of each answer counts too.
    let four_gets = format!(
        "await Promise.all([0, 1, 2, 3].map((i) => fetch('{URL}' + ((n + i >> 2) - {}))))",
        "content-length12345678".len()
    );
    let four_calls =
        "await Promise.all([0, 1, 2, 3].map((i) => tools.echo('x'.repeat((n + i >> 2) - 2))))";
    perform(&script(&server, &long_url, 65_533)).exits(1).says("put its data in the body");
    assert_edges(&[
        ("input", &|bytes| echo(json!(string_of(bytes)).to_string())),
        ("json-depth", &|depth| echo(nested(depth))),
        ("state", &|bytes| probe(json!({ "ops": [], "rounds": 2, "state_bytes": bytes - 2 }))),
        ("output", &|bytes| script(&server, "return 'x'.repeat(n - 2)", bytes)),
        ("request-body", &|bytes| post(&server, bytes)),
        ("request-head", &|bytes| script(&server, &long_header, bytes)),
        ("answer-body", &|bytes| script(&server, &get, bytes)),
        ("round-answers", &|bytes| script(&server, &four_gets, bytes)),
        ("random", &|bytes| Work::step("uses = 'greedy.take'", json!(format!("1 random={bytes}")))),
        ("tool-call-bytes", &|bytes| script(&server, four_calls, bytes)),
        ("lease-name", &|bytes| {
            probe(json!({ "ops": [{ "hold": ["x".repeat(bytes), 60_000, false] }] }))
        }),
    ]);
}

#[test]
fn the_counts_of_a_plan() {
    let server = Server::agreeable();
    let probe = |input: Value| Work::on(Site::scripted(Some((&server, "")), ""), input);
    let greedy = |count, what| Work::step("uses = 'greedy.take'", json!(format!("{count} {what}")));
    let numbers = |count: usize| Vec::from_iter((0..count).map(|number| number.to_string()));
    let denied = call("GET", "http://elsewhere.grant/", "");
    let calls = "await Promise.all(Array.from({ length: n }, () => tools.echo(0)))";
    assert_edges(&[
        ("round-effects", &|count| probe(json!({ "ops": [{ "repeat": [count, denied] }] }))),
        ("handles", &|count| greedy(count.div_ceil(2), "handles")),
        ("leases", &|count| greedy(count, "leases")),
        ("signal-names", &|count| {
            probe(json!({ "ops": [], "rounds": 2, "sleep_ms": 1, "signals": numbers(count) }))
        }),
        ("tool-calls", &|count| script(&server, calls, count)),
        ("tool-depth", &|depth| script(&server, "if (n) await tools.again(n - 1)", depth)),
    ]);
}

/// Ten million `host-calls` take an unoptimised binary too long, so `cap_edges` alone has those.
#[test]
fn those_on_what_is_handed_to_the_host() {
    let server = Server::agreeable();
    let heads = |bytes: usize| {
        let input = format!("{} wasi-http-heads", bytes.div_ceil(120_000));
        Work::step("uses = 'greedy.take'", json!(input))
    };
    let large_post = |bytes| {
        let work = post(&server, bytes);
        work.set_cap("request-body", 256 << 20);
        work
    };
    assert_near_edges(&[("host-call-bytes", &large_post), ("wasi-http-heads", &heads)]);
}

#[test]
fn a_log_is_cut_after_its_last_byte() {
    // A line counts for 64 bytes more than its text.
    let lines = "for (let i = 0; i < 256; i++) console.log('x'.repeat((n + i >> 8) - 64))";
    let is_cut = |bytes| {
        let mut work = script(&Server::agreeable(), lines, bytes);
        work.command += " --name r";
        perform(&work).exits(0);
        names(&work.site.stepwell("logs r").exits(0), "log")
    };
    assert!(!is_cut(default_of("log")) && is_cut(default_of("log") + 1));
}

#[test]
fn one_more_than_the_parallel_rounds_waits_for_its_turn() {
    let (most, is_open) = (default_of("parallel-rounds"), Latch::default());
    let latch = is_open.clone();
    let server = Server::start(move |_| {
        latch.pass();
        Reply::ok()
    });
    let step = |n| {
        format!(
            "{{ id = 's{n}', needs = [], uses = 'std.http', grants = ['api'], with.url = '{URL}' }},"
        )
    };
    let steps: String = (0..=most).map(step).collect();
    let site = Site::with_plan(&format!("grants.api.http = '{}'\nsteps = [{steps}]", server.url));
    let run = site.start(json!(null));
    server.await_requests(most);
    let lanes = site.stepwell("lane list --json").json();
    let running = lanes.as_array().unwrap().iter().map(|lane| lane["running"].as_u64().unwrap());
    assert_eq!(running.sum::<u64>(), most as u64);
    is_open.open();
    run.finish().exits(0);
    assert_eq!(server.count(), most + 1);
}

#[test]
fn those_of_the_environment() {
    let padded = |file: &str, bytes: usize, padding: fn(usize) -> Vec<u8>| {
        let work = program("", "");
        let content = fs::read(work.site.path(file)).unwrap();
        work.site.write(file, [&content[..], &padding(bytes - content.len())].concat());
        work
    };
    // A custom section without a name, whose length takes five bytes.
    let section = |bytes: usize| {
        let length =
            (0..5).map(|at| ((bytes - 6) >> (7 * at)) as u8 & 0x7f | if at < 4 { 0x80 } else { 0 });
        [0].into_iter().chain(length).chain(vec![0; bytes - 6]).collect()
    };
    let signal = |bytes| {
        let work = program("", "");
        work.site.stepwell("run plan.toml --name r --detach").exits(0);
        work.site.write("payload", json!(string_of(bytes)).to_string());
        Work::new(work.site, "stepwell signal r go @payload")
    };
    let batch = |runs| {
        let site = program("", "").site;
        site.write("inputs", "1\n".repeat(runs));
        Work::new(site, "stepwell run plan.toml --inputs inputs --detach >/dev/null")
    };
    let blank_inputs = |bytes: usize| {
        let site = program("", "").site;
        site.write("inputs", "1\n".to_owned() + &" ".repeat(bytes - 2));
        Work::new(site, "stepwell run plan.toml --inputs inputs")
    };
    assert_edges(&[
        ("STEPWELL_CAP_COMPONENT", &|bytes| padded("p.wasm", bytes, section)),
        ("STEPWELL_CAP_PLAN", &|bytes| padded("plan.toml", bytes, |bytes| vec![b'#'; bytes])),
        ("STEPWELL_CAP_MEMORIES", &|count| program(&"(memory 0)".repeat(count), "")),
        ("STEPWELL_CAP_TABLES", &|count| program(&"(table 0 funcref)".repeat(count), "")),
        ("STEPWELL_CAP_INSTANCES", &|count| {
            program("", &"(core instance (instantiate $m))".repeat(count - 1))
        }),
        ("STEPWELL_CAP_INPUTS", &blank_inputs),
        ("STEPWELL_CAP_PAYLOAD", &signal),
        ("STEPWELL_CAP_BATCH_RUNS", &batch),
    ]);
}

#[test]
fn those_on_loading_plugins() {
    // Each turn of the loop burns five units.
    let start = |fuel: usize| {
        let turn = "local.get 0 i32.const 1 i32.sub local.tee 0 br_if 0";
        let body = format!("i32.const {} local.set 0 (loop {turn})", fuel.div_ceil(5));
        program(&format!("(func $f (local i32) {body}) (start $f)"), "")
    };
    let schema = |bytes| {
        let source = format!(
            "export async function main() {{}}; main.inputSchema = {{ title: 'x'.repeat({bytes}) }}"
        );
        Work::on(Site::with_script(&source, None, ""), json!(0))
    };
    let tool_list = |bytes: usize| {
        let site = odd_site("", "");
        let description = "x".repeat(bytes.div_ceil(16));
        let tool = |n| json!({ "name": format!("t{n}"), "description": description, "inputSchema": { "type": "object" } });
        site.write("tools.json", Value::from_iter((0..16).map(tool)).to_string());
        Work::new(site, "stepwell check plan.toml >/dev/null")
    };
    assert_near_edges(&[
        ("STEPWELL_CAP_START_FUEL", &start),
        ("STEPWELL_CAP_SCHEMA", &schema),
        ("STEPWELL_CAP_TOOL_LIST", &tool_list),
    ]);
}

#[test]
fn the_queue_of_signals() {
    // All but the last are copies of the first, since sending thousands takes a minute.
    let last_of = |count: usize, bytes: usize| {
        let site = program("", "").site.on_sqlite();
        let signal = "stepwell signal r go @payload";
        site.write("payload", json!(string_of(bytes)).to_string());
        site.follow(&format!("stepwell run plan.toml --name r --detach && {signal}")).exits(0);
        site.sql(&format!(
            "WITH RECURSIVE numbers (n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {count})
             INSERT INTO mail SELECT run, n, letter FROM mail, numbers;
             UPDATE runs SET mail = {count} - 1"
        ));
        Work::new(site, signal)
    };
    assert_edges(&[("STEPWELL_CAP_SIGNALS", &|count| last_of(count, 2))]);
    assert_near_edges(&[("STEPWELL_CAP_SIGNAL_BYTES", &|bytes| last_of(100, bytes.div_ceil(100)))]);
}

#[test]
fn three_quarters_of_the_connections_may_be_streams() {
    let (site, cap) = (Site::scripted(None, ""), "STEPWELL_CAP_API_CONNECTIONS");
    let api = Api::serve(&site, "");
    let _streams = Vec::from_iter((0..default_of(cap) * 3 / 4).map(|_| api.events()));
    api.get("/api/events").is(503).says(cap);
    api.post("/api/pause?all=true", json!({})).is(200);
    assert!(api.job.peak_mib().is_none_or(|peak| peak < MOST_MIB));
}

#[test]
fn the_body_of_a_request() {
    let site = Site::with_plan("steps = [{ id = 'a', uses = 'std.echo' }]");
    let (api, start) = (Api::serve(&site, ""), r#"{"plan":"plan"}"#);
    let most = default_of("STEPWELL_CAP_API_BODY");
    let body = |bytes: usize| start.to_owned() + &" ".repeat(bytes - start.len());
    api.send("POST /api/runs", &body(most)).is(201);
    let head =
        format!("POST /api/runs HTTP/1.0\r\n{}Content-Length: {}\r\n\r\n", api.headers, most + 1);
    Answer::read(api.connect(&head)).is(413).says("STEPWELL_CAP_API_BODY");
}

/// The machine decides where their edges are.
#[test]
fn too_little_time_or_memory_is_named_and_the_default_is_enough() {
    for (cap, too_little) in [
        ("STEPWELL_CAP_COMPILE_TIME", "1ms"),
        ("STEPWELL_CAP_COMPILE_MEMORY", "1MiB"),
        ("STEPWELL_CAP_DESCRIBE_MEMORY", "64KiB"),
        ("STEPWELL_CAP_SCHEMA_TIME", "1ms"),
        ("STEPWELL_CAP_SCHEMA_MEMORY", "1KiB"),
    ] {
        let deep: Value = format!("{}{}", "[".repeat(12), "]".repeat(12)).parse().unwrap();
        let mut work = Work::step("uses = 'greedy.slow-schema', fuel = 10_000", deep);
        work.site.set_env("STEPWELL_CACHE_DIR", work.site.path("cache"));
        let command = work.command.clone();
        work.command = format!("env {cap}={too_little} {command}");
        let refused = perform(&work);
        assert!(names(&refused, cap), "{cap}: {}", refused.all());
        work.command = command;
        // The step has begun, and spins.
        perform(&work).says("out-of-fuel");
    }
}
