//! Every way out that a process can see lets its writes in flight end first.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde_json::{Value, json};

use crate::column;
use crate::support::{Job, Latch, Reply, Server, Signal, Site};

/// A site whose runs post their input and then `second`, as does the undo of each step.
pub fn two_writes(server: &Server) -> Site {
    let post = "uses = 'std.http', grants = ['api'], with.url = 'http://api.grant/'";
    Site::with_plan(&format!(
        "grants.api = {{ http = '{}', methods = ['POST'] }}
         tools.post = {{ {post} }}
         steps = [
           {{ id = 'first', {post}, with.json = '${{input}}', undo = {{ {post}, with.body = 'undo' }} }},
           {{ id = 'second', {post}, with.body = 'second', undo = {{ {post}, with.body = 'undo' }} }},
         ]",
        server.url
    ))
}

/// `stepwell mcp`, whose client has called the tool `post` and stays.
pub fn calling_over_mcp(site: &Site, redirections: &str) -> Job {
    let call = json!({ "name": "post", "arguments": { "body": "x" } });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call });
    site.write("requests", format!("{}\n{call}\n", crate::support::mcp::INITIALIZE));
    site.shell(&format!(
        "mkfifo stdin; exec <>stdin; cat requests >stdin; exec stepwell mcp plan.toml {redirections}"
    ))
}

/// Whoever has started the tests may have had these ignored, which every child would inherit.
fn stop_ignoring_signals() {
    for signal in [libc::SIGHUP, libc::SIGQUIT] {
        signal_hook::flag::register(signal, Arc::new(AtomicBool::new(false))).unwrap();
    }
}

fn effects(site: &Site) -> Value {
    column(&site.stepwell("effects --json").exits(0).json(), "status")
}

fn statuses(site: &Site) -> Value {
    column(&site.stepwell("list --json").exits(0).json(), "status")
}

#[test]
fn a_hang_up_drains_every_command_that_executes_runs() {
    stop_ignoring_signals();
    let detach = "run plan.toml --name r --detach";
    for (before, command, note, code) in [
        (&[][..], "run plan.toml", "pausing", 3),
        (&[detach, "pause r"], "resume r", "pausing", 3),
        (&["run plan.toml --name r"], "undo r", "pausing", 3),
        (&[], "drill plan.toml --live", "pausing", 3),
        (&[detach], "worker", "draining", 0),
        (&[detach], "serve --listen 127.0.0.1:0", "draining", 0),
        (&[], "mcp", "draining", 0),
    ] {
        let earlier = if command == "undo r" { 2 } else { 0 };
        let (server, latch) = Server::holding(earlier);
        let site = two_writes(&server);
        before.iter().for_each(|command| drop(site.stepwell(command).exits(0)));
        let job = if command == "mcp" { calling_over_mcp(&site, "") } else { site.spawn(command) };
        server.await_requests(earlier + 1);
        job.signal(Signal::HUP);
        job.await_note(note);
        if code == 3 {
            crate::support::eventually("the pause is stored", || {
                site.stepwell("history").stdout.contains("pause (signal)")
            });
        }
        job.signal(Signal::HUP);
        latch.open();
        assert!(!job.finish().exits(code).all().contains("pausing now"));
        assert_eq!(effects(&site), json!(vec!["done"; earlier + 1]), "{command}");
    }
}

#[test]
fn any_signal_that_would_kill_pauses_and_two_at_once_are_one() {
    use Signal as S;
    stop_ignoring_signals();
    for signals in [&[S::QUIT][..], &[S::USR1], &[S::ALARM], &[S::XCPU], &[S::INT, S::TERM]] {
        let (server, latch) = Server::holding(0);
        let site = two_writes(&server);
        let run = site.start(json!(1));
        server.await_requests(1);
        run.freeze();
        signals.iter().chain([&S::CONT]).for_each(|signal| run.signal(*signal));
        site.await_status("pausing");
        latch.open();
        let paused = run.finish().exits(3).json();
        assert_eq!(column(&paused["history"], "action"), json!(["run", "pause (signal)"]));
        assert_eq!(effects(&site), json!(["done"]));
    }
}

#[test]
fn under_nohup_a_hang_up_changes_nothing() {
    let (server, latch) = Server::holding(0);
    let site = two_writes(&server);
    let run = site.shell("exec nohup stepwell run plan.toml");
    server.await_requests(1);
    run.signal(Signal::HUP);
    latch.open();
    assert!(!run.finish().exits(0).all().contains("pausing"));
}

const BATCH: usize = 5;

/// A batch whose first run gets its answers once the others have a write in flight. Theirs come when
/// the test opens the latch.
fn batch() -> (Site, Server, Latch) {
    let (all_sent, latch) = (Latch::default(), Latch::default());
    let held = latch.clone();
    let server = Server::start(move |request| {
        if request.index + 1 == BATCH {
            all_sent.open();
        }
        if ["0", "second"].contains(&request.body.as_str()) { &all_sent } else { &held }.pass();
        Reply::ok()
    });
    let site = two_writes(&server);
    site.write("inputs", (0..BATCH).map(|line| format!("{line}\n")).collect::<String>());
    (site, server, latch)
}

fn await_pausing(site: &Site) {
    crate::support::eventually("the other runs are pausing", || {
        let statuses = statuses(site);
        statuses.as_array().unwrap().iter().filter(|status| *status == "pausing").count()
            == BATCH - 1
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_batch_that_cannot_print_pauses() {
    let (site, _server, latch) = batch();
    let run = site.shell("exec stepwell run plan.toml --inputs inputs >/dev/full");
    await_pausing(&site);
    latch.open();
    run.finish().exits(2).says("cannot write to stdout").says("resume --plan plan --status paused");
    assert_eq!(statuses(&site), json!(["paused", "paused", "paused", "paused", "done"]));
    assert_eq!(effects(&site), json!(vec!["done"; BATCH + 1]));
}

/// Makes the store refuse the last commit of the run `b-1`.
fn spoil_first_run(site: &Site) {
    let trigger = "CREATE TRIGGER spoilt BEFORE UPDATE ON runs FOR EACH ROW
                   WHEN (NEW.name = 'b-1' AND NEW.status = 'done')";
    site.sql(&match site.url {
        Some(_) => format!(
            "CREATE FUNCTION spoilt() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'spoilt'; END$$;
             {trigger} EXECUTE FUNCTION spoilt()"
        ),
        None => format!("{trigger} BEGIN SELECT raise(ABORT, 'spoilt'); END"),
    });
}

#[test]
fn an_error_of_one_run_drains_the_others() {
    for command in ["run plan.toml --inputs inputs --name b", "worker --until-idle"] {
        let (site, _server, latch) = batch();
        site.stepwell("run plan.toml --inputs inputs --name b --detach").exits(0);
        spoil_first_run(&site);
        let job = site.spawn(command);
        job.await_note("after an error");
        if command.starts_with("run") {
            await_pausing(&site);
        }
        latch.open();
        job.finish().exits(2).says("spoilt");
        assert_eq!(effects(&site), json!(vec!["done"; BATCH + 1]), "{command}");
    }
}
