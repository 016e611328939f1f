//! Approval: the host holds a step until an operator has agreed to its input.

use serde_json::json;

use crate::support::{Server, Site};
use crate::{advised, advised_with, assert_stopped, plan_with, posting, statuses};

/// Two steps side by side, which each post their id once approved.
fn guarded(server: &Server) -> Site {
    let step = |id: &str| {
        format!("id = '{id}', needs = [], approve = true, {}", posting(&[&format!("{id}!")]))
    };
    let site = Site::with_plan(&plan_with(
        server,
        &[step("a"), step("b"), "id = 'c', uses = 'std.echo'".to_owned()],
    ));
    site.stepwell("run plan.toml --name r --detach").exits(0);
    site.stepwell("worker --until-idle").exits(0);
    site
}

#[test]
fn an_approval_covers_only_its_path() {
    let server = Server::agreeable();
    let site = guarded(&server);
    assert_eq!((server.count(), &site.show()["waits_for"]), (0, &json!("approval")));
    let run = site.spawn("resume r");
    run.await_note("stepwell approve r b");

    site.follow(&advised(&site.stepwell("show r").says("a!")))
        .exits(0)
        .says("approved a, with the input")
        .says("a!");
    run.await_note("a: done");
    assert_eq!(statuses(&site.show()), ["a:done", "b:waiting", "c:pending"]);
    site.stepwell("approve r a").exits(1).says("step a is done");
    site.stepwell("approve r c").exits(1).says("step c is pending");
    site.stepwell("approve r bb").exits(2).says("did you mean `b`?");

    site.stepwell("approve r b --reason fine").exits(0);
    run.finish().exits(0);
    assert_eq!(server.bodies(), ["a!", "b!"]);
    site.stepwell("approve r b --input-hash=").exits(2).says("8 or more hex digits");
    site.stepwell("history r").says("approve b --input-hash").says("fine");
}

#[test]
fn an_approval_covers_only_the_input_shown() {
    let server = Server::agreeable();
    let site = guarded(&server);
    let approve_as_shown = advised_with(&site.stepwell("pause r").exits(0), "approve r a");
    site.follow(&approve_as_shown).exits(0);
    site.stepwell("approve r b").exits(0);
    assert_eq!(site.show()["status"], "paused");

    site.edit_plan("a!", "changed");
    site.stepwell("resume r --amend plan.toml --detach").exits(0);
    site.stepwell("worker --until-idle").exits(0);
    assert_eq!(statuses(&site.show()), ["a:waiting", "b:done", "c:done"]);
    site.follow(&approve_as_shown).exits(1).says("look at it again");
    assert_eq!(server.bodies(), ["b!"]);
}

#[test]
fn a_denial_is_a_failure_and_resume_asks_again() {
    let server = Server::agreeable();
    let site = guarded(&server);
    let denied = site
        .stepwell("deny r a --reason risky --json")
        .exits(0)
        .says("denied by tester@")
        .says("risky");
    assert_stopped(&denied.json(), "failed", "denied");

    site.follow(&format!("{} --detach", advised(&denied))).exits(0);
    site.stepwell("worker --until-idle").exits(0);
    assert_eq!(
        (server.count(), statuses(&site.show())),
        (0, vec!["a:waiting".to_owned(), "b:waiting".into(), "c:pending".into()])
    );
}

#[test]
fn a_step_under_way_is_held_again_for_a_new_input() {
    let site = Site::with_plan(
        "steps = [{ id = 'a', uses = 'probe.script', approve = true, with = { rounds = 2, ops = [{ in-round = [1, { fail = 'no' }] }] } }]",
    );
    let run = site.start(json!({}));
    run.await_note("waiting for approval");
    site.stepwell("approve r a").exits(0);
    run.finish().exits(1);

    site.edit_plan("fail = 'no'", "say = 'round {round}'");
    let run = site.spawn("resume r --amend plan.toml --restart a");
    run.await_note("waiting for approval");
    site.stepwell("approve r a").exits(0).says("round {round}");
    assert_eq!(run.finish().exits(0).json(), json!(["round 1"]));
}
