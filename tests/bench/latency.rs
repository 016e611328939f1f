//! How long an operator waits: for a start, and for a pause.

use serde_json::json;

use crate::measure::{comparison, figure, median, millis, resident_mib, timed, usual_millis};
use crate::support::{Site, eventually};
use crate::{COUNTER, SAMPLES};

const CROWD: usize = 64;

pub fn warm_start() {
    let site = Site::with_plan("steps = [{ id = 'echo', uses = 'std.echo' }]");
    timed(&site, "run plan.toml");
    figure("a one-step run, with a warm cache", usual_millis(&site, "run plan.toml"), " ms", "20");

    let site = Site::with_plan(COUNTER);
    timed(&site, "run plan.toml --input 100 --detach");
    let worker = site.spawn("worker");
    worker.await_note("done");
    figure("an idle worker", resident_mib(&site, &worker), " MiB", "under 50");
}

/// The whole `pause` process, for one of many runs that all go from round to round.
pub fn pause_under_load() {
    let site = Site::with_plan(COUNTER);
    site.write("inputs", "999999\n".repeat(CROWD));
    timed(&site, "run plan.toml --inputs inputs --detach --name n");
    let _worker = site.spawn(&format!("worker --concurrency {CROWD}"));
    let sample = |number| {
        let run = format!("n-{}", number % CROWD + 1);
        let status = || site.stepwell(&format!("show {run} --json")).json()["status"].clone();
        eventually("the run is running", || status() == "running");
        let took = timed(&site, &format!("pause {run} --now"));
        timed(&site, &format!("resume {run} --detach"));
        millis(took)
    };
    let mut times: Vec<_> = (0..300).map(sample).collect();
    times.sort_by(f64::total_cmp);
    let nearly_slowest = times[times.len() * 99 / 100 - 1];
    figure("pause --now among 64 busy runs, median", median(times), " ms", "15 or less");
    figure("the same, 99th percentile of 300", nearly_slowest, " ms", "50 or less");
}

pub fn crowded_pause() {
    let (crowded, alone) = (pause_beside(CROWD), pause_beside(0));
    comparison(
        "pause --now beside 64 spinning, against alone",
        crowded,
        alone,
        " ms",
        "under 250 ms more",
    );
}

/// The slowest of some pauses of one spinning run, whose worker has `others` like it.
fn pause_beside(others: usize) -> f64 {
    let site = Site::scripted(None, "fuel = 9_000_000_000_000_000");
    let spin = json!({ "ops": [{ "log": "spinning" }, "spin-forever"] });
    site.write("inputs", format!("{spin}\n").repeat(others + 1));
    timed(&site, "run plan.toml --inputs inputs --detach --name n");
    let _worker = site.spawn("worker --concurrency 100");
    let await_lines = |run: usize, lines: usize| {
        eventually("the run spins", || {
            site.stepwell(&format!("logs n-{run}")).stdout.lines().count() >= lines
        });
    };
    (1..=others + 1).for_each(|run| await_lines(run, 1));
    let sample = |attempt| {
        await_lines(1, attempt);
        let took = timed(&site, "pause n-1 --now");
        timed(&site, "resume n-1 --detach");
        millis(took)
    };
    (1..=2 * SAMPLES).map(sample).fold(0.0, f64::max)
}
