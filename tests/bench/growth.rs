//! What must not grow with a run's length, and what may grow no faster than its work.

use std::fs;

use serde_json::json;

use crate::measure::{comparison, median, millis, peak_mib, ratios, resident_mib, timed, timed_to};
use crate::support::{Job, Site, eventually};
use crate::{COUNTER, SAMPLES, chain_of};

/// Each `resume` raises the run's budget by one round, and executes that.
pub fn resume() {
    let site = Site::with_plan(COUNTER);
    let plan = site.read("plan.toml");
    let runs = [100_000, 1].map(|rounds| {
        site.write("plan.toml", format!("budget.rounds = {rounds}\n{plan}"));
        site.stepwell(&format!("run plan.toml --input 999999 --name r{rounds}")).exits(5);
        rounds
    });
    let sample = |further| {
        let [long, short] = runs.map(|rounds| {
            let command = format!("resume r{rounds} --run-budget rounds={}", rounds + further);
            millis(timed_to(&site, &command, 5))
        });
        (long, short)
    };
    let samples = (1..=21).map(sample).collect();
    ratios("resume after 100,000 rounds, against after one", samples, " ms", "1.5 or less");
}

pub fn tenfold() {
    compare("10,000 steps in a plan against 1,000", 1000, "", |steps| {
        Site::with_plan(&chain_of(steps))
    });
    compare("20,000 runs in a store against 2,000", 2000, " --inputs inputs", |runs| {
        let site = Site::with_plan(COUNTER);
        site.write("inputs", "1\n".repeat(runs));
        site
    });
    compare("an input of 10 MB against 1 MB", 10_000, " --input @input", |rows| {
        let site =
            Site::with_plan("steps = [{ id = 'echo', uses = 'std.echo', with = '${input}' }]");
        let row = json!({ "id": 1, "text": "x".repeat(81) });
        site.write("input", json!(vec![row; rows]).to_string());
        site
    });
}

fn compare(label: &str, size: usize, flags: &str, site_of: impl Fn(usize) -> Site) {
    let command = format!("run plan.toml{flags}");
    let both = |measure: &dyn Fn(&Site) -> f64| {
        let [large, small] = [10 * size, size].map(|size| {
            let site = site_of(size);
            timed(&site, "check plan.toml");
            measure(&site)
        });
        (large, small)
    };
    let times = (0..SAMPLES).map(|_| both(&|site| millis(timed(site, &command)))).collect();
    ratios(label, times, " ms", "12 or less");
    let peaks = (0..3).map(|_| both(&|site| peak_mib(site, &command))).collect();
    ratios("the same, peak memory", peaks, " MiB", "12 or less");
}

/// One worker, and twenty batches of 500 runs of 100 rounds. Linux only.
pub fn soak() {
    let site = Site::with_plan(COUNTER);
    site.write("inputs", "100\n".repeat(500));
    let worker = site.spawn("worker");
    let batch = |_| {
        timed(&site, "run plan.toml --inputs inputs --detach");
        let unfinished = || site.stepwell("list --status queued,running --limit 1 --json").stdout;
        eventually("the batch is done", || unfinished().trim() == "[]");
        footprint(&site, &worker)
    };
    let footprints: Vec<_> = (0..20).map(batch).collect();
    let lines = [
        ("a million rounds, end against start: memory", " MiB"),
        ("the same, open files", ""),
        ("the same, the WAL", " MiB"),
    ];
    for (index, (label, unit)) in lines.into_iter().enumerate() {
        let usual = |batches: &[[f64; 3]]| median(batches.iter().map(|at| at[index]).collect());
        comparison(label, usual(&footprints[17..]), usual(&footprints[..3]), unit, "flat");
    }
}

fn footprint(site: &Site, worker: &Job) -> [f64; 3] {
    let files = fs::read_dir(format!("/proc/{}/fd", worker.pid())).unwrap().count();
    let wal = fs::metadata(site.path("store/stepwell.db-wal")).unwrap().len();
    [resident_mib(site, worker), files as f64, wal as f64 / f64::from(1 << 20)]
}
