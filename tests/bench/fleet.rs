//! Many runs: stopping them all, and keeping them while they wait.

use crate::measure::{
    comparison, cpu_percent, figure, median, millis, resident_mib, timed, usual_millis,
};
use crate::support::{Site, eventually};
use crate::{COUNTER, SAMPLES};

fn has_none(site: &Site, status: &str) -> bool {
    site.stepwell(&format!("list --status {status} --limit 1 --json")).stdout.trim() == "[]"
}

/// Every run has a slot, and goes from round to round.
pub fn pause_all() {
    let site = Site::with_plan(COUNTER);
    site.write("inputs", "999999\n".repeat(1000));
    timed(&site, "run plan.toml --inputs inputs --detach");
    let _worker = site.spawn("worker --concurrency 1000");
    let sample = |_| {
        eventually("all runs are running", || has_none(&site, "queued"));
        let took = timed(&site, "pause --all --now");
        timed(&site, "resume --all --detach");
        millis(took)
    };
    figure(
        "pause --all --now of 1,000 running runs",
        median((0..SAMPLES).map(sample).collect()),
        " ms",
        "1,000 ms or less",
    );
}

pub fn idle_runs() {
    let (large, small) = (Idle::measure(1_000_000), Idle::measure(100));
    comparison(
        "a million idle runs against 100: worker's memory",
        large.mib,
        small.mib,
        " MiB",
        "60 MiB or less",
    );
    comparison("the same, worker's CPU", large.cpu, small.cpu, " %", "1% or less");
    comparison("the same, list", large.list, small.list, " ms", "2 or less");
    comparison("the same, show", large.show, small.show, " ms", "2 or less");
}

struct Idle {
    mib: f64,
    cpu: f64,
    list: f64,
    show: f64,
}

impl Idle {
    /// One worker brings all runs to a wait for a signal, and half of them are then paused.
    fn measure(runs: usize) -> Self {
        let site = Site::with_plan(
            "steps = [{ id = 'wait', uses = 'std.await-signal', with.name = 'go' }]",
        );
        site.write("inputs", "{}\n".repeat(runs / 2));
        site.set_env("STEPWELL_CAP_BATCH_RUNS", runs.to_string());
        timed(&site, "check plan.toml");
        let worker = site.spawn("worker");
        for name in ["paused", "waiting"] {
            timed(&site, &format!("run plan.toml --inputs inputs --detach --name {name}"));
            eventually("all runs wait", || has_none(&site, "queued") && has_none(&site, "running"));
            if name == "paused" {
                timed(&site, "pause --all");
            }
        }
        Self {
            cpu: cpu_percent(&worker),
            mib: resident_mib(&site, &worker),
            list: usual_millis(&site, "list"),
            show: usual_millis(&site, "show paused-7"),
        }
    }
}
