//! The store's folder, and what happens when it is full, locked, damaged or too new.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{Server, Site};
use crate::{assert_stopped, post};

const ECHO: &str = "steps = [{ id = 'echo', uses = 'std.echo' }]";

#[test]
fn the_default_store_is_private_and_in_the_users_data_folder() {
    let site = Site::with_plan(ECHO);
    site.set_env("STEPWELL_STORE", "");
    site.set_env("HOME", site.path("home"));
    site.stepwell("run plan.toml").exits(0);
    let listed = site.stepwell("list").exits(0).says("done").stdout;
    let folder = listed.lines().next().unwrap().strip_prefix("store: ").unwrap();
    assert!(folder.starts_with(site.path("home").to_str().unwrap()));
    assert_eq!(fs::metadata(folder).unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn a_newer_foreign_or_damaged_store_is_refused_and_left_as_it_is() {
    type Damage = fn(&Site);
    let damage: [(Damage, &str); 4] = [
        (
            |site| site.database().pragma_update(None, "user_version", 99).unwrap(),
            "format 99, from a newer stepwell",
        ),
        (
            |site| site.database().pragma_update(None, "application_id", 1).unwrap(),
            "another program",
        ),
        (|site| site.write("store/stepwell.db", "not a database at all".repeat(99)), "is damaged"),
        (
            |site| {
                fs::File::options()
                    .write(true)
                    .open(site.path("store/stepwell.db"))
                    .unwrap()
                    .set_len(9000)
                    .unwrap()
            },
            "is damaged",
        ),
    ];
    for (damage, explanation) in damage {
        let site = Site::with_plan(ECHO).on_sqlite();
        site.run(json!({})).exits(0);
        damage(&site);
        let before = fs::read(site.path("store/stepwell.db")).unwrap();
        for command in ["list", "run plan.toml", "worker"] {
            site.stepwell(command)
                .exits(2)
                .says(explanation)
                .says(site.path("store").to_str().unwrap());
        }
        assert!(fs::read(site.path("store/stepwell.db")).unwrap() == before);
    }
}

#[test]
fn a_damaged_record_is_an_error_and_no_panic() {
    for damage in [
        "UPDATE plans SET json = '{}'",
        "UPDATE run_data SET input = '{'",
        "UPDATE runs SET status = 'x'",
        "UPDATE plugins SET bytes = hash",
    ] {
        let site = Site::with_plan(ECHO);
        site.stepwell("run plan.toml --name r --detach").exits(0);
        site.sql(damage);
        site.set_env("STEPWELL_CACHE_DIR", site.path("cold"));
        site.stepwell("resume r").exits(2).says("damaged");
    }
}

#[test]
fn a_store_that_is_no_folder_is_refused_without_quoting_a_password() {
    let site = Site::with_plan(ECHO);
    site.stepwell("list --store plan.toml").exits(2).says("plan.toml");
    let refusal =
        site.stepwell("list --store postgres://me:made-up@db.test/x").exits(2).says("postgres://");
    assert!(!refusal.all().contains("made-up"));
}

#[test]
fn a_locked_store_can_be_looked_at_and_refuses_writes_clearly() {
    let site = Site::with_plan(ECHO).on_sqlite();
    site.stepwell("run plan.toml --name r --detach").exits(0);
    let holder = site.database();
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    site.stepwell("show r").exits(0);
    site.stepwell("resume r").exits(2).says("is locked by another process");
    drop(holder);
    site.stepwell("resume r").exits(0);
}

#[test]
fn a_full_disk_stops_a_run_clearly_and_loses_nothing() {
    let server = Server::agreeable();
    let site = Site::scripted(Some((&server, "repeat = 'keyed'")), "").on_sqlite();
    let input = json!({ "rounds": 200, "ops": [post("{round}")] }).to_string();
    site.spawn_with(&["run", "plan.toml", "--name", "r", "--detach", "--input", &input])
        .finish()
        .exits(0);

    // A cap on file size fails the WAL's writes as a full disk would, and takes no privilege.
    site.shell("trap '' XFSZ; ulimit -f 2000; stepwell resume r").finish().exits(2).says("full");
    assert!((1..200).contains(&server.count()));
    site.stepwell("resume r").exits(0);
    let mut seen: Vec<_> = server
        .requests()
        .iter()
        .map(|request| (request.body.clone(), request.key().to_owned()))
        .collect();
    seen.dedup();
    assert!(seen.into_iter().map(|(body, _)| body).eq((0..200).map(|round| round.to_string())));
}

#[test]
fn an_answer_outlives_a_store_that_fails_briefly() {
    let server = Server::agreeable();
    let site = Site::scripted(Some((&server, "")), "");
    site.create_store();
    site.begin_outage("effects");
    let run = site.start(json!({ "ops": [post("x")] }));
    run.await_note("holding on to an effect's answer");
    site.end_outage();
    run.finish().exits(0);
    assert_eq!(server.count(), 1);
}

#[test]
fn a_write_whose_intent_outlasts_the_timeout_is_not_sent_and_not_in_doubt() {
    let server = Server::agreeable();
    let site = Site::scripted(Some((&server, "")), "timeout = '300ms'\nretries = 0").on_sqlite();
    site.create_store();
    let slow = "CREATE TRIGGER slow BEFORE INSERT ON effects WHEN NEW.status = 'started' BEGIN
                  SELECT count(*) FROM (WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 2e7) SELECT * FROM n);
                END";
    site.sql(slow);
    assert_stopped(&site.run(json!({ "ops": [post("x")] })).exits(5).json(), "blocked", "timeout");
    assert_eq!(server.count(), 0);
}

#[test]
fn only_the_latest_state_is_kept_also_while_a_reader_follows() {
    let site = Site::scripted(None, "").on_sqlite();
    let input =
        json!({ "rounds": 300, "state_bytes": 1 << 20, "ops": [{ "log": "{round}" }] }).to_string();
    site.spawn_with(&["run", "plan.toml", "--name", "r", "--detach", "--input", &input])
        .finish()
        .exits(0);
    let follower = site.spawn("logs r --follow");
    let mut run = site.spawn("resume r");
    let mut largest = 0;
    crate::support::eventually("the run ends", || {
        let size = |file| fs::metadata(site.path(file)).map_or(0, |file| file.len());
        largest = largest.max(size("store/stepwell.db") + size("store/stepwell.db-wal"));
        run.has_ended()
    });
    run.finish().exits(0);
    follower.finish().exits(0);
    assert!(largest < 100 << 20, "300 MiB of states took {largest} bytes");
}

#[test]
fn looking_creates_nothing() {
    let site = Site::with_plan(ECHO);
    let store = site.url.as_deref().unwrap_or("typo/store");
    for command in [
        "list",
        "show r",
        "effects",
        "history",
        "workers",
        "lane list",
        "doctor",
        "pause --all",
        "prune --older-than 0s",
    ] {
        site.stepwell(&format!("{command} --store {store}")).exits(2).says("there is no store at");
    }
    assert_eq!(
        site.stepwell("list --json").exits(0).says("there is no store at").json(),
        json!([])
    );
    assert!(!site.path("typo").exists() && !site.path("store").exists());
    site.stepwell(&format!("list --store {store}")).exits(2);
}

#[test]
fn a_run_whose_commit_fails_is_not_kept_by_a_process_that_lives_on() {
    let server = Server::agreeable();
    let site = crate::draining::two_writes(&server);
    site.create_store();
    site.begin_outage("steps");
    let mcp = crate::draining::calling_over_mcp(&site, ">answers");
    mcp.await_note("outage");
    site.end_outage();
    let _worker = site.spawn("worker");
    crate::support::eventually("another has finished the run", || {
        site.stepwell("list").stdout.contains("done")
    });
    assert_eq!(server.count(), 1);
    drop(mcp);
}
