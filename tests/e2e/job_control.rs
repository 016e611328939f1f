//! Ctrl-Z.

use std::os::unix::process::CommandExt;
use std::time::Duration;

use rustix::process::{Pid, WaitOptions, waitpid};
use serde_json::json;

use crate::draining::two_writes;
use crate::support::{Job, Server, Signal, Site, eventually, postgres};
use crate::{column, post};

/// In a process group of its own, as a shell starts a job.
fn start_job(site: &Site, arguments: &str) -> Job {
    let mut command = site.program(env!("CARGO_BIN_EXE_stepwell"));
    Job::spawn(command.args(arguments.split(' ')).process_group(0))
}

#[track_caller]
fn await_stop(job: &Job, signal: Signal) {
    let (pid, options) = (Pid::from_raw(job.pid() as i32), WaitOptions::UNTRACED);
    eventually("the process has stopped", || {
        let changed = waitpid(pid, options | WaitOptions::NOHANG).unwrap();
        changed
            .inspect(|(_, how)| assert_eq!(how.stopping_signal(), Some(signal.as_raw())))
            .is_some()
    });
}

#[track_caller]
fn assert_no_transaction_is_open(site: &Site) {
    if let Some(url) = &site.url {
        let open = "SELECT query FROM pg_stat_activity
                    WHERE datname = current_database() AND state LIKE 'idle in transaction%'";
        return assert_eq!(postgres::sql(url, open), [""; 0]);
    }
    // This takes the write lock, and every reader is in its way too.
    let database = site.database();
    database.busy_timeout(Duration::ZERO).unwrap();
    assert_eq!(database.query_row("PRAGMA wal_checkpoint(RESTART)", [], |row| row.get(0)), Ok(0));
    std::fs::File::open(site.path("store/turnstile")).unwrap().try_lock().unwrap();
}

#[test]
fn a_busy_batch_stops_with_no_lock_held_and_no_write_in_flight() {
    let server = Server::agreeable();
    let site = Site::scripted(Some((&server, "")), "");
    let writing = json!({ "rounds": 100_000, "ops": [post("x"), { "append": ["log", "x"] }] });
    let counting = json!({ "rounds": 900_000, "ops": [] });
    site.write("inputs", format!("{writing}\n{counting}\n").repeat(4));
    let batch = start_job(&site, "run plan.toml --inputs inputs");
    for signal in [Signal::TSTP, Signal::TTOU, Signal::TTIN].repeat(4) {
        server.await_requests(server.count() + 3);
        batch.signal(signal);
        await_stop(&batch, signal);
        assert_no_transaction_is_open(&site);
        let statuses = column(&site.stepwell("effects --json").json(), "status");
        assert!(statuses.as_array().unwrap().iter().all(|status| status == "done"), "{statuses}");
        batch.signal(Signal::CONT);
    }
    batch.signal(Signal::INT);
    batch.finish().exits(3);
}

#[test]
fn a_stop_waits_for_a_slow_write_and_lets_no_other_begin() {
    let (server, latch) = Server::holding(0);
    let site = two_writes(&server);
    let run = start_job(&site, "run plan.toml --name r");
    server.await_requests(1);
    run.signal(Signal::TSTP);
    run.await_note("suspending once the writes in flight have ended");
    latch.open();
    await_stop(&run, Signal::TSTP);
    assert_eq!(column(&site.show()["effects"], "status"), json!(["done"]));
    run.signal(Signal::CONT);
    run.finish().exits(0);
    assert_eq!(server.bodies(), ["{}", "second"]);
}

#[test]
fn sigcont_or_an_interrupt_calls_off_a_stop_that_is_still_waiting() {
    for (signal, code) in [(Signal::CONT, 0), (Signal::INT, 3)] {
        let (server, latch) = Server::holding(0);
        let site = two_writes(&server);
        let run = start_job(&site, "run plan.toml --name r");
        server.await_requests(1);
        run.signal(Signal::TSTP);
        run.await_note("suspending");
        run.signal(signal);
        site.await_status(if code == 0 { "running" } else { "pausing" });
        latch.open();
        run.finish().exits(code);
    }
}
