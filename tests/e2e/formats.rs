//! A store that an earlier binary wrote still opens, and a plugin of an earlier SDK still runs.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::release::{copy_files, releases, target_of, unzip};
use crate::support::postgres::{self, Cluster};
use crate::support::{Server, Site, repo};
use crate::{column, post, release_scripts, text};

/// The requests of a whole run of `tests/release/job.toml`, after the run's name.
const JOB: [&str; 7] = [
    "GET acme/shop/orders/7?for=NAME",
    "GET pages/2?after=a%2Fb",
    r#"POST charges/7 {"cents":250}"#,
    "POST remind 250 cents",
    "POST chat",
    "POST notes note 0",
    "POST chat",
];

#[test]
fn every_run_of_the_format_1_fixture_goes_on_and_sends_nothing_twice() {
    let site = Site::new().on_sqlite();
    site.write("store/stepwell.db", fs::read(repo("tests/fixtures/format1.db")).unwrap());
    let server = target_of(&site);
    assert_eq!(standings(&site, "plan"), SCRIPTS);
    site.stepwell("doctor").exits(0);
    finish_scripts(&site, &server);
}

#[test]
fn every_run_of_a_releases_folder_goes_on_and_replays() {
    for release in releases() {
        let site = Site::new().on_sqlite();
        site.write("store/stepwell.db", unzip(&release.join("sqlite.db.gz")));
        finish_all(&release, &site);
    }
}

#[test]
fn every_run_of_a_releases_database_goes_on_and_replays() {
    for release in releases() {
        let url = Cluster::shared().database();
        postgres::sql(&url, &String::from_utf8(unzip(&release.join("postgres.sql.gz"))).unwrap());
        finish_all(&release, &Site::new().on(&url));
    }
}

fn finish_all(release: &Path, site: &Site) {
    copy_files(&release.join("files"), site, "files");
    let server = target_of(site);
    assert_eq!(standings(site, "plan"), SCRIPTS);
    assert_eq!(standings(site, "job"), JOBS);
    site.stepwell("doctor").exits(0);
    replay_all(site);

    finish_scripts(site, &server);
    assert_eq!(site.read("files/orphan.txt"), "ab");
    finish_jobs(site, &server);
    if release.join("plans/later.toml").exists() {
        release_scripts::finish(site, &server);
        replay_all(site);
    }
    site.stepwell("doctor").exits(0);
    site.stepwell("drill --from done --max-cases 8").exits(0);
}

/// The runs of `tests/release/probe.toml`.
const SCRIPTS: [&str; 11] = [
    "paused paused -",
    "doubtful blocked in-doubt",
    "thirsty blocked out-of-fuel",
    "undone done paused",
    "listening waiting signal",
    "unapproved waiting approval",
    "held waiting lane",
    "asleep waiting timer",
    "calling waiting approval",
    "second waiting once",
    "orphan running -",
];

fn finish_scripts(site: &Site, server: &Server) {
    for command in [
        &format!("resolve doubtful {} --done", last_key(site, "doubtful")),
        "signal listening go 2",
        "signal undone go",
        "approve unapproved approved",
        "approve calling caller/0.1",
        "lane resume plan/held",
        "resume --plan plan --status paused,blocked --fuel 5_000_000_000 --detach",
        "worker --until-idle",
    ] {
        site.stepwell(command).exits(0);
    }
    let runs = standings(site, "plan");
    let is_done = |run: &String| run.ends_with(" done -") || run == "undone done done";
    assert!(runs.iter().all(is_done), "{runs:?}");
    let mut sent = server.requests();
    sent.retain(|request| request.path.matches('/').count() == 1);
    sent.sort_by_key(|request| request.body.clone());
    let bodies: Vec<_> =
        sent.iter().map(|request| request.body.split('|').next().unwrap()).collect();
    assert_eq!(bodies, ["asleep 1", "called", "listening 1 go=2", "orphan", "paused 1 go=1"]);
    assert_eq!(sent[3].key(), last_key(site, "orphan"));
    replay_all(site);
}

/// The runs of `tests/release/job.toml`. Each `at-STEP` was paused while that waited for its lane.
const JOBS: [&str; 12] = [
    "done done -",
    "lost blocked in-doubt",
    "missing failed error",
    "unbegun paused -",
    "at-charge paused -",
    "at-say paused -",
    "at-write paused -",
    "at-append paused -",
    "at-agent paused -",
    "at-note paused -",
    "charging running -",
    "queued queued -",
];

fn finish_jobs(site: &Site, server: &Server) {
    site.stepwell(&format!("resolve lost {} --resend", last_key(site, "lost"))).exits(0);
    site.stepwell("resume --plan job").exits(0);
    let requests_of = |name: &str| -> Vec<_> {
        let (requests, start) = (server.requests(), format!("/{name}/"));
        let brief = requests.iter().filter_map(|request| {
            let path = request.path.strip_prefix(&start)?.replace(name, "NAME");
            let body = if path == "chat" { "" } else { &request.body };
            Some(format!("{} {path} {body}", request.method).trim_end().to_owned())
        });
        brief.collect()
    };
    for (name, sent_by_the_release) in [
        ("done", 7),
        ("lost", 3),
        ("missing", 0),
        ("at-charge", 2),
        ("at-say", 4),
        ("at-write", 4),
        ("at-append", 4),
        ("at-agent", 4),
        ("at-note", 5),
        ("queued", 0),
    ] {
        assert_eq!(requests_of(name), JOB[sent_by_the_release..], "{name}");
    }

    // The orders of these two have a `/`. A write in flight goes again as it went, under its key.
    assert_eq!(requests_of("unbegun").len(), JOB.len());
    assert_eq!(requests_of("charging")[0], r#"POST charges/2026/7 {"cents":250}"#);
    assert_eq!(requests_of("charging")[1..], JOB[3..]);
    let charge = site.stepwell("show charging --json").json()["effects"][2].take();
    let resent = server.requests().into_iter().find(|sent| sent.path.starts_with("/charging/"));
    assert_eq!((text(&charge["key"]), &charge["sends"]), (resent.unwrap().key(), &json!(2)));

    for run in site.stepwell("list --plan job --json").json().as_array().unwrap() {
        let word = if run["name"] == "done" { "-n" } else { "a/b.c" };
        let file = format!("said {word}\nonce\n");
        assert_eq!(run["output"], json!({ "file": file, "answer": "All noted." }), "{run}");
        assert_eq!(site.read(&format!("files/{}.txt", text(&run["name"]))), file);
    }
    let steps = site.stepwell("show unbegun --json").json()["steps"].take();
    let skipped = steps.as_array().unwrap().iter().filter(|step| step["status"] == "skipped");
    assert_eq!(column(&skipped.cloned().collect(), "path"), json!(["thank", "hurry"]));
    replay_all(site);
}

/// The runs of a plan, oldest first, each with its status and what holds it.
fn standings(site: &Site, plan: &str) -> Vec<String> {
    let listed = site.stepwell(&format!("list --plan {plan} --json")).exits(0).json();
    let brief = |run: &Value| {
        let detail = ["reason", "waits_for", "undo"].iter().find_map(|field| run[field].as_str());
        format!("{} {} {}", text(&run["name"]), text(&run["status"]), detail.unwrap_or("-"))
    };
    listed.as_array().unwrap().iter().rev().map(brief).collect()
}

fn last_key(site: &Site, run: &str) -> String {
    text(&site.stepwell(&format!("effects --run {run} --json")).json()[0]["key"]).to_owned()
}

/// Every round that has ended comes out the same. Fuel is another engine's business.
fn replay_all(site: &Site) {
    let runs = site.stepwell("list --json").json();
    for run in runs.as_array().unwrap().iter().filter(|run| run["totals"]["rounds"] != 0) {
        let replay = site.stepwell(&format!("replay {} --json", text(&run["id"]))).json();
        let differences = replay["differences"].as_array().unwrap();
        assert!(differences.iter().all(|found| found["kind"] == "fuel"), "{run}: {replay}");
        let replayed = replay["rounds"].as_u64().unwrap() + differences.len() as u64;
        assert!(replayed > 0, "{run}: {replay}");
    }
}

#[test]
fn a_plugin_of_each_earlier_sdk_still_runs() {
    run_probe(&repo("tests/fixtures/probe-0.1.0.wasm"));
    releases().iter().for_each(|release| run_probe(&release.join("plans/probe.wasm")));
}

fn run_probe(component: &Path) {
    let server = Server::agreeable();
    let site = Site::scripted(
        Some((&server, "")),
        "[[steps]]\nid = 'caller'\nuses = 'probe.call'\n\
         with.rounds = [[['echo', { n = 1 }]]]\ntools = ['echo']\n[tools.echo]\nuses = 'std.echo'",
    );
    fs::copy(component, site.path("probe.wasm")).unwrap();
    let ops = json!([
        post("round {round} {wake}"),
        { "append": ["f", "{round}"] },
        { "hold": ["lock", 3_600_000, true] },
        { "log": "{now} {random}" },
        { "release": "lock" },
        { "read": "f" },
    ]);
    let run = site.start(json!({ "ops": ops, "rounds": 2, "signals": ["go"] }));
    site.await_status("waiting");
    site.stepwell("signal r go 7").exits(0);

    let run = run.finish().exits(0).json();
    assert_eq!(server.bodies()[1], "round 1 go=7");
    assert_eq!(run["steps"][0]["output"][5], "01");
    assert_eq!(run["output"], json!([{ "n": 1 }]));
    site.stepwell("replay r").exits(0);
}
