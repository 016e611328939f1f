//! Only a wait for a date depends on the wall clock. libfaketime moves it for one process.

use serde_json::{Value, json};

use crate::support::{Job, Server, Site};
use crate::{column, post};

/// Starts the binary with a wall clock that is off by what the site's file `offset` says.
fn with_offset(site: &Site, arguments: &str) -> Job {
    site.shell(&format!(
        "export LD_PRELOAD=$(faketime -m -f +0 printenv LD_PRELOAD) FAKETIME_TIMESTAMP_FILE=offset
         FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=1 exec stepwell {arguments}"
    ))
}

fn set_offset(site: &Site, offset: &str) {
    site.write("new offset", offset);
    std::fs::rename(site.path("new offset"), site.path("offset")).unwrap();
}

fn spinning(offset: &str) -> Site {
    let site = Site::scripted(None, "fuel = 9_000_000_000_000_000");
    site.write("input", json!({ "ops": [{ "log": "spinning" }, "spin-forever"] }).to_string());
    set_offset(&site, offset);
    site
}

const RUN: &str = "run plan.toml --name r --input @input";

/// The step was cut at two thirds of a budget of 6 s, by its own worker.
#[track_caller]
fn assert_cut_in_time(paused: &Value) {
    assert!((3000..6000).contains(&paused["pause"]["total_ms"].as_u64().unwrap()), "{paused}");
    assert_eq!(column(&paused["history"], "action"), json!(["run", "pause"]));
}

#[test]
fn a_clock_that_steps_during_a_pause_changes_none_of_its_deadlines() {
    for step in ["-1h", "+1h"] {
        let site = spinning("+0");
        let run = with_offset(&site, RUN);
        site.await_log("spinning");
        let pause = with_offset(&site, "pause r --budget 6s --json");
        site.await_status("pausing");
        set_offset(&site, step);
        assert_cut_in_time(&pause.finish().exits(0).json());
        run.finish().exits(3);
    }
}

#[test]
fn an_operators_clock_does_not_move_a_workers_deadlines() {
    for skew in ["-1h", "+1h"] {
        let site = spinning(skew);
        let run = site.spawn(RUN);
        site.await_log("spinning");
        assert_cut_in_time(
            &with_offset(&site, "pause r --budget 6s --json").finish().exits(0).json(),
        );
        run.finish().exits(3);
    }
}

#[test]
fn a_run_that_is_started_by_a_clock_that_is_ahead_does_not_wait_for_it() {
    let server = Server::agreeable();
    let site = Site::scripted(Some((&server, "")), "");
    site.write("input", json!({ "ops": [post("x")] }).to_string());
    set_offset(&site, "+1h");
    with_offset(&site, &format!("{RUN} --detach")).finish().exits(0);
    let created = humantime::parse_rfc3339(crate::text(&site.show()["created_at"])).unwrap();
    assert!(created.elapsed().is_err(), "the clock was not moved");
    site.stepwell("worker --until-idle").exits(0);
    assert_eq!(server.count(), 1);
}
