//! Workers on several machines. To each other, sites with caches of their own are just that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::support::postgres::Cluster;
use crate::support::{Job, Loss, Relay, Reply, Server, Signal, Site, eventually};
use crate::{assert_stopped, column, post, text};

pub fn machine(site: Site, url: &str) -> Site {
    site.set_env("STEPWELL_CACHE_DIR", site.path("cache"));
    site.set_env("STEPWELL_HEARTBEAT_TIMEOUT", "3s");
    site.on(url)
}

/// A machine that has nothing but the URL, and its worker.
pub fn worker(url: &str) -> (Job, Site) {
    let site = machine(Site::new(), url);
    let worker = site.spawn("worker --concurrency 6");
    worker.await_note("ready");
    (worker, site)
}

fn runs(site: &Site, statuses: &str) -> Vec<Value> {
    let listed = site.stepwell(&format!("list --json --limit 1000 --status {statuses}"));
    serde_json::from_value(listed.exits(0).json()).unwrap()
}

fn await_rest(site: &Site) {
    eventually("all runs have stopped", || runs(site, "queued,running,waiting").is_empty());
}

#[test]
fn two_hundred_runs_outlast_a_kill_a_freeze_a_crash_of_the_database_and_cut_commits() {
    // Requests past the mark wait, so that each fault finds work to disturb.
    let mark = Arc::new(AtomicUsize::new(100));
    let allowed = mark.clone();
    let server = Server::start(move |request| {
        eventually("the mark has moved", || request.index < allowed.load(SeqCst));
        Reply::ok()
    });
    let advance = || {
        server.await_requests(mark.load(SeqCst));
        mark.fetch_add(120, SeqCst);
    };
    let cluster = Cluster::start(&[]);
    let url = cluster.database();
    let (site, relay) = (Site::scripted(Some((&server, "")), "").on(&url), Relay::to(&url));
    let [(killed, _a), (frozen, _b), (cut, _c)] = [&url, &url, &relay.url].map(|url| worker(url));
    let input =
        |run| format!("{}\n", json!({ "rounds": 5, "ops": [post(&format!("{run}/{{round}}"))] }));
    site.write("inputs", (1..=200).map(input).collect::<String>());
    site.stepwell("run plan.toml --inputs inputs --detach --name n").exits(0);

    let holders = || {
        let workers = site.stepwell("workers --json").exits(0).json();
        column(&workers, "runs")
            .as_array()
            .unwrap()
            .iter()
            .filter(|runs| **runs != json!([]))
            .count()
    };
    eventually("each worker has runs", || holders() == 3);
    advance();
    killed.kill();
    advance();
    frozen.freeze();
    eventually("the last worker has taken over from both", || {
        let waiting = server.count() > mark.load(SeqCst);
        mark.fetch_add(usize::from(waiting) * 5, SeqCst);
        holders() == 1
    });
    frozen.signal(Signal::CONT);
    advance();
    cluster.order("crash");
    cluster.order("start");
    relay.cut_commits(&[Loss::Answer, Loss::Nothing, Loss::Commit, Loss::Answer]);
    mark.store(usize::MAX, SeqCst);
    await_rest(&site);
    assert_eq!(relay.cuts_left(), 0);
    for worker in [frozen, cut] {
        worker.signal(Signal::TERM);
        worker.finish().exits(0);
    }
    server.catch_up();

    let sent: BTreeMap<_, _> =
        server.requests().into_iter().map(|r| (r.key().to_owned(), r.body)).collect();
    assert_eq!(
        sent.values().collect::<BTreeSet<_>>().len(),
        server.count(),
        "a write was repeated"
    );
    let blocked = runs(&site, "blocked");
    assert_eq!(runs(&site, "done").len() + blocked.len(), 200);
    // An operator who looks at the target can finish the rest.
    for run in blocked {
        assert_stopped(&run, "blocked", "in-doubt");
        let name = text(&run["name"]);
        let shown = site.stepwell(&format!("show {name} --json")).json();
        let key = text(&shown["effects"].as_array().unwrap().last().unwrap()["key"]);
        let verdict = if sent.contains_key(key) { "--done" } else { "--resend" };
        site.stepwell(&format!("resolve {name} {key} {verdict}")).exits(0);
        site.stepwell(&format!("resume {name}")).exits(0);
    }
    assert_eq!(
        (server.bodies().into_iter().collect::<BTreeSet<_>>().len(), server.count()),
        (1000, 1000)
    );
}

#[test]
fn a_run_paused_on_one_machine_goes_on_with_any_bytes_after_that_machine_is_gone() {
    let odd = "\0 \u{1}0 \\x00 ' \u{10ffff} é";
    let server = Server::start(move |_| Reply::new(200, odd));
    let url = Cluster::shared().database();
    let first = machine(Site::scripted(Some((&server, "")), ""), &url);
    let ops = json!([post(odd), { "log": "{last}" }, { "say": odd }]);
    let run = first.start(json!({ "rounds": 2, "signals": ["go"], "ops": ops }));
    first.await_status("waiting");
    first.stepwell("pause r").exits(0);
    run.finish().exits(3);
    drop(first);

    let second = machine(Site::new(), &url);
    second.stepwell("signal r go").exits(0);
    let done = second.stepwell("resume r --json").exits(0).json();
    assert_eq!(done["output"], json!([format!("200 {odd}"), "", odd]));
    let logged = second.stepwell("logs r --json").json_lines();
    assert_eq!(column(&logged.into(), "message"), json!(vec![format!("200 {odd}"); 2]));
    assert_eq!(server.bodies(), [odd; 2]);
    second.stepwell("replay r").exits(0);
}

#[test]
fn workers_lists_who_is_alive_and_a_dead_machines_run_moves() {
    let server =
        Server::start(|request| if request.index == 0 { Reply::Hang } else { Reply::ok() });
    let url = Cluster::shared().database();
    let site = Site::scripted(Some((&server, "repeat = 'keyed'")), "").on(&url);
    site.stepwell("workers").exits(0).says("none");
    let (doomed, _machine) = worker(&url);
    site.write("input", json!({ "ops": [post("x")] }).to_string());
    site.stepwell("run plan.toml --input @input --name r --detach").exits(0);
    server.await_requests(1);
    let listed = site.stepwell("workers --json").exits(0).json();
    assert!(text(&listed[0]["id"]).contains(&format!("-{}-", doomed.pid())));
    assert_eq!(column(&listed[0]["runs"], "name"), json!(["r"]));

    doomed.kill();
    eventually("its heartbeat is missed", || site.stepwell("workers").stdout.contains("dead"));
    site.stepwell("worker --until-idle").exits(0);
    assert_eq!((&site.show()["status"], server.count()), (&json!("done"), 2));
    site.stepwell("workers").exits(0).says("none");
}

#[test]
fn a_lanes_limit_and_a_meter_hold_across_machines() {
    let (open, most) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let seen = most.clone();
    let server = Server::start(move |_| {
        seen.fetch_max(open.fetch_add(1, SeqCst) + 1, SeqCst);
        // The target is slow, so that requests would overlap if they could.
        std::thread::sleep(std::time::Duration::from_millis(20));
        open.fetch_sub(1, SeqCst);
        Reply::new(200, json!({ "cost": 1 }))
    });
    let url = Cluster::shared().database();
    let meter = "meter = { field = 'cost', per-day = 1000 }";
    let site = Site::scripted(Some((&server, meter)), "lane = 'narrow'").on(&url);
    let today = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() / 86_400;
    let began = today();
    site.write("inputs", format!("{}\n", json!({ "rounds": 2, "ops": [post("x")] })).repeat(30));
    site.stepwell("run plan.toml --inputs inputs --detach --name n").exits(0);
    site.stepwell("lane limit narrow 2").exits(0);
    let _workers = [(); 3].map(|()| site.spawn("worker --concurrency 4"));
    await_rest(&site);
    assert!(server.count() == 60 && most.load(SeqCst) <= 2, "{most:?} at once");
    let counted = site.stepwell("show n-1 --json").json()["meters"]["api"].clone();
    assert!(counted == json!({ "run": 2, "day": 60 }) || today() != began, "{counted}");
}

#[test]
fn a_file_effect_that_was_cut_off_on_another_machine_is_in_doubt() {
    for op in
        [json!({ "append": ["f", "x"] }), json!({ "write": ["f", "x"] }), json!({ "remove": "f" })]
    {
        let url = Cluster::shared().database();
        let (here, there) = (Site::scripted(None, "").on(&url), machine(Site::new(), &url));
        here.write("files/f", "");
        here.create_store();
        here.begin_outage("effects");
        here.run(json!({ "ops": [op] })).exits(2);
        here.end_outage();
        here.await_field("worker", Value::Null);
        let run = there.stepwell("resume r --json").exits(5).says("on another machine").json();
        assert_stopped(&run, "blocked", "in-doubt");
    }
}
