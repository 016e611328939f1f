//! Limits that the process is started with.

use crate::draining::two_writes;
use crate::support::{Server, Site};

#[test]
fn a_low_soft_limit_on_open_files_fails_no_run() {
    let (server, latch) = Server::holding(0);
    let site = two_writes(&server);
    site.write("inputs", "1\n".repeat(100));
    let batch =
        site.shell("ulimit -Sn 64; exec stepwell run plan.toml --inputs inputs --concurrency 100");
    server.await_requests(100);
    latch.open();
    batch.finish().exits(0);
    assert_eq!(server.count(), 200);
}

#[test]
fn a_command_gets_the_limit_that_the_worker_was_started_with() {
    let site = Site::with_plan(
        "grants.sh.command = ['/bin/sh', '-c', 'ulimit -Sn']
         steps = [{ id = 'a', uses = 'std.command', with.grant = 'sh', grants = ['sh'] }]",
    );
    assert_eq!(site.follow("ulimit -Sn 64; stepwell run plan.toml").exits(0).json()["json"], 64);
}

/// Root is exempt from `ulimit -u`, but nobody gets a stack of an exabyte.
#[test]
fn a_thread_that_is_refused_is_an_error_and_no_panic() {
    let site = Site::new();
    site.set_env("RUST_MIN_STACK", (1_u64 << 60).to_string());
    let listed = site.stepwell("list").exits(2).says("run out of threads").says("ulimit -u");
    assert!(!listed.all().contains("panicked"), "{}", listed.all());
}
