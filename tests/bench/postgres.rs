//! The store in PostgreSQL, on a server that shares this machine.

use std::path::Path;
use std::time::Instant;

use serde_json::json;

use crate::measure::{figure, median, ratios, timed};
use crate::support::postgres::{self, Cluster, sql};
use crate::support::{Reply, Server, Site, eventually};
use crate::{COUNTER, PAUSES, SAMPLES};

pub fn throughput() {
    let sample = |rounds: u32, command: &str, clients| {
        let url = Cluster::shared().database();
        let site = Site::with_plan(COUNTER).on(&url);
        site.write("short", "10\n".repeat(2000));
        site.write("long", "500\n".repeat(64));
        timed(&site, "run plan.toml --input 1");
        (f64::from(rounds) / timed(&site, command).as_secs_f64(), pgbench(&site, &url, clients))
    };
    for (label, rounds, command, clients, target) in [
        (
            "PostgreSQL: 64 runs of 500 rounds",
            32_000,
            "--inputs long --concurrency 64",
            8,
            "1 or more",
        ),
        (
            "PostgreSQL: 2,000 runs of 10, 64 at once",
            20_000,
            "--inputs short --concurrency 64",
            8,
            "",
        ),
        ("PostgreSQL: one run of 2,000 rounds", 2000, "--input 2000", 1, "0.6 or more"),
    ] {
        let command = format!("run plan.toml {command}");
        ratios(
            label,
            (0..SAMPLES).map(|_| sample(rounds, &command, clients)).collect(),
            "/s",
            target,
        );
    }
}

/// Four workers whose steps each make one HTTP write. With all four features, every step is in one
/// limited lane, takes a `once` value, and counts against one meter and one rate. No limit is
/// reached, so that the figure is of keeping them, and not of waiting.
pub fn shared_limits() {
    const RUNS: usize = 1000;
    const STEPS: usize = 5;
    let steps_per_second = |has_limits: bool| {
        let server = Server::start(|_| Reply::new(200, r#"{"used":1}"#));
        let when_limited = |text| if has_limits { text } else { "" };
        let limits = when_limited(
            "rate = '4000/s'\nmeter = { field = 'used', per-run = 100, per-day = 100000 }",
        );
        let step = |number| {
            let once = format!("once = '${{input}}-{number}'");
            format!(
                "[[steps]]\nid = 's{number}'\nuses = 'std.http'\nlane = 'api'\ngrants = ['api']\n\
                 with = {{ url = 'http://api.grant/', json = 1 }}\n{}\n",
                if has_limits { &once } else { "" }
            )
        };
        let grant =
            format!("[grants.api]\nhttp = '{}'\nmethods = ['POST']\n{limits}\n", server.url);
        let plan = grant + &(0..STEPS).map(step).collect::<String>();
        let site = Site::with_plan(&plan).on(&Cluster::shared().database());
        site.write("inputs", (0..RUNS).map(|run| format!("{run}\n")).collect::<String>());
        timed(&site, "run plan.toml --input 1000000");
        if has_limits {
            timed(&site, "lane limit api 1000");
        }
        timed(&site, "run plan.toml --inputs inputs --detach");
        let since = Instant::now();
        for worker in [(); 4].map(|()| site.spawn("worker --concurrency 64 --until-idle")) {
            worker.finish().exits(0);
        }
        let took = since.elapsed();
        assert_eq!(server.count(), (RUNS + 1) * STEPS);
        (RUNS * STEPS) as f64 / took.as_secs_f64()
    };
    let samples = (0..SAMPLES).map(|_| (steps_per_second(true), steps_per_second(false))).collect();
    ratios("PostgreSQL: 4 workers with limits, against none", samples, "/s", "0.7 or more");
}

/// Transactions per second that each insert one row.
fn pgbench(site: &Site, url: &str, clients: u32) -> f64 {
    sql(url, "CREATE TABLE public.rows (id bigserial PRIMARY KEY, value text)");
    site.write("insert.sql", "INSERT INTO rows (value) VALUES ('a small state');");
    let programs = postgres::script().arg("programs").output().unwrap().stdout;
    let pgbench = Path::new(str::from_utf8(&programs).unwrap().trim()).join("pgbench");
    let command = format!("'{}' -n -T 3 -c {clients} -f insert.sql {url}", pgbench.display());
    let printed = site.shell(&command).finish().exits(0).stdout;
    printed.split_once("tps = ").unwrap().1.split(' ').next().unwrap().parse().unwrap()
}

/// From the start of `pause`'s work until the worker that has the run knows.
pub fn pause_reach() {
    let site =
        Site::scripted(None, "fuel = 9_000_000_000_000_000").on(&Cluster::shared().database());
    site.write("input", json!({ "ops": [{ "log": "spinning" }, "spin-forever"] }).to_string());
    timed(&site, "run plan.toml --input @input --name r --detach");
    let _worker = site.spawn("worker");
    let sample = |_| {
        site.await_status("running");
        let paused = site.stepwell("pause r --now --json").exits(0).json();
        timed(&site, "resume r --detach");
        paused["pause"]["signal_ms"].as_f64().unwrap()
    };
    let times: Vec<f64> = (0..PAUSES).map(sample).collect();
    let slowest = times.iter().copied().fold(0.0, f64::max);
    figure("PostgreSQL: a pause reaches its worker, median", median(times), " ms", "");
    figure(&format!("the same, slowest of {PAUSES}"), slowest, " ms", "50 ms or less");
}

/// The worker dies at once after a heartbeat, on a machine whose lock the other cannot see.
pub fn takeover() {
    let url = Cluster::shared().database();
    let (doomed, heir) = (Site::with_plan(COUNTER).on(&url), Site::new().on(&url));
    doomed.set_env("STEPWELL_CACHE_DIR", doomed.path("cache"));
    let run = doomed.start(json!(999_999));
    doomed.await_status("running");
    let worker = heir.spawn("worker");
    worker.await_note("ready");
    let beat = || sql(&url, &format!("SELECT seen_at FROM workers WHERE id ~ '-{}-'", run.pid()));
    let last = beat();
    eventually("it beats", || beat() != last);
    let (since, taken) =
        (Instant::now(), format!("SELECT 1 FROM runs WHERE worker ~ '-{}-'", worker.pid()));
    run.kill();
    eventually("the run has moved", || !sql(&url, &taken).is_empty());
    figure(
        "PostgreSQL: a dead machine's run moves",
        since.elapsed().as_secs_f64(),
        " s",
        "15 s or less",
    );
}
