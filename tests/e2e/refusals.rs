//! Answers that refuse a write, or only seem to, and the key that it has afterwards.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;

use crate::ledger::answering;
use crate::support::{Reply, Server, Site, eventually};
use crate::tools::{self, caller};
use crate::{advised_with, assert_stopped, call, column, post};

#[test]
fn a_write_answered_408_may_have_happened() {
    let input = json!({ "ops": [post("x")] });
    let server = answering(&[408]);
    let blocked = Site::scripted(Some((&server, "")), "").run(input.clone()).exits(5).says("408");
    assert_stopped(&blocked.json(), "blocked", "in-doubt");
    assert_eq!(server.count(), 1);

    for grant in ["repeat = 'keyed'", "no-effect = [408]"] {
        let server = answering(&[408, 408]);
        Site::scripted(Some((&server, grant)), "").run(input.clone()).exits(0);
        assert_eq!(server.keys(), vec![server.keys()[0].clone(); 3]);
    }
}

/// A target that saves each answer under its key. It refuses with `status` until it is mended.
fn saving(status: u16, says_so: bool) -> (Server, Arc<AtomicBool>) {
    let (saved, is_mended) = (Mutex::new(HashMap::new()), Arc::<AtomicBool>::default());
    let mended = is_mended.clone();
    let server = Server::start(move |request| {
        let mut saved = saved.lock().unwrap();
        let is_known = saved.contains_key(request.key());
        let fresh = if mended.load(SeqCst) { 200 } else { status };
        let reply = Reply::new(*saved.entry(request.key().to_owned()).or_insert(fresh), "");
        if is_known && says_so { reply.header("Idempotent-Replayed", "true") } else { reply }
    });
    (server, is_mended)
}

#[test]
fn a_refusal_that_the_target_has_saved_is_left_behind_under_a_new_key() {
    for says_so in [true, false] {
        let (server, is_mended) = saving(402, says_so);
        let site = Site::scripted(Some((&server, "repeat = 'keyed'")), "");
        site.run(json!({ "ops": [post("x")] })).exits(1).says("402");
        is_mended.store(true, SeqCst);
        if !says_so {
            site.stepwell("resume r").exits(1).says("402");
        }
        site.stepwell("resume r").exits(0);
        let keys = server.keys();
        assert!(keys.len() == 3 && keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");
        site.stepwell("replay r").exits(0);
    }
}

#[test]
fn a_saved_5xx_keeps_its_key_and_the_advice_names_the_way_out() {
    let (server, is_mended) = saving(500, true);
    let site = Site::scripted(Some((&server, "repeat = 'keyed'")), "");
    site.run(json!({ "ops": [post("x")] })).exits(1);
    is_mended.store(true, SeqCst);
    let failed = site.stepwell("resume r").exits(1);
    assert_eq!(server.keys(), vec![server.keys()[0].clone(); 8]);
    site.follow(&advised_with(&failed, "--restart")).exits(0).says("may repeat");
}

#[test]
fn retry_after_ms_outranks_retry_after() {
    let server = Server::start(|request| match request.index {
        0 => Reply::new(429, "").header("retry-after-ms", "700").header("Retry-After", "3600"),
        _ => Reply::ok(),
    });
    Site::scripted(Some((&server, "")), "").run(json!({ "ops": [post("x")] })).exits(0);
    let requests = server.requests();
    assert!(requests[1].at - requests[0].at >= Duration::from_millis(700));
}

#[test]
fn a_keyed_resend_keeps_its_retry_after_across_a_pause() {
    let server = Server::start(|request| match request.index {
        0 => Reply::Drop,
        1 => Reply::new(429, "").header("Retry-After", "4"),
        _ => Reply::ok(),
    });
    let site = Site::scripted(Some((&server, "repeat = 'keyed'")), "");
    let run = site.start(json!({ "ops": [post("x")] }));
    server.await_requests(2);
    site.stepwell("pause r").exits(0);
    run.finish().exits(3);
    site.stepwell("resume r").exits(0);
    let requests = server.requests();
    assert!(requests[2].at - requests[1].at >= Duration::from_secs(4));
}

#[test]
fn a_call_that_fails_with_an_open_write_blocks_and_keeps_its_key() {
    for way_on in ["", "--done", "--fail"] {
        let server = answering(&[503, 503]);
        let site = caller(&server, "retries = 1");
        site.edit_plan("'POST'] }", "'POST'], repeat = 'keyed' }");
        let blocked = site.run(json!({ "rounds": [[tools::post("x")], []] })).exits(5).json();
        assert_stopped(&blocked, "blocked", "in-doubt");
        assert_eq!(column(&blocked["effects"], "status"), json!(["in-doubt"]));

        let key = server.keys().remove(0);
        if !way_on.is_empty() {
            site.stepwell(&format!("resolve r {key} {way_on}")).exits(0);
        }
        let done = site.stepwell("resume r --json").exits(0).json();
        assert_eq!(done["output"][0]["status"] == 200, way_on != "--fail", "{done}");
        assert_eq!(server.keys(), vec![key; if way_on.is_empty() { 3 } else { 2 }]);
        site.stepwell("replay r").exits(0);
    }
}

#[test]
fn no_write_goes_into_a_connection_that_the_target_may_be_closing() {
    let server =
        Server::start(|request| if request.reuses_connection { Reply::Drop } else { Reply::ok() });
    let site = Site::scripted(Some((&server, "")), "");
    let get = call("GET", "http://api.grant/", "");
    site.write(
        "inputs",
        format!("{}\n", json!({ "ops": [get, post("a"), post("b"), get] })).repeat(32),
    );
    for run in site.stepwell("run plan.toml --inputs inputs --json").exits(0).json_lines() {
        assert_eq!(run["output"], json!(vec!["200 ok"; 4]));
    }
    assert_eq!(server.requests().iter().filter(|request| request.method == "POST").count(), 64);
}

#[test]
fn a_send_waits_while_the_process_has_no_file_to_spare() {
    let (server, latch) = Server::holding(0);
    let site = crate::draining::two_writes(&server);
    site.stepwell("check plan.toml").exits(0);
    site.write("inputs", "1\n".repeat(100));
    let mut batch =
        site.shell("ulimit -n 64; exec stepwell run plan.toml --inputs inputs --concurrency 100");
    eventually("a send has found no file", || {
        assert!(!batch.has_ended(), "{}", batch.notes());
        site.stepwell("effects --json")
            .json()
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["status"] == "failed")
    });
    latch.open();
    batch.finish().exits(0);
    assert_eq!(server.count(), 200);
}
