//! A tool's `once`.

use serde_json::json;

use crate::support::{Reply, Server};
use crate::tools::{caller, one_round, post};
use crate::{column, text};

const ONCE: &str = "once = '${call.body}'";

fn counting() -> Server {
    Server::start(|request| Reply::new(200, request.index))
}

#[test]
fn later_calls_get_the_first_result_in_any_run_and_after_a_prune() {
    let server = counting();
    let site = caller(&server, ONCE);
    let input = json!({ "rounds": [[post("a"), post("a")], [post("b"), post("a")]] });
    let run = site.run(input.clone()).exits(0).json();
    assert_eq!(column(&run["output"], "json"), json!([0, 0, 1, 0]));
    site.stepwell("replay r").exits(0);
    site.stepwell("drill --from r").exits(0);

    site.stepwell("prune --older-than 0s").exits(0);
    assert_eq!(site.run(input).exits(0).json()["output"], run["output"]);
    site.stepwell("logs r").says("has made this call");
    site.stepwell("drill --from r").exits(0);
    assert_eq!(server.bodies(), ["a", "b"]);
}

#[test]
fn many_runs_in_two_processes_make_each_call_once() {
    let server = counting();
    let site = caller(&server, ONCE);
    let line =
        |run: usize| format!("{}\n", one_round([run % 5, run % 3].map(|n| post(&n.to_string()))));
    site.write("inputs", (0..30).map(line).collect::<String>());
    let batches = [(); 2].map(|()| site.spawn("run plan.toml --inputs inputs"));
    batches.into_iter().for_each(|batch| drop(batch.finish().exits(0)));
    let mut bodies = server.bodies();
    bodies.sort();
    assert_eq!(bodies, ["0", "1", "2", "3", "4"]);
}

#[test]
fn a_call_waits_for_one_in_doubt_and_names_its_run() {
    let server = Server::start(|_| Reply::Drop);
    let site = caller(&server, ONCE);
    site.write("input", one_round([post("a")]).to_string());
    let first = site.stepwell("run plan.toml --input @input --name first --json").exits(5).json();
    let second = site.start(one_round([post("a")]));
    second.await_note("for the same call in run first");

    let key = text(&first["effects"][0]["key"]);
    site.stepwell(&format!("resolve first {key} --done --body 7")).exits(0);
    site.stepwell("resume first").exits(0);
    assert_eq!(second.finish().exits(0).json()["output"][0]["json"], 7);
    assert_eq!(server.count(), 1);
}

#[test]
fn a_call_that_ends_without_a_write_leaves_its_value_to_the_next() {
    let server =
        Server::start(|request| Reply::new(if request.index == 0 { 403 } else { 200 }, ""));
    let site = caller(&server, &format!("{ONCE}\napprove = true"));
    site.write("input", one_round([post("a")]).to_string());
    let start = |name: &str| {
        let run = site.spawn(&format!("run plan.toml --input @input --name {name}"));
        run.await_note("waiting for");
        run
    };
    let (cancelled, denied) = (start("cancelled"), start("denied"));
    site.stepwell("cancel cancelled").exits(0);
    cancelled.finish().exits(4);
    denied.await_note("waiting for approval");
    site.stepwell("deny denied main/0.0").exits(0);
    denied.finish().exits(0);

    for (name, status) in [("refused", json!(null)), ("made", json!(200))] {
        let run = start(name);
        site.stepwell(&format!("approve {name} main/0.0")).exits(0);
        assert_eq!(run.finish().exits(0).json()[0]["status"], status);
    }
    assert_eq!(server.count(), 2);
}

#[test]
fn a_call_that_may_have_written_keeps_its_value_although_it_is_cancelled() {
    let server = Server::start(|_| Reply::Drop);
    let site = caller(&server, ONCE);
    let run = site.run(one_round([post("a")])).exits(5).json();
    site.stepwell("cancel r").exits(0);
    site.write("input", one_round([post("a")]).to_string());
    site.stepwell("run plan.toml --input @input").exits(0).says("run r has made this call and may");
    assert_eq!(server.count(), 1);

    site.stepwell(&format!("resolve r {} --fail", text(&run["effects"][0]["key"]))).exits(0);
    site.stepwell("run plan.toml --input @input --name again").exits(5);
    site.stepwell("cancel again").exits(0);
    site.stepwell("prune --older-than 0s").exits(0);
    site.stepwell("run plan.toml --input @input").exits(0).says("run again has made this call");
    assert_eq!(server.count(), 2);
}

#[test]
fn the_writes_of_a_calls_own_calls_count_and_it_never_waits_for_itself() {
    let server = Server::agreeable();
    let site = caller(&server, "approve = true");
    site.edit_plan("tools.nest = {", "tools.nest = { once = 'all',");
    let nest = |inner| one_round([json!(["nest", inner])]);
    site.write("input", nest(json!({ "rounds": [[post("a")], [post("b")]] })).to_string());
    for (name, writes) in [("idle", false), ("busy", true)] {
        let run = site.spawn(&format!("run plan.toml --input @input --name {name}"));
        run.await_note("waiting for approval");
        if writes {
            site.stepwell("approve busy main/0.0/0.0").exits(0);
            run.await_note("main/0.0/1.0 (post): waiting for approval");
        }
        site.stepwell(&format!("cancel {name}")).exits(0);
    }
    site.stepwell("run plan.toml --input @input").exits(0).says("run busy has made this call");

    site.edit_plan("'all'", "'other'");
    site.run(nest(nest(one_round([])))).exits(0).says("a call that is waiting for it");
}

#[test]
fn calls_that_wait_for_each_other_block_one_run_and_name_the_circle() {
    let (server, latch) = Server::holding(0);
    let site = caller(&server, "");
    site.edit_plan("tools.nest = {", "tools.nest = { once = '${call.rounds.0.0.1.body}',");
    let nest = |name: &str, inner: &[serde_json::Value]| json!(["nest", { "rounds": [[post(name)], inner] }]);
    let start = |name: &str, other: &str| {
        site.write(name, one_round([nest(name, &[nest(other, &[])])]).to_string());
        site.spawn(&format!("run plan.toml --input @{name} --name {name}"))
    };
    let mut runs = [start("a", "b"), start("b", "a")];
    server.await_requests(2);
    latch.open();
    crate::support::eventually("one of them stops", || runs.iter_mut().any(|run| run.has_ended()));
    let name = if runs[0].has_ended() {
        "a"
    } else {
        runs.swap(0, 1);
        "b"
    };
    let [blocked, waiting] = runs;
    let blocked = blocked
        .finish()
        .exits(5)
        .says("deadlock")
        .says("main/0.0 of run a")
        .says("main/0.0 of run b");
    site.follow(&crate::advised(&blocked)).exits(0);
    site.stepwell(&format!("resume {name}")).exits(0);
    waiting.finish().exits(0);
    assert_eq!(server.count(), 2);
}
