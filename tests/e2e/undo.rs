//! `undo`.

use serde_json::json;

use crate::support::{Reply, Server, Site};
use crate::{advised, advised_with, assert_stopped, column, plan_with, posting, statuses};

fn step(id: &str, undo: &[&str]) -> String {
    format!("id = '{id}', {}, undo = {{ {} }}", posting(&[id]), posting(undo))
}

#[test]
fn the_steps_that_started_are_undone_newest_first_and_other_writes_are_listed() {
    let server = Server::agreeable();
    let steps = [
        step("a", &["undo ${steps.a.0}"]),
        format!("id = 'plain', {}", posting(&["plain"])),
        step("skipped", &["never"]) + ", when = false",
        step("long", &["undo ${state} ${steps.long.0}"])
            + ", with.rounds = 2, with.signals = ['go'], with.state_bytes = 3",
        step("later", &["never"]),
    ];
    let site = Site::with_plan(&plan_with(&server, &steps));
    site.start(json!({})).await_note("waiting for the signal");
    site.stepwell("undo r").exits(1).says("cancel it first");
    let cancelled = site.stepwell("cancel r").exits(0);

    let preview =
        site.follow(&format!("{} --json", advised_with(&cancelled, "undo"))).exits(0).json();
    assert_eq!(column(&preview["undo_steps"], "path"), json!(["long/undo", "a/undo"]));
    assert_eq!(column(&preview["writes_without_undo"], "step"), json!(["plain"]));
    assert_eq!((server.count(), &site.show()["undo"]), (3, &json!(null)));

    for _ in 0..2 {
        let undone =
            site.stepwell("undo r --json").exits(0).says("These writes have no undo").json();
        assert_eq!((&undone["status"], &undone["undo"]), (&json!("cancelled"), &json!("done")));
        assert_eq!(server.bodies()[3..], ["undo 000 null", "undo 200 ok"]);
    }
    site.stepwell("wait r").exits(4);
    site.stepwell("resume r").exits(4);
}

#[test]
fn an_undo_that_is_killed_halfway_finishes_once_when_repeated() {
    let server =
        Server::start(|request| if request.index == 4 { Reply::Hang } else { Reply::ok() });
    let site = Site::with_plan(&plan_with(
        &server,
        &[step("a", &["a1"]), step("b", &["b1", "b2", "b3", "b4"])],
    ));
    let output = site.run(json!({})).exits(0).json()["output"].clone();
    let undo = site.spawn("undo r");
    server.await_requests(5);
    undo.kill();
    site.stepwell("prune --older-than 0s").exits(0).says("0 runs");
    assert_eq!(site.show()["status"], "done");

    let blocked = site.stepwell("undo r").exits(5).says("undo blocked");
    site.follow(&advised(&blocked)).exits(0);
    assert_eq!(site.stepwell("undo r --json").exits(0).json()["output"], output);
    assert_eq!(server.bodies()[2..], ["b1", "b2", "b3", "b4", "a1"]);
    site.stepwell("prune --older-than 0s").exits(0).says("1 run ");
}

#[test]
fn an_undo_can_be_paused_cancelled_and_taken_up_by_a_worker() {
    let server = Server::agreeable();
    let undo = format!("{}, with.rounds = 2, with.signals = ['go']", posting(&["undo {round}"]));
    let site = Site::with_plan(&plan_with(
        &server,
        &[format!("id = 'a', uses = 'std.echo', undo = {{ {undo} }}")],
    ));
    site.run(json!({})).exits(0);
    let undo = site.spawn("undo r");
    undo.await_note("a/undo: waiting for the signal");
    site.stepwell("pause r").exits(0).says("undo paused");
    undo.finish().exits(3);
    site.stepwell("cancel r").exits(0).says("undo cancelled").says("stepwell undo r");

    site.stepwell("undo r --detach").exits(0);
    site.stepwell("signal r go").exits(0);
    site.stepwell("worker --until-idle").exits(0);
    assert_eq!(
        (server.bodies(), &site.show()["undo"]),
        (vec!["undo 0".to_owned(), "undo 1".into()], &json!("done"))
    );
}

#[test]
fn an_undo_that_fails_can_be_mended_or_skipped() {
    let server = Server::start(|request| {
        Reply::new(if request.body.starts_with("wrong") { 400 } else { 200 }, "")
    });
    let site =
        Site::with_plan(&plan_with(&server, &[step("a", &["wrong a"]), step("b", &["wrong b"])]));
    site.run(json!({})).exits(0);
    let failed = site.stepwell("undo r --json").exits(1);
    assert_stopped(&failed.json(), "done", "error");
    site.edit_plan("wrong b", "right b");
    let failed = site.follow(&advised_with(&failed, "--amend")).exits(1);
    site.follow(&advised_with(&failed, "skip")).exits(0).says("undo done");
    assert_eq!(statuses(&site.show()), ["a:done", "b:done", "b/undo:done", "a/undo:skipped"]);
    assert_eq!(
        column(&site.stepwell("undo r --json").json()["writes_without_undo"], "step"),
        json!(["a"])
    );
}

#[test]
fn the_order_is_that_in_which_steps_really_started() {
    let server = Server::agreeable();
    let steps = [
        step("late", &["undo late"]) + ", approve = true",
        step("early", &["undo early"]) + ", needs = []",
    ];
    let site = Site::with_plan(&plan_with(&server, &steps));
    let run = site.start(json!({}));
    run.await_note("early: done");
    site.stepwell("undo r --dry-run").exits(0).says("early/undo").says("stepwell cancel r");
    site.stepwell("approve r late").exits(0);
    run.finish().exits(0);
    site.stepwell("undo r").exits(0);
    assert_eq!(server.bodies(), ["early", "late", "undo late", "undo early"]);
}

#[test]
fn a_dry_run_tells_of_writes_that_were_set_aside_or_are_in_doubt() {
    let server =
        Server::start(|request| if request.body == "b" { Reply::Hang } else { Reply::ok() });
    let site = Site::with_plan(&plan_with(&server, &[step("a", &["-"]), step("b", &["-"])]));
    let run = site.start(json!({}));
    server.await_requests(2);
    run.kill();
    site.stepwell("resume r --restart a").exits(5);
    site.stepwell("cancel r").exits(0);
    let preview = site
        .stepwell("undo r --dry-run --json")
        .says("b did not finish")
        .says("no undo can tell")
        .json();
    assert_eq!(column(&preview["writes_without_undo"], "key"), json!([server.requests()[0].key()]));
    site.stepwell("prune --older-than 0s")
        .exits(0)
        .says("still in doubt")
        .says(&server.requests()[1].key()[..8]);
}
