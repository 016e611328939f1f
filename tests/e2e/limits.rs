//! Fuel, memory, timeouts and run budgets.

use serde_json::json;

use crate::support::{Reply, Server, Site};
use crate::{advised, assert_stopped, call, column, post};

#[test]
fn a_spinning_step_runs_out_of_fuel_at_the_same_point_every_time() {
    let stop = |cache_is_cold: bool| {
        let site = Site::scripted(None, "fuel = 3_000_000");
        if cache_is_cold {
            site.set_env("STEPWELL_CACHE_DIR", site.path("cold"));
        }
        let lap = json!({ "repeat": [1000, { "append": ["laps", "."] }] });
        let ops = [lap, json!("spin-forever")];
        let blocked = site.run(json!({ "ops": ops })).exits(5).json();
        assert_stopped(&blocked, "blocked", "out-of-fuel");
        assert_eq!(blocked["steps"][0]["attempts"], 1, "it is never retried by itself");
        (blocked["message"].clone(), blocked["totals"].clone(), site.read("files/laps"))
    };
    let first = stop(false);
    assert!(first.0.as_str().unwrap().contains("probe::spin"), "{first:?}");
    assert_eq!(first.1["fuel"], 3_000_000);
    assert_eq!(first, stop(true));
}

#[test]
fn fuel_ends_a_loop_of_effects_after_the_same_one() {
    let laps = || {
        let site = Site::scripted(None, "fuel = 100_000");
        site.run(json!({ "ops": [{ "repeat": [9999, { "append": ["laps", "."] }] }] })).exits(5);
        site.read("files/laps").len()
    };
    let first = laps();
    assert!((1..9999).contains(&first));
    assert_eq!(first, laps());
}

#[test]
fn resume_with_more_fuel_finishes_a_step_without_sending_anything_again() {
    let server = Server::agreeable();
    let site = Site::scripted(Some((&server, "")), "fuel = 2_000_000");
    let blocked =
        site.run(json!({ "ops": [post("before"), { "spin": 500_000 }, post("after")] })).exits(5);
    assert_eq!(advised(&blocked), "stepwell resume r --fuel 20000000");
    site.stepwell("resume r").exits(5);
    site.shell(&advised(&blocked)).finish().exits(0);
    assert_eq!(server.bodies(), ["before", "after"]);
}

#[test]
fn a_step_past_its_memory_is_blocked_until_it_gets_more() {
    let site = Site::scripted(None, "memory = '16MiB'");
    let blocked =
        site.run(json!({ "ops": [{ "allocate-mib": 32 }] })).exits(5).says("`memory` is 16MiB");
    assert_stopped(&blocked.json(), "blocked", "memory");
    site.shell(&advised(&blocked)).finish().exits(0);
}

#[test]
fn a_timeout_is_retried_and_then_blocks() {
    let site = Site::scripted(None, "timeout = '100ms'\nretries = 1\nfuel = 9_000_000_000_000_000");
    let blocked =
        site.run(json!({ "ops": ["spin-forever"] })).exits(5).says("--timeout 400ms").json();
    assert_stopped(&blocked, "blocked", "timeout");
    assert_eq!(blocked["steps"][0]["attempts"], 2);

    let site = Site::with_plan(
        "steps = [{ id = 'nap', uses = 'bare.sleep', timeout = '100ms', retries = 0 }]",
    );
    assert_stopped(&site.run(json!({})).exits(5).json(), "blocked", "timeout");
}

#[test]
fn a_timeout_in_the_middle_of_a_write_leaves_it_in_doubt() {
    for (grant, step) in [("", "timeout = '2s'"), ("timeout = '2s'", "")] {
        let server = Server::start(|_| Reply::Hang);
        let blocked = Site::scripted(Some((&server, grant)), step)
            .run(json!({ "ops": [post("x")] }))
            .exits(5)
            .says("timeout")
            .json();
        assert_stopped(&blocked, "blocked", "in-doubt");
        assert_eq!(column(&blocked["effects"], "status"), json!(["in-doubt"]));
        assert_eq!(server.count(), 1);
    }
}

#[test]
fn a_keyed_write_and_a_read_that_time_out_are_retried() {
    for op in [post("x"), call("GET", "http://api.grant/", "")] {
        let server =
            Server::start(|request| if request.index == 0 { Reply::Hang } else { Reply::ok() });
        let site = Site::scripted(Some((&server, "repeat = 'keyed'")), "timeout = '2s'");
        let run = site.run(json!({ "ops": [op] })).exits(0).json();
        assert_eq!(column(&run["effects"], "status"), json!(["done"]));
    }
}

#[test]
fn each_run_budget_blocks_and_can_be_raised() {
    for (budget, done) in [("rounds = 3", 3), ("effects = 3", 3), ("fuel = 1", 0)] {
        let site = Site::scripted(None, "");
        site.write("plan.toml", format!("budget = {{ {budget} }}\n{}", site.read("plan.toml")));
        let mut stop = site
            .run(json!({ "rounds": 5, "ops": [{ "append": ["log", "{round}"] }] }))
            .exits(5)
            .says(budget);
        assert_stopped(&stop.json(), "blocked", "budget");
        assert_eq!(site.read("files/log"), "01234"[..done]);
        while stop.code == Some(5) {
            stop = site.shell(&advised(&stop)).finish();
        }
        stop.exits(0);
        assert_eq!(site.read("files/log"), "01234");
    }
}

#[test]
fn parallel_steps_share_the_budget_of_effects() {
    let step = |id| {
        format!(
            "{{ id = '{id}', needs = [], uses = 'probe.script', with = '${{input}}', grants = ['dir'] }}"
        )
    };
    let site = Site::with_plan(&format!(
        "budget.effects = 25\ngrants.dir = {{ dir = 'files', write = true }}\nsteps = [{}]",
        ["a", "b", "c"].map(step).join(",")
    ));
    site.run(json!({ "ops": [{ "repeat": [20, { "append": ["log", "."] }] }] })).exits(5);
    assert_eq!(site.read("files/log").len(), 25);
}

#[test]
fn a_state_of_8_mib_fits_the_default_caps() {
    Site::scripted(None, "")
        .run(json!({ "rounds": 2, "state_bytes": 8 << 20, "ops": [] }))
        .exits(0);
}
