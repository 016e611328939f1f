//! Servers that hang, go away and are replaced.

use serde_json::json;

use crate::machines::{machine, worker};
use crate::post;
use crate::postgres::{home, list};
use crate::support::postgres::{Cluster, host_of, sql};
use crate::support::{Job, Latch, Relay, Server, Site, eventually};

const IMPATIENT: &str = "connect_timeout=3";

/// The first URL, with the second's host after its own.
fn both(first: &str, second: &str) -> String {
    first.replace(host_of(first), &format!("{},{}", host_of(first), host_of(second)))
}

/// A run on a machine of its own, whose first write of two has not been answered yet.
struct Writing {
    server: Server,
    answer: Latch,
    run: Job,
    _site: Site,
}

impl Writing {
    fn start(url: &str) -> Self {
        let (server, answer) = Server::holding(0);
        let site = machine(Site::scripted(Some((&server, "")), ""), url);
        let run = site.start(json!({ "ops": [post("first"), post("second")] }));
        server.await_requests(1);
        Self { server, answer, run, _site: site }
    }

    #[track_caller]
    fn ends_with_each_write_made_and_recorded_once(self) {
        let run = self.run.finish().exits(0).json();
        assert_eq!(self.server.bodies(), ["first", "second"]);
        assert_eq!(run["totals"]["effects"], 2);
    }
}

fn await_missed_heartbeats(url: &str) {
    let beating = "SELECT id FROM workers WHERE seen_at + timeout > now()";
    eventually("no heartbeat is recent", || sql(url, beating).is_empty());
}

/// Orphans are claimed first, so a worker that has done a new run has had its chance at them.
fn await_a_claim(url: &str) {
    let site = home().on(url);
    site.stepwell("run plan.toml --name new --detach").exits(0);
    eventually("a worker has done a new run", || {
        site.stepwell("show new --json").exits(0).json()["status"] == "done"
    });
}

#[test]
fn a_host_that_accepts_and_hangs_is_passed_over() {
    let (site, url) = (home(), Cluster::shared().database());
    let hung = Relay::to(&url);
    hung.hang();
    let alone = site.spawn(&format!("list --store {}?{IMPATIENT}", hung.url));
    site.stepwell(&format!("run plan.toml --store {}?{IMPATIENT}", both(&hung.url, &url))).exits(0);
    alone.finish().exits(2).says("does not answer");
}

#[test]
fn a_host_that_goes_silent_is_left_for_the_next() {
    let url = Cluster::shared().database();
    let relay = Relay::to(&url);
    let writing = Writing::start(&both(&relay.url, &url));
    relay.hang();
    writing.answer.open();
    writing.ends_with_each_write_made_and_recorded_once();
}

#[test]
fn connections_that_go_silent_are_replaced() {
    let relay = Relay::to(&Cluster::shared().database());
    let writing = Writing::start(&format!("{}?{IMPATIENT}", relay.url));
    relay.forget_connections();
    writing.answer.open();
    writing.ends_with_each_write_made_and_recorded_once();
}

#[test]
fn a_statement_that_is_only_slow_is_waited_for() {
    let url = Cluster::shared().database();
    let site = home().on(&format!("{url}?{IMPATIENT}"));
    site.stepwell("worker --until-idle").exits(0);
    sql(
        &url,
        "CREATE SEQUENCE tries;
         CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql
         AS $$BEGIN PERFORM nextval('tries'), pg_sleep(5); RETURN NULL; END$$;
         CREATE TRIGGER dawdle AFTER INSERT ON runs EXECUTE FUNCTION dawdle()",
    );
    site.stepwell("run plan.toml --detach").exits(0);
    assert_eq!(sql(&url, "SELECT last_value FROM tries"), ["1"]);
}

#[test]
fn a_promotion_after_a_crash_costs_no_worker_its_runs() {
    let cluster = Cluster::start(&[]);
    let primary = cluster.database();
    let standby = primary.replace(&cluster.url, &cluster.order("standby"));
    let way_to_standby = Relay::to(&standby);
    let writing = Writing::start(&both(&way_to_standby.url, &primary));
    list(&home(), &standby).exits(0);

    way_to_standby.set_severed(true);
    cluster.order("crash");
    writing.answer.open();
    await_missed_heartbeats(&standby);
    list(&home(), &both(&primary, &standby)).exits(2).says("takes no writes");
    cluster.order("promote");
    // It is new, so it knows of no outage, and it is the first to reach the new primary.
    let _rival = worker(&both(&primary, &standby));
    await_a_claim(&standby);
    way_to_standby.set_severed(false);
    writing.ends_with_each_write_made_and_recorded_once();
}

#[test]
fn a_commit_that_waits_for_a_promoted_standby_is_made_there() {
    let cluster = Cluster::start(&[]);
    let primary = cluster.database();
    let standby = primary.replace(&cluster.url, &cluster.order("standby"));
    let writing = Writing::start(&format!("{}?{IMPATIENT}", both(&primary, &standby)));
    cluster.order("promote");
    writing.answer.open();
    writing.ends_with_each_write_made_and_recorded_once();
    assert_eq!(sql(&standby, "SELECT status FROM runs"), ["done"]);
}

#[test]
fn the_first_worker_back_from_an_outage_takes_no_runs_from_the_others() {
    let url = Cluster::shared().database();
    let (late, early) = (Relay::to(&url), Relay::to(&url));
    let writing = Writing::start(&late.url);
    let _rival = worker(&early.url);
    early.set_severed(true);
    late.set_severed(true);
    writing.answer.open();
    await_missed_heartbeats(&url);
    early.set_severed(false);
    await_a_claim(&url);
    late.set_severed(false);
    writing.ends_with_each_write_made_and_recorded_once();
}
