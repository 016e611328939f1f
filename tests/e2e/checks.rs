//! Checks: the world is looked at again whenever a step has been interrupted.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::support::{Job, Reply, Server, Site};
use crate::{advised, advised_with, assert_stopped, post, statuses};

/// A forge with one branch, and a plan whose step requires it.
struct Forge {
    site: Site,
    server: Server,
    /// What a look at the branch is answered.
    status: Arc<AtomicU16>,
}

impl Forge {
    fn new(step: &str) -> Self {
        let status = Arc::new(AtomicU16::new(200));
        let branch = status.clone();
        let server = Server::start(move |request| {
            Reply::new(if request.method == "GET" { branch.load(SeqCst) } else { 200 }, "")
        });
        let check = "[checks.branch]\nuses = 'probe.exists'\nwith = 'http://api.grant/branch'\ngrants = ['api']";
        let site =
            Site::scripted(Some((&server, "")), &format!("requires = ['branch']\n{step}\n{check}"));
        Self { site, server, status }
    }

    /// Starts a step that writes, and writes again after the signal `go`.
    fn start_listening(&self) -> Job {
        let run =
            self.site.start(json!({ "ops": [post("{round}")], "rounds": 2, "signals": ["go"] }));
        run.await_note("waiting for the signal go");
        run
    }

    /// Starts a step that writes, and then spins in the same round.
    fn start_spinning(&self) -> Job {
        let run =
            self.site.start(json!({ "ops": [post("0"), { "log": "spinning" }, "spin-forever"] }));
        self.site.await_log("spinning");
        run
    }

    fn calls(&self) -> String {
        self.server
            .requests()
            .iter()
            .map(|request| request.method.as_str())
            .collect::<Vec<_>>()
            .join(" ")
    }
}

const ENDLESS: &str = "fuel = 9_000_000_000_000";

#[track_caller]
fn assert_unmet(run: &Value) {
    assert_stopped(run, "blocked", "precondition");
}

#[test]
fn a_branch_deleted_during_a_pause_blocks_the_resume_before_any_write() {
    let forge @ Forge { site, status, .. } = &Forge::new("");
    let run = site.start(json!({ "ops": [post("{round}")], "rounds": 100_000 }));
    forge.server.await_requests(4);
    site.stepwell("pause r").exits(0);
    run.finish().exits(3);
    let before = forge.calls();
    assert_eq!(before.matches("GET").count(), 1);

    status.store(404, SeqCst);
    let blocked =
        site.stepwell("resume r --json").exits(5).says("the check `branch` returned false");
    assert_unmet(&blocked.json());
    assert_eq!(
        statuses(&blocked.json()),
        ["main:blocked", "main/check.branch.0:done", "main/check.branch.1:done"]
    );
    assert_eq!(forge.calls(), format!("{before} GET"));

    status.store(200, SeqCst);
    let (seen, _run) = (forge.server.count(), site.shell(&format!("exec {}", advised(&blocked))));
    forge.server.await_requests(seen + 2);
    assert!(forge.calls().starts_with(&format!("{before} GET GET POST")));
}

#[test]
fn checks_run_again_after_a_signal_and_force_goes_on_without_them() {
    let forge @ Forge { site, status, .. } = &Forge::new("");
    let run = forge.start_listening();
    status.store(404, SeqCst);
    site.stepwell("signal r go").exits(0);
    let blocked = run.finish().exits(5);
    assert_unmet(&blocked.json());
    site.follow(&advised_with(&blocked, "--force")).exits(0);
    assert_eq!(forge.calls(), "GET POST GET POST");
    site.stepwell("history r").says("resume --force");
}

#[test]
fn checks_run_after_an_approval() {
    let forge @ Forge { site, status, .. } = &Forge::new("approve = true");
    let run = site.start(json!({ "ops": [post("x")] }));
    run.await_note("waiting for approval");
    status.store(404, SeqCst);
    site.stepwell("approve r main").exits(0);
    assert_unmet(&run.finish().json());
    status.store(200, SeqCst);
    site.stepwell("resume r").exits(0);
    assert_eq!(forge.calls(), "GET GET POST");
}

#[test]
fn checks_run_again_after_a_takeover() {
    let forge = Forge::new(ENDLESS);
    forge.start_spinning().kill();
    forge.status.store(404, SeqCst);
    forge.site.stepwell("worker --until-idle").exits(0);
    assert_unmet(&forge.site.show());
}

#[test]
fn checks_run_again_after_a_pause_of_the_lane() {
    let forge = Forge::new(ENDLESS);
    let run = forge.start_spinning();
    forge.site.stepwell("lane pause plan/main --now").exits(0);
    forge.status.store(404, SeqCst);
    forge.site.stepwell("lane resume plan/main").exits(0);
    assert_unmet(&run.finish().json());
    assert_eq!(forge.calls(), "GET POST GET");
}

#[test]
fn a_sleep_in_the_store_needs_no_new_check() {
    let forge = Forge::new("");
    forge.site.write(
        "input.json",
        json!({ "ops": [post("x")], "rounds": 2, "sleep_ms": 1200 }).to_string(),
    );
    forge.site.stepwell("run plan.toml --input @input.json --detach").exits(0);
    forge.site.stepwell("worker --until-idle").exits(0);
    assert_eq!(forge.calls(), "GET POST POST");
}

#[test]
fn force_also_covers_a_step_that_was_about_to_begin() {
    let forge = Forge::new("");
    forge.status.store(404, SeqCst);
    forge.site.stepwell(r#"run plan.toml --input {"ops":[]} --name r --detach"#).exits(0);
    forge.site.stepwell("pause r").exits(0);
    forge.site.stepwell("resume r --force").exits(0);
    assert_eq!(forge.calls(), "");
}

#[test]
fn a_check_that_fails_is_retried_and_then_blocks_with_its_cause() {
    let forge = Forge::new("");
    forge.status.store(503, SeqCst);
    let run = forge
        .site
        .run(json!({ "ops": [post("x")] }))
        .says("the check `branch` failed")
        .says("answered 503");
    assert_unmet(&run.json());
    assert_eq!(forge.calls(), "GET GET GET GET");
}

#[test]
fn a_check_may_only_read() {
    let server = Server::agreeable();
    let check = "requires = ['c']\n[checks.c]\nuses = 'probe.script'\nwith = '${input}'\ngrants = ['api', 'dir']";
    for (op, cause) in [
        (post("x"), "a check may only read"),
        (json!({ "hold": ["lock", 1, true] }), "cannot hold"),
    ] {
        let site = Site::scripted(Some((&server, "")), check);
        assert_unmet(&site.run(json!({ "ops": [{ "write": ["f", "x"] }, op] })).says(cause).json());
        assert!(!site.path("files/f").exists() && server.count() == 0);
    }
}

#[test]
fn force_does_not_outlive_a_crash_or_a_pause_of_the_lane() {
    let forge @ Forge { site, status, .. } = &Forge::new(ENDLESS);
    forge.start_spinning().kill();
    status.store(404, SeqCst);
    let forced = site.spawn("resume r --force");
    forced.await_note("main: running");
    forced.kill();
    site.stepwell("worker --until-idle").exits(0);
    assert_unmet(&site.show());

    site.stepwell("lane pause plan/main").exits(0);
    let forced = site.spawn("resume r --force --json");
    forced.await_note("waiting for its lane");
    site.stepwell("lane resume plan/main").exits(0);
    assert_unmet(&forced.finish().json());
}

#[test]
fn force_reaches_the_worker_that_a_run_is_left_for() {
    let forge @ Forge { site, status, .. } = &Forge::new("");
    status.store(404, SeqCst);
    site.run(json!({ "ops": [post("x")] })).exits(5);
    site.stepwell("resume r --force --detach").exits(0);
    site.stepwell("worker --until-idle").exits(0);
    assert_eq!(forge.calls(), "GET POST");
}

#[test]
fn a_check_that_an_amendment_puts_first_is_run() {
    let forge @ Forge { site, server, .. } = &Forge::new("");
    site.write("input.json", json!({ "ops": [], "rounds": 2, "sleep_ms": 61_000 }).to_string());
    site.stepwell("run plan.toml --input @input.json --name r --detach").exits(0);
    site.stepwell("worker --until-idle").exits(0);
    site.sql("UPDATE steps SET wake_at = 1, waits = replace(waits, CAST(wake_at AS TEXT), '1') WHERE wake_at > 0");
    let new =
        "checks.new = { uses = 'probe.exists', with = 'http://api.grant/new', grants = ['api'] }";
    site.write(
        "plan.toml",
        format!("{new}\n{}", site.read("plan.toml").replace("['branch']", "['new']")),
    );
    site.stepwell("resume r --amend plan.toml").exits(0);
    assert_eq!((forge.calls(), server.requests()[1].path.as_str()), ("GET GET".to_owned(), "/new"));
}
