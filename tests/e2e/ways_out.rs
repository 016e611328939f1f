//! No state is a dead end: `skip`, and `resume` with `--plugin`, `--amend` or `--restart`.

use std::collections::HashSet;
use std::fs;

use serde_json::json;

use crate::support::{Reply, Server, Site, plugin};
use crate::{
    advised, advised_with, assert_stopped, column, plan_with, post, posting, statuses, text,
};

/// Refuses bodies that start with `bad`.
fn picky() -> Server {
    Server::start(|request| {
        Reply::new(if request.body.starts_with("bad") { 400 } else { 200 }, request.index)
    })
}

fn step(id: &str, bodies: &[&str]) -> String {
    format!("id = '{id}', {}", posting(bodies))
}

fn distinct_keys(server: &Server) -> usize {
    server.requests().iter().map(|request| request.key().to_owned()).collect::<HashSet<_>>().len()
}

/// A site whose run has made `a`, and has failed at `b`.
fn failed_at_b(server: &Server, b: &[&str]) -> Site {
    let site = Site::with_plan(&plan_with(
        server,
        &[step("a", &["A"]), step("b", b), step("c", &["C${steps.a.0}"])],
    ));
    site.run(json!({})).exits(1);
    site
}

#[test]
fn an_amendment_swaps_what_has_not_started() {
    let server = picky();
    let site = failed_at_b(&server, &["bad"]);
    site.edit_plan("'bad'", "'good'");
    site.edit_plan("id = 'c'", "id = 'new', uses = 'std.echo' },\n{ id = 'd'");
    fs::rename(site.path("plan.toml"), site.path("other.toml")).unwrap();
    let run = site.stepwell("resume r --amend other.toml --json").exits(0).json();
    assert_eq!(column(&run["steps"], "lane"), json!(["plan/a", "plan/b", "plan/new", "plan/d"]));
    assert_eq!((&run["totals"]["steps"], distinct_keys(&server)), (&json!(4), 4));
    assert_eq!(server.bodies(), ["A", "bad", "good", "C200 0"]);
}

#[test]
fn an_amendment_that_contradicts_what_has_happened_is_refused_and_changes_nothing() {
    let server = picky();
    let site = failed_at_b(&server, &["B", "bad"]);
    let (before, plan) = (site.show(), site.read("plan.toml"));
    for (old, new, objection) in [
        ("'A'", "'other'", "step a is done, and the amended plan gives it another `with`"),
        ("id = 'b'", "id = 'z'", "step b has written, and the amended plan does not have it"),
        ("'b', uses = 'probe.script'", "'b', uses = 'std.echo'", "another `uses`"),
        ("'C$", "'${input.missing}$", "`${input.missing}` is missing"),
        ("steps = ", "stpes = ", "did you mean `steps`?"),
    ] {
        site.edit_plan(old, new);
        site.stepwell("resume r --amend plan.toml --fuel 5").exits(2).says(objection);
        assert_eq!(site.show(), before);
        site.write("plan.toml", &plan);
    }
    site.edit_plan("'bad'", "'good'");
    site.stepwell("resume r --amend plan.toml").exits(2).says("add --restart b");
    site.stepwell("resume r --amend plan.toml --restart b")
        .exits(0)
        .says("may repeat under new keys");
    assert_eq!(
        (server.bodies().concat(), distinct_keys(&server)),
        ("ABbadBgoodC200 0".to_owned(), 6)
    );
}

#[test]
fn an_amendment_keeps_the_runs_vars_unless_told_otherwise() {
    let server = picky();
    let site = Site::with_plan(&format!(
        "vars.body = 'default'\n{}",
        plan_with(&server, &[step("a", &["${vars.body}"])])
    ));
    site.stepwell("run plan.toml --name r --var body=bad").exits(1);
    site.stepwell("resume r --amend plan.toml").exits(1).says("the var `body` keeps the value");
    site.stepwell("resume r --amend plan.toml --var body=good").exits(0);
    assert_eq!(server.bodies(), ["bad", "bad", "good"]);
}

#[test]
fn a_finished_step_runs_again_under_new_keys_and_later_steps_get_its_new_output() {
    let server = picky();
    let site = failed_at_b(&server, &["bad"]);
    site.stepwell("resume r --restart c").exits(1).says("step c has not started");
    site.stepwell("resume r --restart aa").exits(2).says("did you mean `a`?");
    site.stepwell("skip r b").exits(0).says("paused");
    let first = server.requests()[0].key()[..8].to_owned();
    let run = site.stepwell("resume r --restart a --json").exits(0).says(&first).json();
    assert_eq!(
        (server.bodies().join(" "), distinct_keys(&server)),
        ("A bad A C200 2".to_owned(), 4)
    );
    assert_eq!(column(&run["effects"], "set_aside"), json!([true, true, false, false]));
    site.stepwell("resume r --restart a").exits(1).says("which is final");
}

#[test]
fn a_restart_of_a_later_round_keeps_the_rounds_before_it() {
    let server =
        Server::start(|request| if request.index == 3 { Reply::Drop } else { Reply::ok() });
    let site = Site::scripted(Some((&server, "")), "");
    site.run(json!({ "ops": [post("x{round}"), post("y{round}")], "rounds": 2 })).exits(5);
    site.stepwell("resume r --restart main").exits(0).says("in-doubt");
    assert_eq!((server.bodies().concat(), distinct_keys(&server)), ("x0y0x1y1x1y1".to_owned(), 6));
    site.stepwell(&format!("resolve r {} --done", server.requests()[3].key())).exits(0);
}

/// Gives the site's probe other bytes, in which `{round}` is no longer filled in.
fn rebuild_probe(site: &Site) {
    let mut bytes = fs::read(plugin("tests/plugins/probe")).unwrap();
    while let Some(at) = bytes.windows(7).position(|window| window == b"{round}") {
        bytes[at + 1] = b'R';
    }
    site.write("probe.wasm", bytes);
}

#[test]
fn only_plugin_swaps_the_code_of_a_step_under_way_and_a_restart_gets_past_a_divergence() {
    let server = picky();
    let site = Site::scripted(Some((&server, "")), "");
    site.run(json!({ "ops": [post("{round}"), post("bad{round}")] })).exits(1);
    rebuild_probe(&site);
    site.stepwell("resume r --amend plan.toml").exits(1).says("keeps the code that it began with");
    site.stepwell("resume r --plugin prbe=probe.wasm").exits(2).says("did you mean `probe`?");
    site.stepwell("resume r --plugin probe=plan.toml").exits(2).says("plan.toml");
    fs::copy(plugin("tests/plugins/bare"), site.path("bare.wasm")).unwrap();
    site.stepwell("resume r --plugin probe=bare.wasm").exits(2).says("has no step `script`");

    let diverged = site.stepwell("resume r --plugin probe=probe.wasm --json").exits(5);
    assert_stopped(&diverged.json(), "blocked", "diverged");
    site.stepwell("prune --older-than 0s").exits(0).says("0 plugins");
    site.follow(&advised(&diverged)).exits(1);
    assert_eq!(server.bodies(), ["0", "bad0", "bad0", "{round}", "bad{round}"]);
}

#[test]
fn skip_drops_a_step_that_is_pending_or_waiting_in_a_live_run_but_not_one_that_is_running() {
    let (server, latch) = Server::holding(0);
    let nap = "id = 'nap', uses = 'std.sleep', with.ms = 3_600_000".to_owned();
    let site = Site::with_plan(&plan_with(
        &server,
        &[step("a", &["A"]), step("b", &["B"]), nap, step("c", &["C${steps.b}"])],
    ));
    let run = site.start(json!({}));
    server.await_requests(1);
    site.stepwell("skip r a").exits(1).says("step a is running; pause");
    site.stepwell("skip r b --reason not-today").exits(0);
    site.stepwell("skip r b").exits(1).says("skipped already");
    latch.open();
    run.await_note("nap: waiting");
    site.stepwell("skip r nap").exits(0);
    assert_eq!(
        statuses(&run.finish().exits(0).json()),
        ["a:done", "b:skipped", "nap:skipped", "c:done"]
    );
    assert_eq!(server.bodies(), ["A", "Cnull"]);
    site.stepwell("history r").says("skip b").says("not-today");
}

/// `denied`, `diverged`, `precondition` and `lease-expired` have tests of their own.
#[test]
fn from_each_stop_the_printed_commands_lead_on() {
    let script = |ops: &str| format!("uses = 'probe.script', with.ops = [{ops}]");
    let server =
        Server::start(|request| if request.body == "lost" { Reply::Drop } else { Reply::Hang });
    for (reason, keys, way) in [
        ("error", script("{ fail = 'no' }"), "skip"),
        ("trap", script("{ panic = 'no' }"), "skip"),
        ("bad-input", script("'${steps.a.missing}'"), "skip"),
        ("bad-output", "uses = 'bare.not-json'".to_owned(), "skip"),
        ("limit", "uses = 'greedy.take', with = 'leases'".to_owned(), "skip"),
        ("out-of-fuel", script("{ spin = 100_000 }") + ", fuel = 500_000", "--fuel"),
        ("memory", script("{ allocate-mib = 40 }") + ", memory = '2MiB'", "--memory"),
        (
            "timeout",
            script("{ http = ['GET', 'http://api.grant/', ''] }")
                + ", grants = ['api'], timeout = '50ms', retries = 0",
            "skip",
        ),
        ("in-doubt", posting(&["lost"]), "--done"),
    ] {
        let steps = [
            "id = 'a', uses = 'std.echo'".to_owned(),
            format!("id = 'b', {keys}"),
            "id = 'c', uses = 'std.echo'".to_owned(),
        ];
        let site = Site::with_plan(&plan_with(&server, &steps));
        let stopped = site.run(json!({}));
        assert_eq!(text(&stopped.json()["reason"]), reason);
        let next = site.follow(&advised_with(&stopped, way)).exits(0);
        if site.show()["status"] != "done" {
            site.follow(&advised(&next)).exits(0);
        }
        assert_eq!(site.show()["status"], "done", "{reason}");
    }
}

#[test]
fn a_selection_is_amended_run_by_run() {
    let server = picky();
    let site =
        Site::with_plan(&plan_with(&server, &[step("a", &["${input}"]), step("b", &["bad"])]));
    site.write("inputs.jsonl", "\"bad\"\n\"fine\"\n");
    site.stepwell("run plan.toml --inputs inputs.jsonl --name n").exits(1);
    site.edit_plan("'bad'", "'good'");
    site.edit_plan("'${input}'", "'mended'");
    site.stepwell("resume --all --amend plan.toml").exits(2).says("run n-2 is unchanged");
    assert_eq!(column(&site.stepwell("list --json").json(), "status"), json!(["failed", "done"]));
}
