//! `kill -9` at random moments: nothing is lost, and nothing is done twice in silence.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Reply, Server, Site, eventually};
use crate::{assert_stopped, column, post, text};

const KILLS: u32 = 50;
const ROUNDS: u32 = 60;

/// Runs scripts of `ops` until their workers have been killed [`KILLS`] times, and gives the
/// finished runs. `progress` is any measure that grows with the work, and `landed` is the operator
/// who looks at the target.
fn storm(
    site: &Site,
    ops: &Value,
    progress: impl Fn() -> usize,
    landed: impl Fn(&str) -> bool,
) -> Vec<Value> {
    let mut rng = fastrand::Rng::with_seed(9);
    let (mut kills, mut runs) = (0, Vec::new());
    while kills < KILLS {
        let name = format!("run-{}", runs.len());
        let ops: Value = serde_json::from_str(&ops.to_string().replace("{run}", &name)).unwrap();
        let input = json!({ "rounds": ROUNDS, "ops": ops }).to_string();
        site.spawn_with(&["run", "plan.toml", "--detach", "--name", &name, "--input", &input])
            .finish()
            .exits(0);
        let mut reported_rounds = 0;
        let finished = loop {
            let (before, mut job) = (progress(), site.spawn(&format!("resume {name}")));
            // Mostly in the thick of the work, and now and then during start-up and recovery.
            if rng.u8(..5) > 0 {
                eventually("there is progress", || progress() > before || job.has_ended());
                std::thread::sleep(Duration::from_micros(rng.u64(..3000)));
            } else {
                std::thread::sleep(Duration::from_micros(rng.u64(..40_000)));
            }
            kills += u32::from(job.kill().code.is_none());

            let run = site.stepwell(&format!("show {name} --full --json")).exits(0).json();
            let rounds = run["totals"]["rounds"].as_u64().unwrap();
            assert!(rounds >= std::mem::replace(&mut reported_rounds, rounds), "a round was lost");
            match (text(&run["status"]), run["reason"].as_str()) {
                ("done", _) => break run,
                ("blocked", Some("in-doubt")) => {
                    let effects = run["effects"].as_array().unwrap();
                    if let Some(doubt) =
                        effects.iter().find(|effect| effect["status"] == "in-doubt")
                    {
                        let key = text(&doubt["key"]);
                        let fate = if landed(key) { "--done" } else { "--resend" };
                        site.stepwell(&format!("resolve {name} {key} {fate}")).exits(0);
                    }
                }
                ("queued" | "running", None) | ("blocked", Some("crashed" | "resolved")) => {}
                _ => panic!("{run:#}"),
            }
        };
        assert_eq!(finished["totals"]["rounds"], ROUNDS);
        runs.push(finished);
    }
    runs
}

/// A storm of POSTs. Checks what holds in every mode, and gives how often each key was seen.
fn http_storm(repeat: &str) -> Vec<usize> {
    let server = Server::agreeable();
    let site = Site::scripted(Some((&server, &format!("repeat = '{repeat}'"))), "");
    let ops =
        json!([post("{run} {round} a {now} {random}"), post("{run} {round} b {now} {random}")]);
    let runs = storm(
        &site,
        &ops,
        || server.count(),
        |key| {
            assert_eq!(repeat, "ask", "only `ask` needs an operator");
            server.catch_up();
            server.requests().iter().any(|request| request.key() == key)
        },
    );

    let mut seen = BTreeMap::<String, Vec<String>>::new();
    for request in server.requests() {
        seen.entry(request.key().to_owned()).or_default().push(request.body);
    }
    let effects: Vec<&Value> =
        runs.iter().flat_map(|run| run["effects"].as_array().unwrap()).collect();
    assert_eq!(effects.len(), runs.len() * ROUNDS as usize * 2);
    assert_eq!(seen.len(), effects.len(), "every request has a key from the ledger");
    for effect in effects {
        let bodies = &seen[text(&effect["key"])];
        assert!(bodies.iter().all(|body| *body == bodies[0]), "one key carried {bodies:?}");
        assert!(
            effect["sends"].as_u64().unwrap() >= bodies.len() as u64,
            "a send is not on record"
        );
        assert_eq!(effect["status"], "done");
    }
    let meanings: BTreeSet<Vec<&str>> =
        seen.values().map(|bodies| bodies[0].split(' ').take(3).collect()).collect();
    assert_eq!(meanings.len(), seen.len(), "one write went out under two keys");
    seen.values().map(Vec::len).collect()
}

#[test]
fn under_ask_no_write_arrives_twice() {
    assert!(http_storm("ask").iter().all(|&arrivals| arrivals == 1));
}

#[test]
fn under_keyed_a_write_is_repeated_only_with_its_key_and_bytes() {
    let repeats: usize = http_storm("keyed").iter().map(|arrivals| arrivals - 1).sum();
    assert!(repeats <= 2 * KILLS as usize, "more was repeated than can have been in flight");
}

#[test]
fn under_safe_only_the_call_in_flight_is_made_again() {
    let repeats: usize = http_storm("safe").iter().map(|arrivals| arrivals - 1).sum();
    assert!(repeats <= 2 * KILLS as usize, "more was repeated than can have been in flight");
}

#[test]
fn every_append_lands_once_with_no_operator() {
    let site = Site::scripted(None, "");
    // Half of the lines are identical, so only their offsets can tell them apart.
    let ops = json!([{ "append": ["log", "{run} {round}\n"] }, { "append": ["log", "same\n"] }]);
    let runs = storm(
        &site,
        &ops,
        || site.read("files/log").len(),
        |_| panic!("an append was left in doubt"),
    );
    let line = |run| (0..ROUNDS).map(move |round| format!("run-{run} {round}\nsame\n"));
    assert_eq!(site.read("files/log"), (0..runs.len()).flat_map(line).collect::<String>());
}

#[test]
fn replacing_and_removing_files_settle_themselves_and_leave_nothing_behind() {
    let site = Site::scripted(None, "");
    let ops = json!([
        { "write": ["scratch", "{round}"] },
        { "remove": "scratch" },
        { "write": ["kept/{run}-{round}", "{last}"] },
    ]);
    let kept = || std::fs::read_dir(site.path("files/kept")).into_iter().flatten().count();
    let runs = storm(&site, &ops, kept, |_| panic!("a file effect was left in doubt"));
    assert_eq!(kept(), runs.len() * ROUNDS as usize);
    assert_eq!(std::fs::read_dir(site.path("files")).unwrap().count(), 1);
    assert!((0..ROUNDS).all(|round| site.read(&format!("files/kept/run-0-{round}")) == "ok"));
}

#[test]
fn runs_that_append_the_same_line_to_one_file_lose_none_when_their_workers_die() {
    let site = Site::scripted(None, "");
    let input = json!({ "rounds": 100, "ops": [{ "append": ["log", "same\n"] }] });
    site.write("inputs.jsonl", format!("{input}\n").repeat(8));
    site.stepwell("run plan.toml --inputs inputs.jsonl --name b --detach").exits(0);
    let mut rng = fastrand::Rng::with_seed(10);
    // Fewer than ten deaths in all, so that no round can count as crashed.
    for _ in 0..4 {
        let before = site.read("files/log").len();
        let mut workers = [
            site.spawn("worker --concurrency 4 --until-idle"),
            site.spawn("worker --concurrency 4 --until-idle"),
        ];
        eventually("there is progress", || {
            site.read("files/log").len() > before + 50 || workers[0].has_ended()
        });
        std::thread::sleep(Duration::from_micros(rng.u64(..3000)));
    }
    site.stepwell("worker --until-idle").exits(0);
    assert_eq!(column(&site.stepwell("list --json").json(), "status"), json!(vec!["done"; 8]));
    assert_eq!(site.read("files/log"), "same\n".repeat(800));
}

#[test]
fn ten_crashes_in_one_round_block_it_until_it_is_resumed() {
    let server =
        Server::start(|request| if request.index < 10 { Reply::Hang } else { Reply::ok() });
    let site = Site::scripted(Some((&server, "repeat = 'keyed'")), "");
    let input = json!({ "ops": [post("x")] });
    for crash in 1..=10 {
        let run = site.start(input.clone());
        server.await_requests(crash);
        run.kill();
    }
    assert_stopped(&site.run(input).exits(5).json(), "blocked", "crashed");
    assert_eq!(site.stepwell("resume r --json").exits(0).json()["effects"][0]["sends"], 11);
}
