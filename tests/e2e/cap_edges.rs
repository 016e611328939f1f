//! Work that just fits a cap is done, and is refused by a cap that is smaller by one.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::call;
use crate::support::mcp::odd_site;
use crate::support::{Outcome, Reply, Server, Site, repo};

const RUN: &str = "stepwell run plan.toml --input @input";
const CHECK: &str = "stepwell check plan.toml";

/// A shell command, which takes some amount of what a cap limits.
pub struct Work {
    pub site: Site,
    pub command: String,
    tries: Cell<u32>,
}

impl Work {
    pub fn new(site: Site, command: &str) -> Self {
        site.write("without-caps", site.read("plan.toml"));
        Self { site, command: command.to_owned(), tries: Cell::new(0) }
    }

    pub fn on(site: Site, input: Value) -> Self {
        site.write("input", input.to_string());
        Self::new(site, RUN)
    }

    pub fn step(keys: &str, input: Value) -> Self {
        let plan = format!("steps = [{{ id = 'main', with = '${{input}}', {keys} }}]");
        Self::on(Site::with_plan(&plan), input)
    }

    /// Each try has a store of its own, and they share a cache, which must hide nothing from a cap.
    fn under(&self, cap: &str, amount: usize) -> Outcome {
        let store = format!("store-{}", self.tries.replace(self.tries.get() + 1));
        self.site.set_env("STEPWELL_STORE", self.site.path(&store));
        self.set_cap(cap, amount);
        self.site.follow(&self.command)
    }

    pub fn set_cap(&self, cap: &str, amount: usize) {
        if cap.starts_with("STEPWELL_") {
            self.site.set_env(cap, amount.to_string());
        } else {
            let plan = self.site.read("without-caps");
            self.site.write("plan.toml", format!("caps.{cap} = {amount}\n{plan}"));
        }
    }

    /// For an amount that depends on a compiler.
    fn measure(&self, cap: &str, most: usize) -> usize {
        let (mut too_small, mut enough) = (0, most);
        while enough - too_small > 1 {
            let middle = too_small.midpoint(enough);
            *if names(&self.under(cap, middle), cap) { &mut too_small } else { &mut enough } =
                middle;
        }
        enough
    }
}

/// A WASI program with these further parts in its module and in its component.
pub fn program(core: &str, more: &str) -> Work {
    let text = format!(
        r#"(component (core module $m {core} (func (export "run") (result i32) i32.const 0))
                (core instance $i (instantiate $m)) {more}
                (func $run (result (result)) (canon lift (core func $i "run")))
                (instance $cli (export "run" (func $run)))
                (export "wasi:cli/run@0.2.0" (instance $cli)))"#
    );
    let site = Site::new();
    site.write("p.wasm", wat::parse_str(text).unwrap());
    site.write("plan.toml", "plugins.p = 'p.wasm'\nsteps = [{ id = 'a', uses = 'p.run' }]");
    Work::new(site, "stepwell run plan.toml")
}

pub fn names(outcome: &Outcome, cap: &str) -> bool {
    let in_plan = format!("`{cap}` under [caps]");
    outcome.all().contains(if cap.starts_with("STEPWELL_") { cap } else { &in_plan })
}

enum Amount {
    Exactly(usize),
    UpTo(usize),
}
use Amount::{Exactly, UpTo};

/// `elsewhere` are the other caps of that section of the manual.
fn assert_edges(section: &str, works: Vec<(&str, Amount, Work)>, elsewhere: &[&str]) {
    let mut faults = Vec::new();
    for (cap, amount, work) in &works {
        let edge = match *amount {
            Exactly(amount) => amount,
            UpTo(most) => work.measure(cap, most),
        };
        let fitting = work.under(cap, edge);
        if fitting.code != Some(0) || names(&fitting, cap) {
            faults.push(format!("{cap} = {edge} is not enough: {}", fitting.all()));
        }
        if edge == 1 || !names(&work.under(cap, edge - 1), cap) {
            faults.push(format!("{cap} = {} is enough", edge - 1));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));

    let manual = fs::read_to_string(repo("docs/caps.md")).unwrap();
    let section = manual.split("\n## ").find(|text| text.starts_with(section)).unwrap();
    let listed = section.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next());
    let tried = works.iter().map(|(cap, ..)| *cap).chain(elsewhere.iter().copied());
    assert_eq!(BTreeSet::from_iter(listed), BTreeSet::from_iter(tried));
}

#[test]
fn each_cap_of_a_plan_has_a_sharp_edge() {
    let thousand = "x".repeat(1000);
    let server = Server::start(|_| Reply::new(200, "y".repeat(1000)));
    let probe = |input| Work::on(Site::scripted(Some((&server, "")), ""), input);
    let ops = |ops: Value| probe(json!({ "ops": ops }));
    let greedy = |what: &str| Work::step("uses = 'greedy.take'", json!(what));
    let calling = |input| {
        let source = "export async function main({ wide, deep }, { tools }) {
            const next = () => tools.again({ wide: 1, deep: deep - 1, ballast: 'x'.repeat(100) });
            return deep ? (await Promise.all(Array.from({ length: wide }, next))).length : 0;
        }";
        let tool = "tools = ['again']\n[tools.again]\nuses = 's.main'\ntools = ['again']";
        Work::on(Site::with_script(source, None, tool), input)
    };
    let (url, get) = ("http://api.grant/", call("GET", "http://api.grant/", ""));
    let hold = |name: &str| json!({ "hold": [name, 60_000, false] });
    let logging = Work {
        command: format!("{RUN} --name r && stepwell logs r"),
        ..ops(json!([{ "repeat": [10, { "log": "x" }] }]))
    };
    let works = vec![
        ("input", Exactly(1002), Work::step("uses = 'std.echo'", json!(thousand))),
        ("state", Exactly(1002), probe(json!({ "ops": [], "rounds": 2, "state_bytes": 1000 }))),
        ("output", Exactly(1004), ops(json!([{ "say": thousand }]))),
        ("json-depth", Exactly(4), Work::step("uses = 'std.echo'", json!([[{ "a": [1] }]]))),
        ("request-body", Exactly(1000), ops(json!([call("POST", url, &thousand)]))),
        ("request-body", Exactly(1000), ops(json!([{ "write": ["file", thousand] }]))),
        ("request-head", Exactly("GET".len() + url.len()), ops(json!([get]))),
        ("answer-body", Exactly(1000), ops(json!([get]))),
        ("answer-body", Exactly(1000), ops(json!([{ "write": ["f", thousand] }, { "read": "f" }]))),
        ("round-answers", UpTo(4096), ops(json!([get, get, get]))),
        ("round-effects", Exactly(3), ops(json!([get, get, get]))),
        ("host-calls", UpTo(64), greedy("7 host-calls")),
        ("host-call-bytes", UpTo(2048), ops(json!([call("POST", url, &thousand)]))),
        ("handles", UpTo(32), greedy("7 handles")),
        ("wasi-http-heads", UpTo(1 << 18), greedy("2 wasi-http-heads")),
        ("random", Exactly(8), ops(json!([{ "say": "{random}" }]))),
        ("log", UpTo(2048), logging),
        ("leases", Exactly(3), ops(json!(["a", "b", "c"].map(hold)))),
        ("lease-name", Exactly(1000), ops(json!([hold(&thousand)]))),
        (
            "signal-names",
            Exactly(3),
            probe(json!({ "ops": [], "rounds": 2, "sleep_ms": 1, "signals": ["a", "b", "c"] })),
        ),
        ("tool-calls", Exactly(3), calling(json!({ "wide": 3, "deep": 1 }))),
        ("tool-call-bytes", UpTo(512), calling(json!({ "wide": 3, "deep": 1 }))),
        ("tool-depth", Exactly(3), calling(json!({ "wide": 1, "deep": 3 }))),
    ];
    // This refuses nothing.
    assert_edges("In the plan", works, &["parallel-rounds"]);
}

#[test]
fn each_cap_of_the_environment_has_a_sharp_edge() {
    let size_of = |work: &Work, file| fs::metadata(work.site.path(file)).unwrap().len() as usize;
    let sized = |cap, file| {
        let work = program("", "");
        (cap, Exactly(size_of(&work, file)), work)
    };
    let echo = |command: &str| {
        let site = Site::with_plan("steps = [{ id = 'a', uses = 'std.echo' }]");
        site.write("inputs", "1\n2\n3\n");
        Work::new(site, command)
    };
    let batch = || echo("stepwell run plan.toml --inputs inputs");
    let signalled = || {
        let signal = "stepwell signal r go 1234567890";
        echo(&format!("stepwell run plan.toml --name r --detach && {signal} && {signal}"))
    };
    let described =
        Work { command: CHECK.to_owned(), ..Work::step("uses = 'greedy.take'", json!(0)) };
    let works = vec![
        sized("STEPWELL_CAP_COMPONENT", "p.wasm"),
        sized("STEPWELL_CAP_PLAN", "plan.toml"),
        ("STEPWELL_CAP_MEMORIES", Exactly(3), program(&"(memory 0)".repeat(3), "")),
        ("STEPWELL_CAP_TABLES", Exactly(3), program(&"(table 0 funcref)".repeat(3), "")),
        (
            "STEPWELL_CAP_INSTANCES",
            Exactly(3),
            program("", &"(core instance (instantiate $m))".repeat(2)),
        ),
        (
            "STEPWELL_CAP_START_FUEL",
            UpTo(64),
            program("(func $f i32.const 1 drop i32.const 1 drop) (start $f)", ""),
        ),
        ("STEPWELL_CAP_SCHEMA", UpTo(128), described),
        ("STEPWELL_CAP_TOOL_LIST", UpTo(1 << 14), Work::new(odd_site("", ""), CHECK)),
        ("STEPWELL_CAP_INPUTS", Exactly(6), batch()),
        ("STEPWELL_CAP_BATCH_RUNS", Exactly(3), batch()),
        ("STEPWELL_CAP_PAYLOAD", Exactly(10), signalled()),
        ("STEPWELL_CAP_SIGNALS", Exactly(2), signalled()),
        ("STEPWELL_CAP_SIGNAL_BYTES", UpTo(64), signalled()),
    ];
    // Those on time and memory have no sharp edge. They are in `cap_defaults`, as are those of `serve`.
    let elsewhere = [
        "STEPWELL_CAP_COMPILE_TIME",
        "STEPWELL_CAP_COMPILE_MEMORY",
        "STEPWELL_CAP_DESCRIBE_MEMORY",
        "STEPWELL_CAP_STACK",
        "STEPWELL_CAP_SCHEMA_TIME",
        "STEPWELL_CAP_SCHEMA_MEMORY",
        "STEPWELL_CAP_API_BODY",
        "STEPWELL_CAP_API_CONNECTIONS",
        "STEPWELL_CAP_API_WAIT",
    ];
    assert_edges("In the environment", works, &elsewhere);
}
