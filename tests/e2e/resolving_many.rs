//! `resolve` across runs, and verdicts that are corrected.

use serde_json::{Value, json};

use crate::support::{Api, Reply, Server, Site};
use crate::{column, post, text};

/// Runs `r0` and so on, each blocked on a write whose body is its number.
fn blocked(runs: usize) -> (Site, Server) {
    let server =
        Server::start(move |sent| if sent.index < runs { Reply::Drop } else { Reply::ok() });
    let site = Site::scripted(Some((&server, "")), "retries = 0");
    for number in 0..runs {
        let (input, half) = (json!({ "ops": [post(&number.to_string())] }), number % 2);
        site.stepwell(&format!(
            "run plan.toml --name r{number} --label half={half} --input {input}"
        ))
        .exits(5);
    }
    (site, server)
}

fn doubts(site: &Site) -> Value {
    site.stepwell("effects --status in-doubt --bodies --json").exits(0).json()
}

#[test]
fn a_selection_is_previewed_resolved_and_resumed() {
    let (site, server) = blocked(4);
    let preview = site
        .stepwell("resolve --label half=1 --resend --dry-run --resume --json")
        .exits(0)
        .says("Nothing was changed")
        .json();
    assert_eq!(column(&column(&preview, "run"), "name"), json!(["r1", "r3"]));
    assert_eq!(column(&column(&doubts(&site), "request"), "body"), json!(["3", "2", "1", "0"]));
    for (flags, why) in [
        ("--done", "required"),
        ("r0 --done", "KEY"),
        ("--status 201 --done", "select runs"),
        ("--all --done --status 7", "from 200 to 599"),
        ("--all --resend --status 201", "cannot be used with"),
    ] {
        site.stepwell(&format!("resolve {flags}")).exits(2).says(why);
    }

    site.stepwell("resolve --label half=1 --resend --resume").exits(0);
    let done = site
        .stepwell("resolve --status blocked --done --status 201 --body made --resume --json")
        .exits(0);
    assert_eq!(column(&done.json(), "output"), json!([["201 made"], ["201 made"]]));
    let mut again = server.bodies().split_off(4);
    again.sort();
    assert_eq!(again, ["1", "3"]);
    site.stepwell("resolve --all --done").exits(0).says("no write in doubt");
}

#[test]
fn a_file_gives_each_write_its_own_verdict_or_none_if_a_line_is_wrong() {
    let (site, server) = blocked(3);
    let keys = server.keys();
    let lines = [
        json!({ "key": keys[0], "as": "done", "status": 201, "body": { "id": 7 } }),
        json!({ "key": keys[1][..8].to_uppercase(), "as": "resend" }),
        json!({ "key": keys[2], "as": "fail" }),
    ];
    for (last, why) in [
        (json!({ "key": "ffffffffffff", "as": "done" }), "no write in doubt has the key"),
        (json!({ "key": "", "as": "done" }), "no write in doubt has the key"),
        (json!({ "key": keys[0], "as": "fail" }), "named twice"),
        (json!({ "key": keys[2], "as": "maybe" }), "line 2"),
        (json!({ "key": keys[2], "as": "fail", "body": "x" }), "only an effect that is `done`"),
        (json!({ "key": keys[2], "as": "done", "status": 7 }), "from 200 to 599"),
    ] {
        site.write("the verdicts", format!("{}\n{last}", lines[0]));
        site.spawn_with(&["resolve", "--from", "the verdicts"]).finish().exits(2).says(why);
    }
    assert_eq!(doubts(&site).as_array().unwrap().len(), 3);

    site.write(
        "verdicts",
        format!("\u{FEFF}{}\r\n\r\n", lines.map(|line| line.to_string()).join("\r\n\r\n")),
    );
    let runs = site.stepwell("resolve --from verdicts --resume --json").exits(1).json();
    assert_eq!(column(&runs, "output"), json!([null, ["200 ok"], [r#"201 {"id":7}"#]]));
    assert_eq!(server.bodies()[3..], ["1"]);
}

#[test]
fn a_verdict_can_be_corrected_until_a_step_has_gone_on_with_it() {
    let (site, server) = blocked(1);
    let key = server.keys().remove(0);
    let resolve = |flags: &str| site.stepwell(&format!("resolve r0 {key} {flags}"));
    resolve("--resend").exits(0);
    resolve("--resend").exits(1).says("has that verdict already");
    site.write("verdicts", json!({ "key": key, "as": "fail" }).to_string());
    site.stepwell("resolve --from verdicts").exits(0);
    site.stepwell("resume r0 --detach").exits(0);
    resolve("--done --body late").exits(0);

    assert_eq!(site.stepwell("resume r0").exits(0).json(), json!(["200 late"]));
    resolve("--resend").exits(1).says("not in doubt");
    assert_eq!(server.count(), 1);
}

#[test]
fn a_verdict_is_final_once_a_later_write_has_left_even_if_that_has_a_verdict_too() {
    let server = Server::start(|_| Reply::Drop);
    let site = Site::scripted(Some((&server, "")), "");
    site.run(json!({ "ops": [post("a"), post("b")] })).exits(5);
    let resolve = |nth: usize, flags: &str| {
        site.stepwell(&format!("resolve r {} {flags}", server.keys()[nth]))
    };
    resolve(0, "--done --resume").exits(5);
    resolve(0, "--resend").exits(1).says("not in doubt");
    resolve(1, "--done").exits(0);
    resolve(0, "--resend").exits(1).says("not in doubt");
    resolve(1, "--done --status 201 --resume").exits(0);
    assert_eq!(server.bodies(), ["a", "b"]);
}

#[test]
fn the_api_does_the_same_and_overrules_only_when_it_is_asked_to() {
    let (site, server) = blocked(3);
    let (api, keys) = (Api::serve(&site, ""), server.keys());
    let listed = api.get("/api/effects?status=in-doubt&bodies=true").is(200).json();
    assert_eq!(listed, doubts(&site));
    api.post("/api/resolve", json!({ "as": "done" })).is(400).says("select runs");
    api.post("/api/resolve?all=true", json!({ "findings": [] })).is(422);
    let preview =
        api.post("/api/resolve?all=true", json!({ "as": "fail", "dry_run": true })).is(200).json();
    assert_eq!(column(&preview, "key"), json!(keys));

    api.post("/api/resolve", json!({ "findings": [{ "key": keys[1], "as": "resend" }] })).is(200);
    api.post("/api/runs/r1/resolve", json!({ "key": keys[1], "as": "done" })).is(409);
    api.post("/api/runs/r1/resolve", json!({ "key": keys[1], "as": "done", "correct": true }))
        .is(200);
    api.post("/api/resolve?label=half=0", json!({ "as": "done", "resume": true })).is(200);
    ["r0", "r2"].iter().for_each(|run| drop(api.await_run(run, "status", "done")));
    assert_eq!((text(&api.get("/api/runs/r1").json()["reason"]), server.count()), ("resolved", 3));
}
