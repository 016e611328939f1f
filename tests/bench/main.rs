//! Speed and memory of the real binary, each beside its baseline or target: `cargo bench`.

#![allow(clippy::unwrap_used)]

#[allow(dead_code, unused_imports)]
#[path = "../support/mod.rs"]
mod support;

mod agents;
mod evidence;
mod fleet;
mod measure;
mod postgres;
mod sandbox;
mod serve;

use std::time::Instant;

use serde_json::json;

use self::measure::{figure, median, millis, rates, resident_mib, timed, usual_millis};
use self::support::Site;

/// Each rate is the median of this many samples, taken in turn with its baseline.
const SAMPLES: usize = 5;
const PAUSES: usize = 30;
const COUNTER: &str = "steps = [{ id = 'count', uses = 'probe.count', with = '${input}' }]";

/// Arguments select groups of figures by name, as in `cargo bench -- rounds pause`.
fn main() {
    let groups: &[(&str, fn())] = &[
        ("rounds", round_rates),
        ("pause", pause_now),
        ("start", warm_start),
        ("pause-all", fleet::pause_all),
        ("idle", fleet::idle_runs),
        ("python", sandbox::python),
        ("crowd", sandbox::crowded_pause),
        ("drill", evidence::drill),
        ("replay", evidence::replay),
        ("fan-out", agents::fan_out),
        ("agent", agents::long_agent),
        ("postgres", postgres::throughput),
        ("reach", postgres::pause_reach),
        ("takeover", postgres::takeover),
        ("page", serve::first_page),
        ("stream", serve::event_stream),
    ];
    let chosen: Vec<_> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    println!("{:46}{:>14}{:>14}{:>8}  target", "", "stepwell", "baseline", "ratio");
    for (_, measure) in
        groups.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|c| c == name))
    {
        measure();
    }
}

fn round_rates() {
    rounds("one run of 5,000 rounds", 5000, "run plan.toml --input 5000", "0.5 or more");
    rounds(
        "2,000 runs of 10 rounds, 64 at once",
        20_000,
        "run plan.toml --inputs fleet --concurrency 64",
        "",
    );
}

fn rounds(label: &str, rounds: u32, command: &str, target: &str) {
    let sample = |_| {
        let site = Site::with_plan(COUNTER);
        site.write("fleet", "10\n".repeat(2000));
        timed(&site, "run plan.toml --input 1");
        (f64::from(rounds) / timed(&site, command).as_secs_f64(), bare_commit_rate(&site))
    };
    rates(label, (0..SAMPLES).map(sample).collect(), target);
}

/// One-row commits per second in WAL mode with `synchronous=FULL`, on the site's disk.
fn bare_commit_rate(site: &Site) -> f64 {
    const COMMITS: u32 = 5000;
    let database = rusqlite::Connection::open(site.path("bare.db")).unwrap();
    let setup = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
                 CREATE TABLE rows (id INTEGER PRIMARY KEY, value TEXT)";
    database.execute_batch(setup).unwrap();
    let mut insert = database.prepare("INSERT INTO rows (value) VALUES ('a small state')").unwrap();
    let since = Instant::now();
    for _ in 0..COMMITS {
        insert.execute([]).unwrap();
    }
    f64::from(COMMITS) / since.elapsed().as_secs_f64()
}

/// The whole `pause` process, from its start to its exit.
fn pause_now() {
    let sample = |_| {
        let site = Site::scripted(None, "fuel = 9_000_000_000_000_000");
        let _run = site.start(json!({ "ops": [{ "log": "spinning" }, "spin-forever"] }));
        site.await_log("spinning");
        millis(timed(&site, "pause r --now"))
    };
    let times: Vec<f64> = (0..PAUSES).map(sample).collect();
    let slowest = times.iter().copied().fold(0.0, f64::max);
    figure("pause --now of a spinning step, median", median(times), "ms", "");
    figure(&format!("the same, slowest of {PAUSES}"), slowest, "ms", "100 ms or less");
}

fn warm_start() {
    let site = Site::with_plan("steps = [{ id = 'echo', uses = 'std.echo' }]");
    timed(&site, "run plan.toml");
    figure("a one-step run, with a warm cache", usual_millis(&site, "run plan.toml"), "ms", "");

    let site = Site::with_plan(COUNTER);
    timed(&site, "run plan.toml --input 100 --detach");
    let worker = site.spawn("worker");
    worker.await_note("done");
    figure("an idle worker", resident_mib(&site, &worker), "MiB", "under 50 MiB");
}
