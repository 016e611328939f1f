//! The two workloads on which Stepwell is compared with other engines.
//!
//! Those are not part of this repository. `STEPWELL_BENCH_PEERS` may list shell commands, one to a
//! line. Each is given `chain` or `fleet`, and prints JSON with `steps_per_s`, and for `fleet` with
//! `peak_rss_mib`.

use std::process::Command;

use serde_json::Value;

use crate::measure::{figure, median, peak_mib, ratios, timed};
use crate::support::Site;
use crate::{COUNTER, SAMPLES, chain_of};

const FLEET: &str = "run plan.toml --inputs inputs --concurrency 64";

struct Measure {
    label: &'static str,
    workload: &'static str,
    field: &'static str,
    unit: &'static str,
    target: &'static str,
    ours: fn() -> f64,
}

const MEASURES: [Measure; 4] = [
    Measure {
        label: "chain: one run of 200 steps",
        workload: "chain",
        field: "steps_per_s",
        unit: "/s",
        target: "5 or more",
        ours: || 200.0 / timed(&site(200), "run plan.toml").as_secs_f64(),
    },
    Measure {
        label: "the same, as 200 rounds of one step",
        workload: "chain",
        field: "steps_per_s",
        unit: "/s",
        target: "",
        ours: || {
            let site = Site::with_plan(COUNTER);
            timed(&site, "run plan.toml --input 200");
            200.0 / timed(&site, "run plan.toml --input 200").as_secs_f64()
        },
    },
    Measure {
        label: "fleet: 200 runs of 10 steps, 64 at once",
        workload: "fleet",
        field: "steps_per_s",
        unit: "/s",
        target: "25 or more",
        ours: || 2000.0 / timed(&site(10), FLEET).as_secs_f64(),
    },
    Measure {
        label: "fleet: peak memory",
        workload: "fleet",
        field: "peak_rss_mib",
        unit: " MiB",
        target: "1 or less",
        ours: || peak_mib(&site(10), FLEET),
    },
];

pub fn chain_and_fleet() {
    let peers = std::env::var("STEPWELL_BENCH_PEERS").unwrap_or_default();
    if peers.is_empty() {
        return MEASURES.iter().for_each(|it| figure(it.label, it.usual(), it.unit, ""));
    }
    for peer in peers.lines() {
        println!("against {}", peer.rsplit(' ').next().unwrap());
        let mut samples = MEASURES.each_ref().map(|_| Vec::new());
        for workload in ["chain", "fleet"].repeat(SAMPLES) {
            let theirs = ask(&format!("{peer} {workload}"));
            for (it, samples) in MEASURES.iter().zip(&mut samples) {
                if it.workload == workload {
                    samples.push((it.usual(), theirs[it.field].as_f64().unwrap()));
                }
            }
        }
        for (it, samples) in MEASURES.iter().zip(samples) {
            ratios(it.label, samples, it.unit, it.target);
        }
    }
}

impl Measure {
    fn usual(&self) -> f64 {
        median((0..3).map(|_| (self.ours)()).collect())
    }
}

/// A store that has had one run of the plan, as a peer's has had a warm-up.
fn site(steps: usize) -> Site {
    let site = Site::with_plan(&chain_of(steps));
    site.write("inputs", "{}\n".repeat(200));
    timed(&site, "run plan.toml");
    site
}

fn ask(script: &str) -> Value {
    let printed = Command::new("sh").args(["-c", script]).output().unwrap();
    assert!(printed.status.success(), "`{script}` failed: {printed:?}");
    serde_json::from_slice(&printed.stdout).unwrap()
}
