//! A store that an earlier binary wrote still opens, and a plugin of an earlier SDK still runs.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Job, Reply, Server, Site, repo};
use crate::{column, in_round, post, text};

const FIXTURE: &str = "tests/fixtures/format1.db";
const PLUGIN: &str = "tests/fixtures/probe-0.1.0.wasm";
/// A plan is stored with its path, which must say nothing of who made the fixture.
const FOLDER: &str = "/tmp/stepwell-fixture";

/// The server's URL is a secret, so that it is not stored.
const PLAN: &str = "
plugins.probe = 'probe.wasm'
grants.api = { http = '${secret.API}', methods = ['POST'] }
grants.keyed = { http = '${secret.API}', methods = ['POST'], repeat = 'keyed', key-lifetime = '100years' }
checks.ok.uses = 'std.echo'
tools.echo = { uses = 'std.echo', once = '${call}' }
tools.post = { uses = 'std.http', with.url = 'http://api.grant/', grants = ['api'], once = '${call.body}', approve = true }

[[steps]]
id = 'main'
uses = 'probe.script'
with = '${input.script}'
grants = ['api', 'keyed']
requires = ['ok']
fuel = 50_000_000
undo = { uses = 'std.await-signal', with.name = 'go' }

[[steps]]
id = 'approved'
uses = 'std.echo'
when = '${input.approve}'
approve = true

[[steps]]
id = 'held'
uses = 'std.echo'
when = '${input.hold}'

[[steps]]
id = 'caller'
uses = 'probe.call'
when = '${input.call}'
with.rounds = [[['echo', { n = 1 }], ['post', { body = 'called' }]]]
tools = ['echo', 'post']
";

#[test]
fn every_run_of_the_format_1_fixture_goes_on_and_sends_nothing_twice() {
    let (site, server) = (Site::new().on_sqlite(), Server::agreeable());
    site.write("store/stepwell.db", fs::read(repo(FIXTURE)).unwrap());
    site.set_env("STEPWELL_SECRET_API", &server.url);
    let runs = || {
        let listed = site.stepwell("list --json").exits(0).json();
        let brief = |run: &Value| {
            let detail =
                ["reason", "waits_for", "undo"].iter().find_map(|field| run[field].as_str());
            format!("{} {} {}", text(&run["name"]), text(&run["status"]), detail.unwrap_or("-"))
        };
        listed.as_array().unwrap().iter().rev().map(brief).collect::<Vec<_>>()
    };
    assert_eq!(
        runs(),
        [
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
        ]
    );
    site.stepwell("doctor").exits(0);
    let key_of = |run| {
        text(&site.stepwell(&format!("show {run} --json")).json()["effects"][0]["key"]).to_owned()
    };

    for command in [
        &format!("resolve doubtful {} --done", key_of("doubtful")),
        "signal listening go 2",
        "signal undone go",
        "approve unapproved approved",
        "approve calling caller/0.1",
        "lane resume plan/held",
        "resume --status paused,blocked --fuel 5_000_000_000 --detach",
        "worker --until-idle",
    ] {
        site.stepwell(command).exits(0);
    }
    assert!(
        runs().iter().all(|run| run.ends_with(" done -") || run == "undone done done"),
        "{:?}",
        runs()
    );
    let mut sent = server.requests();
    sent.sort_by_key(|request| request.body.clone());
    let bodies: Vec<_> =
        sent.iter().map(|request| request.body.split('|').next().unwrap()).collect();
    assert_eq!(bodies, ["asleep 1", "called", "listening 1 go=2", "orphan", "paused 1 go=1"]);
    assert_eq!(sent[3].key(), key_of("orphan"));

    // Fuel is another engine's business.
    for name in ["paused", "doubtful", "orphan"] {
        let kinds =
            column(&site.stepwell(&format!("replay {name} --json")).json()["differences"], "kind");
        assert!(kinds.as_array().unwrap().iter().all(|kind| kind == "fuel"), "{kinds}");
    }
}

#[test]
fn a_plugin_of_the_first_sdk_still_runs() {
    let server = Server::agreeable();
    let site = Site::scripted(
        Some((&server, "")),
        "[[steps]]\nid = 'caller'\nuses = 'probe.call'\n\
         with.rounds = [[['echo', { n = 1 }]]]\ntools = ['echo']\n[tools.echo]\nuses = 'std.echo'",
    );
    fs::copy(repo(PLUGIN), site.path("probe.wasm")).unwrap();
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

#[test]
#[ignore = "it makes the fixtures of a new release; first give them names of their own above"]
fn make_fixtures() {
    assert!(
        !repo(FIXTURE).exists() && !repo(PLUGIN).exists(),
        "a released fixture must not change"
    );
    let server =
        Server::start(|request| if request.body.contains('|') { Reply::Hang } else { Reply::ok() });
    let site = Site::new().on_sqlite();
    site.set_env("STEPWELL_SECRET_API", &server.url);
    fs::create_dir_all(FOLDER).unwrap();
    fs::write(Path::new(FOLDER).join("plan.toml"), PLAN).unwrap();
    build_anonymous_probe();
    fs::copy(Path::new(FOLDER).join("probe.wasm"), repo(PLUGIN)).unwrap();
    let start = |name: &str, input: Value, flags: &[&str]| -> Job {
        let (plan, input) = (format!("{FOLDER}/plan.toml"), input.to_string());
        site.spawn_with(&[&["run", &plan, "--name", name, "--input", &input], flags].concat())
    };
    let kill_at_send = |name: &str, input: Value| {
        let (sent, run) = (server.count(), start(name, input, &[]));
        server.await_requests(sent + 1);
        run.kill();
    };
    let act = |command: &str| drop(site.stepwell(command).exits(0));
    let lease = in_round(0, json!({ "hold": ["lock", 1, true] }));
    let listener = |name| json!({ "script": { "ops": [post(&format!("{name} {{round}} {{wake}}")), lease], "rounds": 2, "signals": ["go"] } });

    let paused = start("paused", listener("paused"), &[]);
    paused.await_note("waiting for the signal");
    act("pause paused");
    act("signal paused go 1 --id first");
    kill_at_send("doubtful", json!({ "script": { "ops": [post("doubtful|{now} {random}")] } }));
    site.stepwell("resume doubtful").exits(5);
    start(
        "thirsty",
        json!({ "script": { "ops": [post("thirsty"), { "spin": 20_000_000 }] } }),
        &[],
    )
    .finish()
    .exits(5);
    start("undone", json!({ "script": { "ops": [] } }), &[]).finish().exits(0);
    let undo = site.spawn("undo undone");
    undo.await_note("waiting for the signal");
    act("pause undone");

    act("lane pause plan/held");
    for (name, input) in [
        ("listening", listener("listening")),
        ("unapproved", json!({ "script": { "ops": [] }, "approve": true })),
        ("held", json!({ "script": { "ops": [] }, "hold": true })),
        (
            "asleep",
            json!({ "script": { "ops": [post("asleep {round}")], "rounds": 2, "sleep_ms": 61_000 } }),
        ),
    ] {
        start(name, input, &["--detach"]).finish().exits(0);
    }
    for name in ["calling", "second"] {
        start(name, json!({ "script": { "ops": [] }, "call": true }), &["--detach"])
            .finish()
            .exits(0);
        act("worker --until-idle");
    }
    kill_at_send(
        "orphan",
        json!({ "script": { "ops": [{ "http-ok": ["POST", "http://keyed.grant/", "orphan|{now} {random}"] }] } }),
    );

    let database = site.database();
    database
        .execute_batch(
            "UPDATE acts SET actor = 'ops@host'; UPDATE lane_rules SET actor = 'ops@host'",
        )
        .unwrap();
    database.execute("VACUUM INTO ?", [repo(FIXTURE).to_str()]).unwrap();
    rusqlite::Connection::open(repo(FIXTURE))
        .unwrap()
        .pragma_update(None, "journal_mode", "WAL")
        .unwrap();
    fs::remove_dir_all(FOLDER).unwrap();
}

fn build_anonymous_probe() {
    let built = Command::new(repo("plugins/std/build-anonymous"))
        .args([
            env!("CARGO_BIN_EXE_stepwell"),
            "tests/plugins/probe",
            &format!("{FOLDER}/probe.wasm"),
        ])
        .status();
    assert!(built.unwrap().success());
}
