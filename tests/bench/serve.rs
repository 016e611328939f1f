//! `serve`: a page of a large store, and runs while many clients watch.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use crate::measure::{comparison, median, millis, ratios, resident_mib, timed};
use crate::support::{Api, Site, eventually};
use crate::{COUNTER, SAMPLES};

const CLIENTS: usize = 200;
/// Few enough for each change to be sent, and not a `reset` for them all.
const RUNS: u32 = 500;
const ROUNDS: u32 = 100;

pub fn first_page() {
    let [large, small] = [100_000, 100].map(|runs| {
        let site = Site::with_plan("steps = [{ id = 'echo', uses = 'std.echo' }]");
        site.write("inputs", "{}\n".repeat(runs));
        timed(&site, "run plan.toml --inputs inputs --detach");
        timed(&site, "worker --until-idle");
        let api = Api::serve(&site, "");
        ["", "?needs_person=true"].map(|query| {
            let sample = |_| {
                let since = Instant::now();
                api.send(&format!("GET /api/runs{query}"), "").is(200);
                millis(since.elapsed())
            };
            median((0..201).map(sample).collect())
        })
    });
    comparison("100,000 runs against 100: the first page", large[0], small[0], " ms", "2 or less");
    comparison("the same, of those that need a person", large[1], small[1], " ms", "2 or less");
}

pub fn event_stream() {
    let sites = [(); 2].map(|()| Site::with_plan(COUNTER));
    let [watched, alone] = sites.each_ref().map(|site| Served { site, api: Api::serve(site, "") });
    let received = AtomicU64::new(0);
    thread::scope(|scope| {
        for _ in 0..CLIENTS {
            let (mut stream, received) = (watched.api.open("GET /api/events", ""), &received);
            scope.spawn(move || {
                received
                    .fetch_add(io::copy(&mut stream, &mut io::sink()).unwrap(), Ordering::Relaxed)
            });
        }
        // The first batch compiles the plugin, and fills the buffers.
        alone.round_rate();
        watched.round_rate();
        let before = resident_mib(watched.site, &watched.api.job);
        let (with, without) =
            (0..SAMPLES).map(|_| (watched.round_rate(), alone.round_rate())).unzip();
        let after = resident_mib(watched.site, &watched.api.job);
        let (with, without) = (median(with) / 1000.0, median(without) / 1000.0);
        comparison(
            "rounds with 200 on the stream, against none",
            with,
            without,
            " k/s",
            "0.8 or more",
        );
        comparison("the same, memory after 2,500 more runs", after, before, " MiB", "flat");
        drop(watched);
    });
    let least = 200 * u64::from(RUNS) * CLIENTS as u64;
    assert!(received.into_inner() > least, "the clients were not sent the runs");
}

struct Served<'a> {
    site: &'a Site,
    api: Api,
}

impl Served<'_> {
    /// Rounds per second, over one batch of runs.
    fn round_rate(&self) -> f64 {
        self.site.write("inputs", format!("{ROUNDS}\n").repeat(RUNS as usize));
        let since = Instant::now();
        timed(self.site, "run plan.toml --inputs inputs --detach");
        let unfinished = || self.api.send("GET /api/runs?status=queued,running&limit=1", "").body;
        eventually("all runs are done", || unfinished() == "[]");
        f64::from(RUNS * ROUNDS) / since.elapsed().as_secs_f64()
    }
}

/// The run has a process of its own, and never waits for a signal, so they all stay in its queue.
pub fn signals() {
    const ROUNDS: u32 = 10_000;
    let rate = |is_signalled: bool| {
        let site = Site::with_plan(COUNTER);
        timed(&site, "run plan.toml --input 1");
        let (api, since) = (Api::serve(&site, ""), Instant::now());
        let mut run = site.spawn(&format!("run plan.toml --name r --input {ROUNDS}"));
        let mut due = since;
        while !run.has_ended() {
            due += Duration::from_millis(10);
            thread::sleep(due.saturating_duration_since(Instant::now()));
            if is_signalled {
                api.send("POST /api/runs/r/signal", r#"{"name": "go"}"#);
            }
        }
        let took = since.elapsed().as_secs_f64();
        run.finish().exits(0);
        let queued = site.show()["queued_signals"].as_array().unwrap().len() as f64;
        assert!(!is_signalled || queued > 80.0 * took, "{queued} signals in {took} s");
        f64::from(ROUNDS) / took
    };
    let samples = (0..SAMPLES).map(|_| (rate(true), rate(false))).collect();
    ratios("a run sent 100 signals a second, against none", samples, "/s", "0.8 or more");
}
