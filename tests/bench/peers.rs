//! The two workloads on which Stepwell is compared with other engines.
//!
//! Those are not part of this repository. `STEPWELL_BENCH_PEERS` may list shell commands, one to a
//! line. Each is given `chain` or `fleet`, and prints JSON with `steps_per_s`, and for `fleet` with
//! `peak_rss_mib`.

use std::process::Command;

use serde_json::Value;

use crate::measure::{comparison, figure, median, peak_mib, timed};
use crate::support::Site;
use crate::{SAMPLES, chain_of};

const FLEET: &str = "run plan.toml --inputs inputs --concurrency 64";
/// A slow peer takes a minute for each.
const PEER_SAMPLES: usize = 3;

pub fn chain_and_fleet() {
    let site = |steps| {
        let site = Site::with_plan(&chain_of(steps));
        site.write("inputs", "{}\n".repeat(200));
        timed(&site, "run plan.toml");
        site
    };
    let usual = |sample: &dyn Fn() -> f64| median((0..SAMPLES).map(|_| sample()).collect());
    let chain = usual(&|| 200.0 / timed(&site(200), "run plan.toml").as_secs_f64());
    let fleet = usual(&|| 2000.0 / timed(&site(10), FLEET).as_secs_f64());
    let peak = usual(&|| peak_mib(&site(10), FLEET));

    let listed = std::env::var("STEPWELL_BENCH_PEERS").unwrap_or_default();
    let peers: Vec<_> = listed.lines().map(Peer::measure).collect();
    let line = |label, ours, best: Option<f64>, unit, target| match best {
        Some(best) => comparison(label, ours, best, unit, target),
        None => figure(label, ours, unit, ""),
    };
    let fastest = |rate: fn(&Peer) -> f64| peers.iter().map(rate).reduce(f64::max);
    let leanest = peers.iter().map(|peer| peer.peak).reduce(f64::min);
    line("chain: one run of 200 steps", chain, fastest(|peer| peer.chain), "/s", "4 or more");
    line(
        "fleet: 200 runs of 10 steps, 64 at once",
        fleet,
        fastest(|peer| peer.fleet),
        "/s",
        "15 or more",
    );
    line("the same, peak memory", peak, leanest, " MiB", "1 or less");
}

struct Peer {
    chain: f64,
    fleet: f64,
    peak: f64,
}

impl Peer {
    fn measure(command: &str) -> Self {
        let [chain, fleet] = ["chain", "fleet"].map(|workload| {
            let script = format!("{command} {workload}");
            let sample = |_| {
                let printed = Command::new("sh").args(["-c", &script]).output().unwrap();
                assert!(printed.status.success(), "`{script}` failed: {printed:?}");
                serde_json::from_slice(&printed.stdout).unwrap()
            };
            (0..PEER_SAMPLES).map(sample).collect::<Vec<Value>>()
        });
        let usual = |samples: &[Value], field: &str| {
            median(samples.iter().map(|sample| sample[field].as_f64().unwrap()).collect())
        };
        let (chain, fleet, peak) = (
            usual(&chain, "steps_per_s"),
            usual(&fleet, "steps_per_s"),
            usual(&fleet, "peak_rss_mib"),
        );
        let name = command.rsplit(' ').next().unwrap();
        println!("  {name}: chain {chain:.0}/s, fleet {fleet:.0}/s in {peak:.0} MiB");
        Self { chain, fleet, peak }
    }
}
