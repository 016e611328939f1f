//! A grant's `meter`.

use serde_json::{Value, json};

use crate::support::{Reply, Server, Site};
use crate::{advised, assert_stopped, post};

fn costing(amount: u32) -> Server {
    Server::start(move |_| Reply::new(200, json!({ "usage": { "total": amount } })))
}

fn posts(rounds: u32) -> Value {
    json!({ "ops": [post("{round}")], "rounds": rounds })
}

#[test]
fn a_run_is_blocked_at_its_cap_and_goes_on_once_that_is_raised() {
    for repeat in ["safe", "ask"] {
        let server = costing(40);
        let meter =
            format!("repeat = '{repeat}'\nmeter = {{ field = 'usage.total', per-run = 100 }}");
        let site = Site::scripted(Some((&server, &meter)), "");
        let run = site.run(posts(5)).exits(5).json();
        assert_stopped(&run, "blocked", "budget");
        assert_eq!(run["meters"]["api"]["run"].as_f64(), Some(120.0));
        let stopped = site.stepwell("resume r").exits(5).says("is at 120").says("per-run = 100");
        assert_eq!(server.count(), 3);

        site.edit_plan("per-run = 100", "per-run = 200");
        site.follow(&advised(&stopped)).exits(0);
        assert_eq!(server.bodies(), ["0", "1", "2", "3", "4"]);
        site.stepwell("replay r").exits(0);
        site.stepwell("drill --from r").exits(0);
    }
}

#[test]
fn a_days_cap_spans_the_runs_of_one_plan_and_outlives_them() {
    let server = costing(60);
    let site =
        Site::scripted(Some((&server, "meter = { field = 'usage.total', per-day = 100 }")), "");
    site.create_store();
    // Of three runs, one meets the cap even if midnight falls between them.
    let blocked = (0..3).find_map(|_| {
        site.stepwell("prune --older-than 0s").exits(0);
        Some(site.run(posts(2))).filter(|run| run.code == Some(5))
    });
    blocked.unwrap().says("per-day = 100");
    site.stepwell("show r").says("after midnight in UTC");

    site.write("other.toml", site.read("plan.toml"));
    site.write("input", posts(1).to_string());
    site.stepwell("run other.toml --input @input").exits(0);
}

#[test]
fn an_answer_counts_once_and_a_call_that_a_crash_has_lost_counts_as_the_dearest() {
    let server = Server::start(|request| match request.index {
        1 => Reply::Hang,
        _ => Reply::new(200, json!({ "cost": 0.25 })),
    });
    let site = Site::scripted(Some((&server, "repeat = 'safe'\nmeter.field = 'cost'")), "");
    let run = site.start(json!({ "ops": [post("a"), post("b")] }));
    server.await_requests(2);
    run.kill();
    assert_eq!(site.stepwell("resume r --json").exits(0).json()["meters"]["api"]["run"], 0.75);
}

#[test]
fn an_answer_without_the_field_counts_by_estimate_and_is_pointed_out() {
    for (keys, calls) in [("per-run = 100", 10), ("per-run = 100, estimate = 40", 3)] {
        let server = costing(1);
        let site = Site::scripted(
            Some((&server, &format!("meter = {{ field = 'usage.totl', {keys} }}"))),
            "",
        );
        assert_stopped(
            &site.run(posts(12)).exits(5).says("no number at `usage.totl`").json(),
            "blocked",
            "budget",
        );
        assert_eq!(server.count(), calls);
    }
}

#[test]
fn calls_in_flight_count_so_that_a_crowd_passes_the_cap_by_less_than_one() {
    for cap in ["per-run = 100", "per-day = 100"] {
        let server = costing(40);
        let site = Site::with_plan(&format!(
        "grants.api = {{ http = '{}', methods = ['POST'], meter = {{ field = 'usage.total', {cap} }} }}
         steps = [{{ id = 'a', each = '${{input}}', parallel = 50, uses = 'std.http', with = {{ url = 'http://api.grant/', body = 'a' }}, grants = ['api'] }}]", server.url));
        let run = site.run(json!(vec![0; 50])).exits(5).json();
        assert_eq!((server.count(), run["meters"]["api"]["run"].as_f64()), (3, Some(120.0)));
    }
}

#[test]
fn a_refusal_costs_nothing_and_a_proxys_timeout_costs_the_estimate() {
    let server = Server::start(|request| Reply::new([503, 504, 400][request.index], ""));
    let site = Site::scripted(
        Some((&server, "repeat = 'safe'\nmeter = { field = 'cost', estimate = 7 }")),
        "",
    );
    assert_eq!(site.run(posts(1)).exits(1).json()["meters"]["api"]["run"], 7.0);
}
