//! Plugins that are large, and plugins that never rest.

use std::fs;

use serde_json::json;

use crate::SAMPLES;
use crate::measure::{comparison, millis, timed, usual_millis};
use crate::support::{Server, Site, eventually, plugin, repo};

const SPINNERS: usize = 64;

/// The example's one step, which sends a request.
pub fn python() {
    let (site, server) = (Site::new(), Server::agreeable());
    fs::copy(plugin("plugins/python"), site.path("python.wasm")).unwrap();
    fs::copy(repo("plugins/python/event.toml"), site.path("plan.toml")).unwrap();
    site.set_env("STEPWELL_CACHE_DIR", site.path("cache"));
    let run = format!(r#"run plan.toml --var api={} --input {{"text":""}}"#, server.url);
    let first = millis(timed(&site, &run));
    comparison(
        "a warm Python run, against its first",
        usual_millis(&site, &run),
        first,
        "ms",
        "0.05 or less",
    );
}

pub fn crowded_pause() {
    let (crowded, alone) = (pause_beside(SPINNERS), pause_beside(0));
    comparison(
        "pause --now beside 64 spinning, against alone",
        crowded,
        alone,
        "ms",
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
