//! Leases: a run does not go on relying on a claim that has expired.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::support::{Reply, Server, Site, eventually};
use crate::{advised, advised_with, assert_stopped, in_round, plan_with, post, posting};

const TERM: Duration = Duration::from_millis(300);

fn hold(term: Duration, renewable: bool) -> Value {
    json!({ "hold": ["lock", term.as_millis(), renewable] })
}

/// Waits until a lease that was taken before now has expired.
fn outlast_term() {
    let end = SystemTime::now() + TERM;
    eventually("the lease has expired", || SystemTime::now() > end);
}

#[test]
fn a_lease_taken_in_a_round_that_was_cut_blocks_the_resume_before_any_write() {
    for (renewable, is_killed) in [(true, false), (false, false), (true, true)] {
        let server =
            Server::start(|request| if request.index == 1 { Reply::Hang } else { Reply::ok() });
        let site = Site::scripted(Some((&server, "")), "");
        let look = crate::call("GET", "http://api.grant/", "");
        let run =
            site.start(json!({ "ops": [post("lock"), hold(TERM, renewable), look, post("work")] }));
        server.await_requests(2);
        if is_killed {
            run.kill();
        } else {
            site.stepwell("pause r --budget 1s").exits(0).says("lease  ").says("lock expire");
        }
        outlast_term();

        let blocked =
            site.stepwell("resume r --json").exits(5).says("the lease `lock`, held by main");
        assert_stopped(&blocked.json(), "blocked", "lease-expired");
        assert_eq!(blocked.json()["leases"][0]["name"], "lock");
        assert!(!server.bodies().contains(&"work".to_owned()));
        site.follow(&advised_with(&blocked, "--force")).exits(0);
        assert_eq!(server.bodies().concat(), "lockwork");
    }
}

#[test]
fn expiry_is_tested_before_each_write_of_a_round() {
    let server = Server::agreeable();
    let site = Site::scripted(Some((&server, "")), "");
    let (long, look) =
        (hold(Duration::from_secs(3600), false), crate::call("GET", "http://api.grant/", ""));
    let run =
        site.run(json!({ "ops": [long, post("a"), hold(Duration::ZERO, true), look, post("b")] }));
    assert_stopped(&run.json(), "blocked", "lease-expired");
    assert_eq!(server.bodies(), ["a", ""]);
}

#[test]
fn a_renewable_lease_goes_back_to_its_step_between_rounds() {
    let server = Server::agreeable();
    let site = Site::scripted(Some((&server, "")), "");
    let ops = [post("expired: {expired}"), in_round(0, hold(TERM, true))];
    let run = site.start(json!({ "ops": ops, "rounds": 3, "signals": ["go"] }));
    run.await_note("waiting for the signal");
    site.stepwell("pause r").exits(0);
    outlast_term();
    (0..2).for_each(|_| drop(site.stepwell("signal r go").exits(0)));
    site.stepwell("resume r").exits(0);
    assert_eq!(server.bodies(), ["expired: ", "expired: lock", "expired: "]);
}

#[test]
fn a_released_lease_blocks_nothing() {
    let site = Site::scripted(None, "");
    let run = site.run(json!({ "ops": [hold(Duration::ZERO, false), { "release": "lock" }, { "write": ["f", ""] }], "rounds": 2 }));
    assert_eq!(run.exits(0).json()["leases"], json!([]));
}

#[test]
fn a_lease_of_a_finished_step_blocks_the_next_until_that_step_is_restarted() {
    let server = Server::agreeable();
    let steps = [
        "id = 'lock', uses = 'probe.script', with.ops = [{ hold = ['lock', '${vars.ms}', true] }]"
            .to_owned(),
        format!("id = 'work', {}", posting(&["work"])),
    ];
    let site = Site::with_plan(&format!("vars.ms = 0\n{}", plan_with(&server, &steps)));
    let blocked = site.run(json!({})).exits(5);
    assert_eq!(advised(&blocked), "stepwell resume r --restart lock");
    site.follow(&format!("{} --amend plan.toml --var ms=3600000", advised(&blocked))).exits(0);
    assert_eq!(server.bodies(), ["work"]);
}

#[test]
fn a_restart_does_not_drop_a_lease_that_its_round_had_only_extended() {
    let site = Site::scripted(None, "");
    let (take, extend) = (hold(Duration::from_secs(3600), false), hold(Duration::ZERO, false));
    let ops =
        [in_round(0, take), in_round(1, extend), in_round(1, json!({ "append": ["f", "x"] }))];
    let blocked = site.run(json!({ "ops": ops, "rounds": 2 })).exits(5);
    assert_eq!(advised(&blocked), "stepwell resume r --force");
    let restarted = site.stepwell("resume r --restart main --json").exits(5).json();
    assert_eq!(restarted["steps"][0]["fuel"], blocked.json()["steps"][0]["fuel"]);
    assert!(!site.path("files/f").exists());
}
