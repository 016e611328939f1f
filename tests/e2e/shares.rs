//! No run takes so much of the sandbox that another must wait for it.

use crate::support::{Latch, Reply, Server, Site};

/// A plan with so many steps that all begin at once, each with these keys.
fn parallel(count: usize, keys: &str) -> String {
    let steps: String =
        (0..count).map(|index| format!("{{ id = 's{index}', needs = [], {keys} }},\n")).collect();
    format!("steps = [\n{steps}]")
}

#[test]
fn slow_requests_of_other_runs_do_not_keep_a_newcomer_from_its_instances() {
    let latch = Latch::default();
    let held = latch.clone();
    let server = Server::start(move |request| {
        if request.method == "GET" {
            held.pass();
        }
        Reply::ok()
    });
    let plan = |count, method| {
        let step = format!(
            "uses = 'std.http', grants = ['api'], with = {{ method = '{method}', url = 'http://api.grant/' }}"
        );
        let grant = format!("http = '{}', methods = ['GET', 'POST'], timeout = '1h'", server.url);
        format!("grants.api = {{ {grant} }}\n{}", parallel(count, &step))
    };
    let site = Site::with_plan(&plan(64, "GET"));
    site.write("late.toml", plan(1, "POST"));
    let _worker = site.spawn("worker");
    (0..5).for_each(|run| {
        drop(site.stepwell(&format!("run plan.toml --detach --name r{run}")).exits(0))
    });
    // All common instances, and each run's own.
    let room = 256 + 5 * 4;
    server.await_requests(room);

    site.stepwell("run late.toml --detach --name late").exits(0);
    site.stepwell("wait late").exits(0);
    assert_eq!(server.count(), room + 1);
    latch.open();
    (0..5).for_each(|run| drop(site.stepwell(&format!("wait r{run}")).exits(0)));
}

#[test]
fn slow_schema_checks_of_one_run_do_not_hold_up_those_of_another() {
    let step = "uses = 'greedy.slow-schema', with = '${input}', fuel = 10_000";
    let site = Site::with_plan(&parallel(8, step));
    site.set_env("STEPWELL_CAP_SCHEMA_TIME", "1h");
    let deep = format!("{}1{}", "[".repeat(100), "]".repeat(100));
    site.stepwell(&format!("run plan.toml --detach --name r --input {deep}")).exits(0);
    let _worker = site.spawn("worker");
    site.await_status("running");
    site.stepwell("run plan.toml --detach --name late --input [[1]]").exits(0);
    site.stepwell("wait late").exits(1).says("is not of type");
    assert_eq!(site.show()["status"], "running");
}
