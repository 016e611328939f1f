//! Taking and printing figures.

use std::fs::{self, File};
use std::time::{Duration, Instant};

use crate::support::{Job, Site};

/// How long a command takes, process start included.
pub fn timed(site: &Site, arguments: &str) -> Duration {
    timed_to(site, arguments, 0)
}

/// The same, for a command that ends with this exit code.
pub fn timed_to(site: &Site, arguments: &str, code: i32) -> Duration {
    let mut command = site.program(env!("CARGO_BIN_EXE_stepwell"));
    let log = File::create(site.path("output")).unwrap();
    command.args(arguments.split(' ')).stdout(log.try_clone().unwrap()).stderr(log);
    let since = Instant::now();
    let (status, took) = (command.status().unwrap(), since.elapsed());
    assert_eq!(status.code(), Some(code), "{}", site.read("output"));
    took
}

/// The most that a command has had resident, as read each millisecond. Linux only.
pub fn peak_mib(site: &Site, arguments: &str) -> f64 {
    let (mut job, mut peak) = (site.spawn(arguments), f64::NAN);
    while !job.has_ended() {
        peak = job.peak_mib().unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(1));
    }
    job.finish().exits(0);
    peak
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

pub fn heading() {
    row("", "stepwell", "baseline", "ratio", "target");
}

pub fn figure(label: &str, value: f64, unit: &str, target: &str) {
    row(label, &amount(value, unit), "", "", target);
}

pub fn comparison(label: &str, value: f64, baseline: f64, unit: &str, target: &str) {
    ratios(label, vec![(value, baseline)], unit, target);
}

/// Samples of a figure, each with that of its baseline. Prints the median of each column.
pub fn ratios(label: &str, samples: Vec<(f64, f64)>, unit: &str, target: &str) {
    let ratio = median(samples.iter().map(|(ours, bare)| ours / bare).collect());
    let (ours, bare) = samples.into_iter().unzip();
    let [ours, bare] = [ours, bare].map(|column| amount(median(column), unit));
    row(label, &ours, &bare, &format!("{ratio:.2}"), target);
}

/// To three digits, or whole.
fn amount(value: f64, unit: &str) -> String {
    let decimals = [100.0, 10.0].into_iter().filter(|&bound| value < bound).count();
    format!("{value:.decimals$}{unit}")
}

fn row(label: &str, ours: &str, baseline: &str, ratio: &str, target: &str) {
    println!("{label:48}{ours:>12}{baseline:>12}{ratio:>8}  {target}");
}
