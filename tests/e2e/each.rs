//! `each`, `optional`, and `once` on a step.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::{Api, Reply, Server, Signal, Site, eventually};
use crate::{advised_with, assert_stopped, column, statuses};

/// A plan whose step `send` posts each item of its input, with these further keys.
pub fn sending(server: &Server, grant: &str, keys: &str) -> Site {
    Site::with_plan(&format!(
        "[grants.api]\nhttp = '{}'\nmethods = ['GET', 'POST']\n{grant}\n\
         [[steps]]\nid = 'send'\neach = '${{input}}'\nuses = 'std.http'\ngrants = ['api']\nbackoff = '1ms'\n\
         with = {{ url = 'http://api.grant/${{index}}', body = '#${{item}}' }}\noutput = '${{result.body}}'\n{keys}",
        server.url
    ))
}

fn echoing() -> Server {
    Server::start(|request| Reply::new(200, &request.body))
}

/// Refuses the items 1 and 3 until it is mended.
fn picky() -> (Server, Arc<AtomicBool>) {
    let is_mended = Arc::new(AtomicBool::new(false));
    let flag = is_mended.clone();
    let server = Server::start(move |request| {
        let is_refused = ["#1", "#3"].contains(&&*request.body) && !flag.load(Ordering::SeqCst);
        Reply::new(if is_refused { 422 } else { 200 }, &request.body)
    });
    (server, is_mended)
}

pub fn numbers(count: usize) -> Value {
    (0..count).collect()
}

pub fn sorted(mut texts: Vec<String>) -> Vec<String> {
    texts.sort();
    texts
}

#[test]
fn outputs_come_in_order_and_a_later_step_gets_them_all() {
    let server = echoing();
    let site = sending(
        &server,
        "",
        "[[steps]]\nid = 'all'\nuses = 'std.echo'\nwith = ['${steps.send.1}', '${steps.send}']",
    );
    let run =
        site.run(json!(["a,]", { "b": [1] }, 12_345_678_901_234_567_891_u64])).exits(0).json();
    let outputs = json!(["#a,]", r#"#{"b":[1]}"#, "#12345678901234567891"]);
    assert_eq!(run["output"], json!([outputs[1], outputs]));
    assert_eq!(sorted(server.paths()), ["/0", "/1", "/2"]);
    assert_eq!(statuses(&run), ["send:done", "all:done"]);
    assert_eq!(
        statuses(&site.show()),
        ["send:done", "send/0:done", "send/1:done", "send/2:done", "all:done"]
    );
    site.stepwell("show r").says("3 items: 3 done");
    site.stepwell("replay r").exits(0);
    site.stepwell("drill --from r --max-cases 40").exits(0);
}

#[test]
fn an_empty_array_gives_one_and_any_other_value_is_refused_by_its_kind() {
    let site = sending(&echoing(), "", "");
    assert_eq!(site.stepwell("run plan.toml --input []").exits(0).stdout, "[]\n");
    site.stepwell("run plan.toml --input {}")
        .exits(2)
        .says("`each` takes an array, but `${input}` is an object");

    let site = Site::with_plan(
        "steps = [{ id = 'a', uses = 'std.echo', with = 7 }, { id = 'b', each = '${steps.a}', uses = 'std.echo', optional = true }]",
    );
    let run = site.run(json!({})).exits(1).says("`${steps.a}` is a number").json();
    assert_stopped(&run, "failed", "bad-input");
    for (keys, why) in [
        ("with = '${item}'", "only a step with `each` can use ${item}"),
        ("parallel = 2", "`parallel` goes with `each`"),
        ("once-for = '1d'", "`once-for` goes with `once`"),
        ("each = 'text'", "but this is a string"),
        ("each = [1], parallel = 0", "from 1 to 10000"),
        ("each = [1], once = '${input.a}'", "the same for every item"),
        (
            "each = [1] }, { id = 'b', uses = 'std.echo', with = '${steps.a.x}'",
            "the array of its items' outputs",
        ),
    ] {
        site.write("plan.toml", format!("steps = [{{ id = 'a', uses = 'std.echo', {keys} }}]"));
        site.stepwell("check plan.toml").exits(2).says(why);
    }
}

#[test]
fn no_more_than_parallel_are_under_way_and_a_pause_goes_on_with_the_rest() {
    let (server, latch) = Server::holding(0);
    let site = sending(&server, "", "parallel = 3");
    let run = site.start(numbers(10));
    server.await_requests(3);
    let counts = site.show()["steps"][0]["items"].clone();
    assert_eq!((&counts["under_way"], &counts["pending"]), (&json!(3), &json!(7)));
    run.signal(Signal::INT);
    site.await_status("pausing");
    latch.open();
    run.finish().exits(3).says("10 items: 3 done, 7 pending");
    site.stepwell("resume r").exits(0);
    assert_eq!(sorted(server.bodies()), Vec::from_iter((0..10).map(|n| format!("#{n}"))));
}

#[test]
fn a_failed_item_stops_the_run_at_once_or_with_keep_going_at_the_end() {
    let (server, is_mended) = picky();
    let site = sending(&server, "", "parallel = 1");
    site.run(numbers(6)).exits(1).says("send/1");
    assert_eq!(server.bodies(), ["#0", "#1"]);

    site.edit_plan("parallel = 1", "parallel = 1\nkeep-going = true");
    let run =
        site.stepwell("resume r --amend plan.toml --json").exits(1).says("4 done, 2 failed").json();
    assert_eq!(statuses(&run), ["send:waiting", "send/1:failed", "send/3:failed"]);
    site.stepwell("resume r --restart send").exits(1).says("has items under way");
    site.stepwell("skip r send/3").exits(0);
    is_mended.store(true, Ordering::SeqCst);
    assert_eq!(
        site.stepwell("resume r").exits(0).json(),
        json!(["#0", "#1", "#2", null, "#4", "#5"])
    );
    assert_eq!(server.bodies(), ["#0", "#1", "#1", "#2", "#3", "#4", "#5", "#1"]);
}

#[test]
fn a_run_stops_for_a_blocked_item_whose_once_value_the_others_wait_for() {
    let server = Server::start(|sent| if sent.index == 0 { Reply::Drop } else { Reply::ok() });
    let site = sending(&server, "", "parallel = 1\nkeep-going = true\nonce = '${item}'");
    let blocked = site.run(json!([7, 7, 8])).exits(5);
    assert_stopped(&blocked.json(), "blocked", "in-doubt");
    site.follow(&advised_with(&blocked, "--done")).exits(0);
    site.stepwell("resume r").exits(0);
    assert_eq!(server.bodies(), ["#7", "#8"]);
}

#[test]
fn an_optional_failure_is_an_output_and_a_block_is_not() {
    let (server, _) = picky();
    let site = sending(&server, "", "optional = true\nwhen = '${item}'");
    let run = site.run(json!([1, false, 2])).exits(0).json();
    let error = &run["output"][0]["error"];
    assert!(error["reason"] == "error" && error["message"].to_string().contains("422"), "{error}");
    assert_eq!(run["output"].as_array().unwrap()[1..], [Value::Null, json!("#2")]);
    site.stepwell("show r").says("3 items: 1 done, 1 with an error, 1 skipped");
    site.stepwell("replay r").exits(0);
    site.stepwell("drill --from r --max-cases 10").exits(0);

    let server = Server::start(|_| Reply::Drop);
    let site = sending(&server, "", "optional = true");
    assert_stopped(&site.run(json!([1])).exits(5).json(), "blocked", "in-doubt");
    let site = Site::with_plan(
        "steps = [{ id = 'a', uses = 'probe.script', optional = true, with.ops = [{ fail = 'no' }] }, { id = 'b', uses = 'std.echo', with = '${steps.a.error.message}' }]",
    );
    assert_eq!(site.run(json!({})).exits(0).json()["output"], "no");
}

#[test]
fn each_item_is_approved_and_undone_by_itself() {
    let server = echoing();
    let undo = "undo = { uses = 'std.http', grants = ['api'], with = { url = 'http://api.grant/', body = '-${item} ${index} ${steps.send}' } }";
    let site = sending(&server, "", &format!("approve = true\nparallel = 1\n{undo}"));
    let run = site.start(json!(["a", "b", "c"]));
    for path in ["send/0", "send/1"] {
        run.await_note(&format!("approve r {path}"));
        site.stepwell(&format!("approve r {path}")).exits(0);
    }
    run.await_note("approve r send/2");
    site.stepwell("cancel r").exits(0);
    run.finish().exits(4);
    let preview = site.stepwell("undo r --dry-run").exits(0).says("one for each of 2 items");
    assert!(!preview.all().contains("have no undo"));
    site.stepwell("undo r").exits(0);
    assert_eq!(server.bodies(), ["#a", "#b", "-b 1 #b", "-a 0 #a"]);
    site.stepwell("replay r").exits(0);
    site.stepwell("drill --from r --max-cases 30").exits(0);
}

#[test]
fn once_reuses_results_until_they_expire_or_are_forgotten() {
    let server = echoing();
    let site = sending(&server, "", "once = '${item}'");
    site.stepwell("run plan.toml --name first --input [1,2,1]").exits(0);
    assert_eq!(site.run(json!([2, 3])).exits(0).json()["output"], json!(["#2", "#3"]));
    assert_eq!(column(&site.show()["steps"], "reused_from"), json!([null, "first", null]));
    site.stepwell("show r --full").says("1 done, 1 reused").says("reused from run first");
    site.stepwell("drill --from r --max-cases 10").exits(0);
    let listed = site.stepwell("once list --plan plan --name send --json").exits(0).json();
    assert_eq!((&listed[0]["value"], listed.as_array().unwrap().len()), (&json!("3"), 3));
    site.stepwell("once forget --plan plan --value 2").exits(0).says("freed 1 value");
    site.stepwell(&format!("once forget {}", &listed[0]["key"].as_str().unwrap()[..8]))
        .exits(0)
        .says("freed 1 value");
    site.stepwell("run plan.toml --input [null]").exits(1).says("`once` value is null");

    site.edit_plan("once =", "once-for = '1ms'\nonce =");
    for _ in 0..2 {
        site.stepwell("run plan.toml --input [1,2]").exits(0);
        eventually("the value has expired", || {
            site.stepwell("once list --plan plan --value 2").stdout == "none\n"
        });
    }
    assert_eq!(sorted(server.bodies()), ["#1", "#2", "#2", "#2", "#3"]);
}

#[test]
fn a_killed_run_asks_only_about_the_items_in_flight_and_repeats_none() {
    let (server, latch) = Server::holding(5);
    let site = sending(&server, "", "parallel = 2\nkeep-going = true");
    let run = site.start(numbers(12));
    server.await_requests(7);
    run.kill();
    latch.open();
    let mut stop = site.stepwell("resume r").exits(5).says("10 done, 2 blocked");
    for _ in 0..2 {
        stop = site.follow(&advised_with(&stop, "--done")).exits(0);
    }
    site.stepwell("resume r").exits(0);
    assert_eq!(sorted(server.bodies()), sorted((0..12).map(|n| format!("#{n}")).collect()));
}

#[test]
fn a_restart_gives_the_items_new_keys_and_the_step_their_outputs() {
    let server = Server::start(|request| Reply::new(200, request.index));
    let site = sending(
        &server,
        "",
        "parallel = 1\n[[steps]]\nid = 'last'\nuses = 'std.echo'\nwith = '${steps.send}'\napprove = true",
    );
    let run = site.start(numbers(2));
    run.await_note("approve r last");
    run.kill();
    let resumed = site.stepwell("resume r --restart send --dry-run --json").exits(0).json();
    assert_eq!(column(&resumed["may_repeat"], "step"), json!(["send/0", "send/1"]));
    site.stepwell("resume r --restart send --detach").exits(0);
    site.stepwell("worker --until-idle").exits(0);
    site.stepwell("approve r last").exits(0);
    assert_eq!(site.stepwell("resume r").exits(0).json(), json!(["2", "3"]));
    assert_ne!(server.keys()[0], server.keys()[2]);
    site.stepwell("drill --from r --max-cases 10").exits(0);
}

#[test]
fn the_cap_on_outputs_is_for_each_item_and_the_array_is_streamed() {
    let plan = "caps = { output = '20KiB', input = '100KiB' }
        [[steps]]\nid = 'a'\neach = '${input.items}'\nuses = 'std.echo'\nwith = '${index} ${input.text}'\n";
    let (site, text) = (Site::with_plan(plan), "x".repeat(10_000));
    let (input, wanted) = (
        json!({ "items": numbers(60), "text": text }),
        Value::from_iter((0..60).map(|n| format!("{n} {text}"))),
    );
    assert_eq!(site.run(input.clone()).exits(0).json()["output"], wanted);
    assert_eq!(site.stepwell("wait r").exits(0).json(), wanted);
    assert_eq!(site.show()["output_bytes"], wanted.to_string().len());
    assert_eq!(Api::serve(&site, "").get("/api/runs/r/output").is(200).json(), wanted);

    site.write(
        "plan.toml",
        format!("{plan}[[steps]]\nid = 'b'\nuses = 'std.echo'\nwith = '${{steps.a.59}}'"),
    );
    site.write("input", input.to_string());
    site.stepwell("run plan.toml --name s --input @input")
        .exits(5)
        .says("which the plan refers to");
    site.edit_plan("100KiB", "1MiB");
    assert_eq!(site.stepwell("resume s --amend plan.toml").exits(0).json(), wanted[59]);
}

#[test]
fn thousands_of_items_that_are_skipped_need_no_round() {
    let site = Site::with_plan(
        "steps = [{ id = 'a', each = '${input}', when = '${item}', uses = 'std.echo' }]",
    );
    site.write("input", json!(vec![false; 5000]).to_string());
    let run = site.stepwell("run plan.toml --input @input --json").exits(0).json();
    assert_eq!(
        (&run["steps"][0]["items"]["skipped"], &run["totals"]["rounds"]),
        (&json!(5000), &json!(0))
    );
}

#[test]
fn a_failure_that_may_have_written_keeps_its_value_until_that_is_forgotten() {
    let server =
        Server::start(|request| Reply::new(if request.index == 0 { 500 } else { 200 }, ""));
    let site = sending(&server, "", "once = '${item}'\nretries = 0");
    site.stepwell("run plan.toml --input [1]").exits(1);
    let stop = site.run(json!([1])).exits(1).says("may have written");
    site.follow(&advised_with(&stop, "once forget")).exits(0);
    site.stepwell("resume r").exits(0);
    assert_eq!(server.count(), 2);
}
