//! A grant's `rate`, `Retry-After`, and the rounds that are parked for them.

use std::time::Duration;

use serde_json::json;

use crate::each::{numbers, sending};
use crate::support::{Reply, Server, Site, eventually};
use crate::{column, post};

fn throttle(seconds: &str) -> Reply {
    Reply::new(429, "").header("retry-after", seconds)
}

/// A request is noted a moment after it has started, and under load that moment varies. So this
/// allows for half a window; the simulation has the exact rule.
#[track_caller]
fn assert_paced(server: &Server, sends: u32, window: Duration) {
    let times: Vec<_> = server.requests().iter().map(|request| request.at).collect();
    let took = *times.iter().max().unwrap() - *times.iter().min().unwrap();
    let windows = (times.len() as u32 - 1) / sends;
    assert!(took >= window * windows - window / 2, "{} sends took {took:?}", times.len());
}

#[test]
fn processes_and_plans_with_one_key_share_a_rate_and_retries_count() {
    let server =
        Server::start(|request| Reply::new(if request.index % 4 == 0 { 503 } else { 200 }, ""));
    let site =
        sending(&server, "rate = '3/300ms'\nrate-key = 'erp'\nno-effect = [503]", "retries = 9");
    site.write("other.toml", site.read("plan.toml"));
    site.create_store();
    let runs = ["plan", "plan", "other"]
        .map(|plan| site.spawn(&format!("run {plan}.toml --input {}", numbers(6))));
    runs.into_iter().for_each(|run| drop(run.finish().exits(0)));
    assert_eq!(server.count(), 24);
    assert_paced(&server, 3, Duration::from_millis(300));
}

#[test]
fn the_wait_is_no_part_of_the_timeout_and_a_long_round_goes_on_from_its_ledger() {
    let server = Server::agreeable();
    let site = Site::scripted(Some((&server, "rate = '1/s'")), "timeout = '2500ms'\nretries = 0");
    let ops = json!([post("a"), { "log": "between" }, post("b"), post("c"), post("d")]);
    let run = site.run(json!({ "ops": ops })).exits(0).says("for the rate of its grant").json();
    assert_eq!(
        (server.bodies().concat(), &run["steps"][0]["attempts"]),
        ("abcd".to_owned(), &json!(1))
    );
    assert_paced(&server, 1, Duration::from_secs(1));
    assert_eq!(site.stepwell("logs r").stdout.matches("between").count(), 1);
    site.stepwell("replay r").exits(0);
    site.stepwell("drill --from r --max-cases 20").exits(0);
}

#[test]
fn parked_rounds_hold_up_no_other_plan_and_no_pause() {
    let server = Server::agreeable();
    let site = sending(&server, "rate = '1/h'", "parallel = 200");
    site.write("inputs", format!("{}\n", numbers(200)).repeat(5));
    site.stepwell("run plan.toml --inputs inputs --name r --detach").exits(0);
    let worker = site.spawn("worker --concurrency 1");
    eventually("all are parked", || {
        column(&site.stepwell("list --json").json(), "waits_for") == json!(vec!["rate"; 5])
    });
    site.write("other.toml", "steps = [{ id = 'a', uses = 'std.echo' }]");
    site.stepwell("run other.toml --name other --detach").exits(0);
    site.stepwell("wait other").exits(0);
    let paused = site.stepwell("pause --plan plan --json").exits(0).json();
    assert_eq!((column(&paused, "status"), server.count()), (json!(vec!["paused"; 5]), 1));
    worker.kill();
}

#[test]
fn a_429_holds_the_whole_grant_and_uses_no_retry() {
    let server =
        Server::start(|request| if request.index < 5 { throttle("0") } else { Reply::ok() });
    let run = sending(&server, "", "retries = 0").run(numbers(1)).exits(0).json();
    assert_eq!((&run["effects"][0]["sends"], &run["totals"]["effects"]), (&json!(6), &json!(1)));
    assert!(server.keys().iter().all(|key| *key == server.keys()[0]));

    let server = Server::start(|_| throttle("600"));
    let site = sending(&server, "", "");
    for name in ["r", "s"] {
        site.stepwell(&format!("run plan.toml --input [1] --name {name} --detach")).exits(0);
        site.stepwell("worker --until-idle").exits(0);
    }
    assert_eq!(column(&site.stepwell("list --json").json(), "waits_for"), json!(["rate", "rate"]));
    assert_eq!(server.count(), 1);
}

#[test]
fn past_its_limit_the_step_gets_the_429() {
    let server = Server::start(|_| throttle("0.2"));
    sending(&server, "retry-after-limit = '500ms'", "retries = 0")
        .run(numbers(1))
        .exits(1)
        .says("429");
    assert!(server.count() <= 3);
}

#[test]
fn a_keyed_resend_waits_without_a_slot() {
    let server =
        Server::start(|request| if request.body == "#0" { Reply::Drop } else { Reply::ok() });
    let site = sending(&server, "repeat = 'keyed'", "");
    site.stepwell("run plan.toml --input [0] --name r --detach").exits(0);
    let worker = site.spawn("worker --concurrency 1");
    server.await_requests(3);
    site.stepwell("run plan.toml --input [1] --name s --detach").exits(0);
    site.stepwell("wait s").exits(0);
    site.await_field("waits_for", "timer");
    worker.kill();
}

#[test]
fn a_rate_that_is_miswritten_is_refused() {
    for rate in ["5", "'5'", "'0/s'", "'5 per second'"] {
        sending(&Server::agreeable(), &format!("rate = {rate}"), "")
            .stepwell("check plan.toml")
            .exits(2)
            .says("5/s");
    }
}
