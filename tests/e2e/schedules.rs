//! Schedules.

use serde_json::{Value, json};

use crate::support::postgres::Cluster;
use crate::support::{Api, Site, eventually};
use crate::{column, text};

const ECHO: &str = "vars.who = 'nobody'\nsteps = [{ id = 'a', uses = 'std.echo', with = ['${vars.who}', '${input}'] }]";
const LISTENER: &str = "steps = [{ id = 'a', uses = 'std.await-signal', with.name = 'go' }]";

fn runs(site: &Site) -> Vec<Value> {
    let listed = site.stepwell("list --label schedule=s --limit 1000 --json").exits(0).json();
    listed.as_array().unwrap().iter().rev().cloned().collect()
}

fn schedule(site: &Site) -> Value {
    site.stepwell("schedule list --json").exits(0).json()[0].clone()
}

fn next(cron: &str, zone: &str, from: &str) -> Value {
    let site = Site::with_plan(ECHO);
    site.spawn_with(&["schedule", "set", "s", "plan.toml", "--cron", cron, "--tz", zone])
        .finish()
        .exits(0);
    site.stepwell(&format!("schedule list --json --from {from}")).exits(0).json()[0]["next"].clone()
}

#[test]
fn a_local_time_that_is_skipped_fires_at_the_jump_and_one_that_is_repeated_fires_once() {
    let spring = next("30 2 * * *", "Europe/Berlin", "2027-03-26T12:00:00Z");
    assert_eq!(
        spring.as_array().unwrap()[..3],
        ["2027-03-27T01:30:00Z", "2027-03-28T01:00:00Z", "2027-03-29T00:30:00Z"]
    );
    let autumn = next("30 2 * * *", "Europe/Berlin", "2027-10-30T12:00:00+02:00");
    assert_eq!(autumn.as_array().unwrap()[..2], ["2027-10-31T00:30:00Z", "2027-11-01T01:30:00Z"]);
    let often = next("*/30 * * * *", "America/New_York", "2027-03-14T06:15:00Z");
    assert_eq!(
        often.as_array().unwrap()[..3],
        ["2027-03-14T06:30:00Z", "2027-03-14T07:00:00Z", "2027-03-14T07:30:00Z"]
    );
    let second_time_round = next("45 1 * * *", "America/New_York", "2027-11-07T06:10:00Z");
    assert_eq!(second_time_round[0], "2027-11-08T06:45:00Z");
}

#[test]
fn a_timing_that_is_wrong_or_never_fires_is_refused() {
    let site = Site::with_plan(ECHO);
    for (flags, why) in [
        (&["--cron", "0 0 30 2 *"][..], "never fires"),
        (&["--cron", "61 * * * *"], "not a cron expression"),
        (&["--cron", "@daily", "--tz", "Mars/Olympus"], "no time zone"),
        (&["--every", "0s"], "at most once a second"),
        (&["--every", "1h", "--overlap", "skp"], "did you mean `skip`"),
        (&[], "--cron"),
    ] {
        site.spawn_with(&[&["schedule", "set", "s", "plan.toml"], flags].concat())
            .finish()
            .exits(2)
            .says(why);
    }
    site.stepwell("schedule pause s").exits(2).says("no schedule `s`");
}

#[test]
fn the_store_keeps_the_plan_and_says_when_no_worker_would_fire_it() {
    let site = Site::with_plan(ECHO);
    site.stepwell("schedule set s plan.toml --every 1s --var who=me --input 7 --label team=ops")
        .exits(0)
        .says("no worker is alive");
    site.stepwell("doctor").says("no worker is alive to fire the schedule s");
    site.write("plan.toml", "gone");
    site.stepwell("prune --older-than 0s").exits(0);

    let worker = site.spawn("worker");
    eventually("a run is done", || runs(&site).first().is_some_and(|run| run["status"] == "done"));
    let run = &runs(&site)[0];
    assert_eq!(
        (&run["output"], &run["labels"]),
        (&json!(["me", 7]), &json!({ "schedule": "s", "team": "ops" }))
    );
    assert!(!site.stepwell("schedule list").exits(0).all().contains("no worker"));
    site.stepwell("schedule pause s").exits(0).says("paused");
    worker.kill();

    let before = runs(&site).len();
    let id = site.stepwell("schedule run s").exits(0).stdout;
    site.stepwell("worker --until-idle").exits(0);
    assert_eq!((runs(&site).len(), text(&schedule(&site)["last_run"])), (before + 1, id.trim()));
    assert_eq!(site.stepwell("schedule resume s --json").exits(0).json()["paused"], false);
    site.stepwell("schedule remove s").exits(0);
    site.stepwell("history").says("schedule remove s");
    assert_eq!(schedule(&site), Value::Null);
}

#[test]
fn a_tick_beside_a_run_under_way_is_skipped_or_queued() {
    let site = Site::with_plan(LISTENER);
    site.stepwell("schedule set s plan.toml --every 1s").exits(0);
    let worker = site.spawn("worker");
    eventually("a tick is skipped", || schedule(&site)["skipped"] != 0);
    site.stepwell("schedule set s plan.toml --every 1s --overlap queue").exits(0);
    eventually("a tick is queued", || schedule(&site)["queued"] != 0);
    site.stepwell("schedule set s plan.toml --every 100y --overlap queue").exits(0);
    let [first] = &runs(&site)[..] else { panic!("runs have overlapped") };
    site.stepwell(&format!("signal {} go", text(&first["id"]))).exits(0);
    eventually("the queued tick fires", || runs(&site).len() == 2);
    worker.kill();
}

#[test]
fn after_a_day_without_a_worker_only_a_tick_within_the_catch_up_fires() {
    let site = Site::with_plan(ECHO).on_sqlite();
    let at = |time: &str, command: &str| {
        site.shell(&format!("TZ=UTC faketime '2027-01-{time}' stepwell {command}"))
            .finish()
            .exits(0)
    };
    at("01 10:30:00", "schedule set s plan.toml --cron @hourly --catch-up 20m");
    at("02 10:30:00", "worker --until-idle");
    assert_eq!(runs(&site).len(), 0);
    at("03 10:10:00", "worker --until-idle");
    at("03 10:11:00", "worker --until-idle");
    assert_eq!(
        (runs(&site).len(), &schedule(&site)["last_tick"]),
        (1, &json!("2027-01-03T10:00:00Z"))
    );
}

#[test]
fn three_workers_that_are_killed_at_random_start_one_run_for_each_tick() {
    let site = Site::with_plan(ECHO).on(&Cluster::shared().database());
    site.stepwell("check plan.toml").exits(0);
    site.create_store();
    let (mut workers, mut dice) =
        (Vec::from([(); 3].map(|()| site.spawn("worker"))), fastrand::Rng::with_seed(1));
    site.stepwell("schedule set s plan.toml --every 2s --overlap allow").exits(0);
    eventually("five ticks have fired", || {
        workers.swap_remove(dice.usize(..2)).kill();
        workers.push(site.spawn("worker"));
        runs(&site).len() >= 5
    });
    site.stepwell("schedule pause s").exits(0);
    eventually("their runs are done", || runs(&site).iter().all(|run| run["status"] == "done"));

    let actions = column(&site.stepwell("history --json").json(), "action");
    let ticks = actions
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|action| text(action).strip_prefix("run (tick of "));
    let ticks: Vec<_> =
        ticks.map(|tick| humantime::parse_rfc3339(tick.trim_end_matches(')')).unwrap()).collect();
    assert_eq!(ticks.len(), runs(&site).len());
    assert!(ticks.is_sorted_by(|later, earlier| later > earlier), "{ticks:?}");
}

#[test]
fn the_api_refuses_a_schedule_with_two_timings() {
    let site = Site::with_plan(ECHO);
    let body = json!({ "name": "s", "plan": "plan", "every": "1h", "cron": "@daily" });
    Api::serve(&site, "").post("/api/schedules", body).is(400).says("or else `every`");
}
