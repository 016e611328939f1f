//! A call is the same call until its client has heard its end, whoever is killed, and when.

use std::io::Read;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::mcp::{Peer, await_lines, calls, odd_site, request, said};
use crate::support::{Answer, Api, Site, eventually};
use crate::{column, text};

fn runs(site: &Site) -> Value {
    site.stepwell("list --json").exits(0).json()
}

#[track_caller]
fn await_latest(site: &Site, field: &str, value: &str) -> String {
    eventually(&format!("the latest run's {field} is {value}"), || runs(site)[0][field] == value);
    text(&runs(site)[0]["id"]).to_owned()
}

fn kill_server(site: &Site) {
    let pid = site.read("starts").lines().last().unwrap().parse().unwrap();
    kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
}

/// Tells the truth about the one write in doubt.
fn settle(site: &Site, run: &str) {
    let key = site.stepwell(&format!("show {run} --json")).json()["effects"][0]["key"].take();
    let verdict = if calls(site).is_empty() { "--resend" } else { "--done --body once" };
    site.stepwell(&format!("resolve {run} {} {verdict}", text(&key))).exits(0);
    site.stepwell(&format!("resume {run} --detach")).exits(0);
}

fn serve(site: &Site) -> Api {
    let mut api = Api::serve(site, "");
    api.headers += "Host: localhost\r\nContent-Type: application/json\r\nAccept: application/json, text/event-stream\r\n";
    api
}

fn post(api: &Api, request: &Value) -> Value {
    api.send("POST /mcp/plan", &request.to_string()).is(200).json()
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Boundary {
    Held,
    Received,
    Applied,
    /// The result is stored, and nobody has read it.
    Answered,
}

#[test]
fn a_write_happens_once_whoever_is_killed_at_whichever_boundary() {
    use Boundary::{Answered, Applied, Held, Received};
    for victim in ["gateway", "server", "client"] {
        for boundary in [Held, Received, Applied, Answered] {
            let (site, case) =
                (odd_site("", "approve = true"), format!("{victim} at {boundary:?}"));
            // Too long for a pipe, so that a client which does not read has not been given it.
            let words = "once".repeat(if boundary == Answered { 100_000 } else { 1 });
            let call = request(
                1,
                "odd_write",
                json!({ "text": words, "until": "apply", "then": "answer" }),
            );
            let mut gateway = Peer::gateway(&site, "");
            gateway.tell(call.to_string());
            let run = await_latest(&site, "waits_for", "approval");
            let steps: [&dyn Fn(); 3] = [
                &|| {
                    site.stepwell(&format!("approve {run} odd.write")).exits(0);
                    await_lines(&site, "received", 1)
                },
                &|| {
                    site.write("apply", "");
                    await_lines(&site, "calls", 1)
                },
                &|| {
                    site.write("answer", "");
                    await_latest(&site, "status", "done");
                },
            ];
            steps[..boundary as usize].iter().for_each(|step| step());

            let in_doubt = victim != "client" && matches!(boundary, Received | Applied);
            if victim == "server" {
                kill_server(&site);
                if in_doubt {
                    assert!(said(&gateway.next(), true).contains("in doubt"), "{case}");
                }
            }
            let server = site.read("starts").lines().last().unwrap().to_owned();
            let gateway = gateway.leave(victim == "gateway");
            let is_gone = || {
                std::fs::read_to_string(format!("/proc/{server}/stat"))
                    .map_or(true, |stat| stat.contains(") Z"))
            };
            if victim == "gateway" {
                eventually("the server has died with its gateway", is_gone);
            }
            site.write("apply", "");
            site.write("answer", "");
            drop(gateway);

            let mut gateway =
                Peer::gateway(&site, if in_doubt { "--pending-after 0s" } else { "" });
            if in_doubt {
                // Only the first word of a block is an error.
                for is_first in [victim == "gateway", false] {
                    assert!(
                        said(&gateway.ask(call.clone()), is_first).contains("blocked (in-doubt)"),
                        "{case}"
                    );
                }
                settle(&site, &run);
            }
            gateway.tell(call.to_string());
            if boundary == Held {
                site.stepwell(&format!("approve {run} odd.write")).exits(0);
            }
            assert_eq!(said(&gateway.next(), false), words, "{case}");
            assert_eq!(
                (calls(&site).len(), column(&runs(&site), "id")),
                (1, json!([run])),
                "{case}"
            );
        }
    }
}

#[test]
fn a_keyed_write_is_sent_again_under_its_key_with_no_operator() {
    let site = odd_site("", "repeat = 'keyed'");
    let call = request(1, "odd_write", json!({ "text": "a", "then": "answer" }));
    let mut gateway = Peer::gateway(&site, "");
    gateway.tell(call.to_string());
    await_lines(&site, "calls", 1);
    kill_server(&site);
    await_lines(&site, "calls", 2);
    drop(gateway.leave(true));
    let mut gateway = Peer::gateway(&site, "");
    gateway.tell(call.to_string());
    await_lines(&site, "calls", 3);
    site.write("answer", "");
    assert_eq!(said(&gateway.next(), false), "a");
    let keys: Vec<_> =
        calls(&site).iter().map(|call| text(&call["_meta"]["stepwell/key"]).to_owned()).collect();
    assert_eq!(keys, [&*keys[0]; 3]);
}

#[test]
fn a_cancel_lets_a_write_in_flight_end_and_asking_again_gets_its_result() {
    let site = odd_site("", "approve = ['ticket']");
    let mut gateway = Peer::gateway(&site, "");
    let cancel = |id: u32| {
        json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } }).to_string()
    };
    let write = |id| request(id, "odd_write", json!({ "text": "a", "then": "answer" }));
    gateway.tell(write(1).to_string());
    await_lines(&site, "calls", 1);
    gateway.tell(cancel(1));
    await_latest(&site, "status", "cancelling");
    gateway.tell(format!("{}\n{}", write(2), write(3)));
    site.write("answer", "");
    assert_eq!([said(&gateway.next(), false), said(&gateway.next(), false)], ["a", "a"]);
    assert_eq!(calls(&site).len(), 1);

    // One that was cancelled before it wrote has left nothing, unless an operator has cancelled it.
    let held = |id| request(id, "odd_ticket", json!({}));
    gateway.tell(held(4).to_string());
    let first = await_latest(&site, "waits_for", "approval");
    gateway.tell(cancel(4));
    await_latest(&site, "status", "cancelled");
    gateway.tell(held(5).to_string());
    let second = await_latest(&site, "waits_for", "approval");
    site.stepwell(&format!("cancel {second}")).exits(0);
    assert!(first != second && said(&gateway.next(), true).contains("which is cancelled"));
}

#[test]
fn any_server_knows_a_call_by_its_token_until_an_hour_after_its_end() {
    let site = odd_site("", "");
    let (one, other) = (serve(&site), serve(&site));
    let call = request(1, "odd_write", json!({ "text": "a", "then": "answer" }));
    let leave_unheard = |count| {
        std::fs::remove_file(site.path("answer")).ok();
        let mut connection = one.open("POST /mcp/plan", &call.to_string());
        await_lines(&site, "calls", count);
        connection.shutdown(std::net::Shutdown::Write).unwrap();
        assert_eq!(connection.read(&mut [0]).unwrap(), 0);
        site.write("answer", "");
        await_latest(&site, "status", "done");
    };
    let count_after = |api: &Api| {
        assert_eq!(said(&post(api, &call), false), "a");
        calls(&site).len()
    };
    leave_unheard(1);
    site.set_env("STEPWELL_TOKEN", "another");
    let mut stranger = serve(&site);
    assert_eq!([count_after(&stranger), count_after(&other)], [2, 2]);
    assert_eq!([&one, &other, &one, &other].map(count_after), [3, 4, 5, 6]);

    leave_unheard(7);
    site.sql("UPDATE runs SET ended_at = ended_at - 3600000");
    assert_eq!(count_after(&other), 8);
    leave_unheard(9);
    site.stepwell("prune --older-than 0s").exits(0);
    assert!(said(&post(&other, &call), true).contains("has ended and been pruned"));

    stranger.headers += "Idempotency-Key: k\r\n";
    assert_eq!([&stranger; 2].map(count_after), [10, 10]);
}

#[test]
fn the_route_needs_a_token_that_may_act_and_follows_its_plans_file() {
    let site = odd_site("", "");
    site.set_env("STEPWELL_READ_TOKEN", "looks");
    let (mut api, call) = (serve(&site), request(1, "odd_write", json!({ "text": "a" })));
    assert_eq!(said(&post(&api, &call), false), "a");
    site.edit_plan("[servers.odd]", "[servers.odd]\nonly = ['get_*']");
    assert!(text(&post(&api, &call)["error"]["message"]).contains("there is no tool `odd_write`"));
    assert_eq!(site.read("starts").lines().count(), 1);

    api.send("GET /mcp/plan", "").is(405);
    api.send("POST /mcp/plna", &call.to_string()).is(404).says("did you mean `plan`?");
    api.send("POST /mcp/plan", "{").is(400).says("-32700");
    let send_with = |api: &mut Api, old: &str, new: &str| -> Answer {
        api.headers = api.headers.replace(old, new);
        api.send("POST /mcp/plan", &call.to_string())
    };
    send_with(&mut api, "Accept:", "Origin: https://elsewhere.test\r\nAccept:").is(403);
    send_with(&mut api, "full", "looks").is(403).says("read-only");
    send_with(&mut api, "looks", "wrong").is(401);
    assert_eq!(calls(&site).len(), 1);
}
