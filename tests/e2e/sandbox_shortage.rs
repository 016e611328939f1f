//! The machine runs short while the sandbox compiles, caches or checks. No plugin is blamed for that.

#![cfg(target_os = "linux")]

use std::fs;

use rustix::process::{Pid, kill_process};
use serde_json::json;

use crate::assert_stopped;
use crate::support::{Job, Outcome, Signal, Site, eventually};

fn with_cold_cache(step: &str) -> Site {
    let site = Site::with_plan(&format!("steps = [{{ id = 'a', {step} }}]"));
    site.set_env("STEPWELL_CACHE_DIR", site.path("cold"));
    site
}

fn check_after(site: &Site, limits: &str) -> Outcome {
    site.shell(&format!("{limits}; exec stepwell check plan.toml")).finish()
}

fn await_helper(parent: &Job) -> Pid {
    let find = || {
        let threads = fs::read_dir(format!("/proc/{}/task", parent.pid())).ok()?.flatten();
        let mut lists =
            threads.flat_map(|thread| fs::read_to_string(thread.path().join("children")));
        lists.find_map(|list| Pid::from_raw(list.split(' ').next()?.parse().ok()?))
    };
    eventually("a helper has started", || find().is_some());
    find().unwrap()
}

#[test]
fn a_cache_that_cannot_be_written_only_makes_starts_slow() {
    let site = with_cold_cache("uses = 'bare.print'");
    check_after(&site, "trap '' XFSZ; ulimit -f 100").exits(0).says("is not cached");
    let folder = fs::read_dir(site.path("cold/compiled")).unwrap().next().unwrap().unwrap();
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);

    site.write("file", "");
    site.set_env("STEPWELL_CACHE_DIR", site.path("file/cache"));
    site.set_env("TMPDIR", site.path("nowhere"));
    let site = site.on_sqlite();
    assert_eq!(site.run(json!({})).exits(0).json()["output"], json!([0, 0]));
}

#[test]
fn too_few_files_to_start_the_compiler_are_named() {
    let site = with_cold_cache("uses = 'bare.print'");
    let checks = (8..40).map(|files| check_after(&site, &format!("ulimit -n {files}")));
    let last_failure = checks.take_while(|check| check.code != Some(0)).last();
    last_failure.unwrap().exits(2).says("cannot be loaded for now").says("run out of open files");
}

#[test]
fn a_limit_of_the_machine_is_not_taken_for_the_cap_on_compiling() {
    let site = Site::new();
    let body = "(drop (i32.load (i32.const 0)))".repeat(200_000);
    let text = format!("(component (core module (memory 1) (func (export \"f\") {body})))");
    site.write("p.wasm", wat::parse_str(text).unwrap());
    site.write("plan.toml", "plugins.p = 'p.wasm'\nsteps = [{ id = 'a', uses = 'p.f' }]");
    site.set_env("RAYON_NUM_THREADS", "1");
    site.set_env("TOKIO_WORKER_THREADS", "1");
    check_after(&site, "ulimit -d 30000").exits(2).says("the machine has run out of memory");
}

#[test]
fn a_helper_that_is_killed_for_memory_is_tried_again_and_then_blocks_its_step() {
    let site = Site::with_plan(
        "steps = [{ id = 'a', uses = 'greedy.slow-schema', with = '${input}', retries = 1, backoff = '1ms' }]",
    );
    site.set_env("STEPWELL_CAP_SCHEMA_TIME", "1h");
    let deep = format!("{}1{}", "[".repeat(100), "]".repeat(100));
    let run = site.spawn(&format!("run plan.toml --json --name r --input {deep}"));
    run.await_note("a: running");
    kill_process(await_helper(&run), Signal::KILL).unwrap();
    site.await_log("retry 1");
    kill_process(await_helper(&run), Signal::KILL).unwrap();
    let blocked = run.finish().exits(5).says("the machine has run out of memory");
    assert_stopped(&blocked.json(), "blocked", "shortage");
    assert_eq!(crate::advised(&blocked), "stepwell resume r");
}
