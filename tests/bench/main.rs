//! Speed and memory of the real binary, each beside its baseline or target: `cargo bench`.

#![allow(clippy::unwrap_used)]

#[allow(dead_code, unused_imports)]
#[path = "../support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use serde_json::json;

use self::support::Site;

/// Each rate is the median of this many samples, taken in turn with its baseline.
const SAMPLES: usize = 5;
const PAUSES: usize = 30;
const COUNTER: &str = "steps = [{ id = 'count', uses = 'probe.count', with = '${input}' }]";

fn main() {
    println!("{:46}{:>14}{:>14}{:>8}  target", "", "stepwell", "bare SQLite", "ratio");
    rounds("one run of 5,000 rounds", 5000, "run plan.toml --input 5000", "0.5 or more");
    rounds(
        "2,000 runs of 10 rounds, 64 at once",
        20_000,
        "run plan.toml --inputs fleet --concurrency 64",
        "",
    );
    pause_now();
    warm_start();
    idle_worker();
}

fn rounds(label: &str, rounds: u32, command: &str, target: &str) {
    let sample = |_| {
        let site = Site::with_plan(COUNTER);
        site.write("fleet", "10\n".repeat(2000));
        timed(&site, "run plan.toml --input 1");
        (f64::from(rounds) / timed(&site, command).as_secs_f64(), bare_commit_rate(&site))
    };
    let (ours, bare): (Vec<_>, Vec<_>) = (0..SAMPLES).map(sample).unzip();
    let ratio = median(ours.iter().zip(&bare).map(|(ours, bare)| ours / bare).collect());
    println!("{label:46}{:>12.0}/s{:>12.0}/s{ratio:>8.2}  {target}", median(ours), median(bare));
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
    let times = (0..21).map(|_| millis(timed(&site, "run plan.toml"))).collect();
    figure("a one-step run, with a warm cache", median(times), "ms", "");
}

/// Resident memory once a worker has executed a run and has nothing more to do.
fn idle_worker() {
    let site = Site::with_plan(COUNTER);
    timed(&site, "run plan.toml --input 100 --detach");
    let worker = site.spawn("worker");
    worker.await_note("done");
    let listed = site.shell(&format!("ps -o rss= -p {}", worker.pid())).finish().exits(0);
    figure(
        "an idle worker",
        listed.stdout.trim().parse::<f64>().unwrap() / 1024.0,
        "MiB",
        "under 50 MiB",
    );
}

/// How long a command takes, process start included.
fn timed(site: &Site, arguments: &str) -> Duration {
    let mut command = site.program(env!("CARGO_BIN_EXE_stepwell"));
    let since = Instant::now();
    let output = command.args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    since.elapsed()
}

fn figure(label: &str, value: f64, unit: &str, target: &str) {
    println!("{label:46}{:>14}{:22}  {target}", format!("{value:.1} {unit}"), "");
}

fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
