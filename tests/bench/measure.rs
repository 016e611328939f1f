//! Taking and printing figures.

use std::fs;
use std::time::{Duration, Instant};

use crate::support::{Job, Site};

/// How long a command takes, process start included.
pub fn timed(site: &Site, arguments: &str) -> Duration {
    let mut command = site.program(env!("CARGO_BIN_EXE_stepwell"));
    let since = Instant::now();
    let output = command.args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    since.elapsed()
}

pub fn figure(label: &str, value: f64, unit: &str, target: &str) {
    println!("{label:46}{:>14}{:22}  {target}", format!("{value:.1} {unit}"), "");
}

pub fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median time of a command that can be repeated.
pub fn usual_millis(site: &Site, arguments: &str) -> f64 {
    median((0..21).map(|_| millis(timed(site, arguments))).collect())
}

pub fn resident_mib(site: &Site, job: &Job) -> f64 {
    let listed = site.shell(&format!("ps -o rss= -p {}", job.pid())).finish().exits(0);
    listed.stdout.trim().parse::<f64>().unwrap() / 1024.0
}

/// The share of one core that a process uses over some seconds, in percent. Linux only.
pub fn cpu_percent(job: &Job) -> f64 {
    const SPAN: Duration = Duration::from_secs(5);
    let used = || -> f64 {
        let threads =
            fs::read_dir(format!("/proc/{}/task", job.pid())).into_iter().flatten().flatten();
        let nanos = |stat: String| stat.split(' ').next()?.parse::<f64>().ok();
        threads
            .filter_map(|thread| nanos(fs::read_to_string(thread.path().join("schedstat")).ok()?))
            .sum()
    };
    let before = used();
    std::thread::sleep(SPAN);
    100.0 * (used() - before) / SPAN.as_nanos() as f64
}

pub fn comparison(label: &str, value: f64, baseline: f64, unit: &str, target: &str) {
    let (ratio, [value, baseline]) =
        (value / baseline, [value, baseline].map(|amount| format!("{amount:.2} {unit}")));
    println!("{label:46}{value:>14}{baseline:>14}{ratio:>8.2}  {target}");
}

/// Samples of a rate, each with that of its baseline.
pub fn rates(label: &str, samples: Vec<(f64, f64)>, target: &str) {
    let ratio = median(samples.iter().map(|(ours, bare)| ours / bare).collect());
    let (ours, bare) = samples.into_iter().unzip();
    println!("{label:46}{:>12.0}/s{:>12.0}/s{ratio:>8.2}  {target}", median(ours), median(bare));
}
