//! Judges what stands in for an operator or calls for one: `confirm`, held writes and notifications.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::bug::Promise;
use super::observer::Observer;
use super::reports::{items, text};
use super::scenario::{Scenario, Telling};
use super::traffic::Request;

#[derive(Default)]
pub struct OnCall {
    /// By key, the body that an operator has read and approved.
    pub approved: BTreeMap<String, String>,
    /// Each event that has reached the chat, by the label of its message.
    told: BTreeMap<String, Value>,
    /// The run and the kind of each event that an operator has come upon.
    seen: BTreeSet<(String, &'static str)>,
}

/// A `resolve` can turn `blocked` into `failed`, which is no news to whoever has typed it.
fn kind_of(status: &Value) -> Option<&'static str> {
    match status.as_str()? {
        "blocked" | "failed" => Some("trouble"),
        "approval" => Some("approval"),
        "done" => Some("done"),
        _ => None,
    }
}

impl Observer {
    pub fn judge_approval_of_write(&mut self, scenario: &Scenario, request: &Request) {
        let approved = self.on_call.approved.get(&request.key.to_string());
        self.expect(
            Promise::HeldWrites,
            !scenario.plan.held_grants.contains_key(&request.grant)
                || approved == Some(&request.body),
            format_args!("`{}` was sent, and nobody has approved its bytes", request.label()),
        );
    }

    /// What a `confirm` asks the target.
    pub fn receive_lookup(&mut self, request: &Request) {
        let (run, path) = request.origin();
        self.note("lookups", format_args!("lookup {path} {}", &request.payload()[..8]));
        let may_send = !self.run(run).is_stopped || self.may_have_zombie();
        self.expect(
            Promise::StoppedIsQuiet,
            may_send,
            format_args!("{path} has looked after a stop was reported"),
        );
    }

    /// What a notification sends.
    pub fn receive_message(&mut self, request: &Request, lands: bool) {
        self.note("messages", format_args!("chat {}, lands: {lands}", &request.body[28..]));
        if lands {
            let event = serde_json::from_str(request.payload()).unwrap();
            self.on_call.told.insert(request.label().to_owned(), event);
            self.judge_landing(request);
        }
    }

    pub fn see_need_of_person(&mut self, scenario: &Scenario, report: &Value) {
        let (id, steps) = (text(&report["id"]), items(&report["steps"]));
        let waits = steps.iter().map(|step| &step["waits_for"]);
        let kinds = waits.chain([&report["status"]]).filter_map(kind_of);
        self.on_call.seen.extend(kinds.map(|kind| (id.clone(), kind)));

        for step in steps.iter().filter(|step| step["reason"] == "in-doubt") {
            let (path, message) = (text(&step["path"]), text(&step["message"]));
            let is_cut_off = !message.contains(" is in doubt");
            self.expect(
                Promise::ConfirmsFirst,
                is_cut_off || !scenario.sender(&path).has_confirm || message.contains("`confirm`"),
                format_args!(
                    "{path} asks an operator, and its `confirm` has not looked: {message}"
                ),
            );
        }
    }

    /// Once all runs have ended, with those of their notifications.
    pub fn see_all_told(&mut self, telling: Telling) {
        let OnCall { told, seen, .. } = std::mem::take(&mut self.on_call);
        let of_kind = |kind| told.values().filter(move |event| kind_of(&event["status"]) == kind);
        for (run, kind) in &seen {
            // A group's message names only the run of its first event.
            let is_told = of_kind(Some(kind))
                .any(|event| telling == Telling::InGroups || event["run"] == *run);
            self.expect(Promise::Told, is_told, format_args!("nobody was told of {kind} in {run}"));
        }
        let done = seen.iter().filter(|(_, kind)| *kind == "done").count() as u64;
        let times: u64 = of_kind(Some("done")).filter_map(|event| event["count"].as_u64()).sum();
        self.expect(
            Promise::Told,
            times == done,
            format_args!("{done} runs are done, which was told {times} times"),
        );
    }
}
