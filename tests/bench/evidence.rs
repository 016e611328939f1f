//! Drills and replays.

use crate::measure::{comparison, figure, median, peak_mib, timed};
use crate::support::{Server, Site};
use crate::{COUNTER, SAMPLES};

pub fn drill() {
    let server = Server::agreeable();
    let step = |number| {
        format!("{{ id = 's{number}', uses = 'actor.act', grants = ['ask'], with = {PART} }},")
    };
    let steps: String = (0..10).map(step).collect();
    let site = Site::with_plan(&format!(
        "grants.ask = {{ http = '{}', methods = ['POST'] }}\nsteps = [{steps}]",
        server.url
    ));
    timed(&site, "run plan.toml --name r");
    let took = median((0..SAMPLES).map(|_| timed(&site, "drill --from r").as_secs_f64()).collect());
    let drill = site.stepwell("drill --from r --json").json();
    assert!(server.count() == 20 && drill["cases"] == drill["possible_cases"]);
    figure(
        &format!("a drill of 10 steps, 20 writes: {} cases", drill["cases"]),
        took,
        " s",
        "under 10 s",
    );
}

const PART: &str = "{ rounds = 1, calls = ['ask', 'ask'], on_error = 'retry', listens = false, wait_ms = 0, lease_ms = 0 }";

/// Linux only.
pub fn replay() {
    let site = Site::with_plan(COUNTER);
    let [long, short] = [100_000, 10_000].map(|rounds| {
        timed(&site, &format!("run plan.toml --input {rounds} --name r{rounds}"));
        peak_mib(&site, &format!("replay r{rounds}"))
    });
    comparison("replay of 100,000 rounds against 10,000: peak", long, short, " MiB", "no more");
}
