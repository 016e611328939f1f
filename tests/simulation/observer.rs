//! Judges a history from what the target received and what commands reported, as their JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Arguments;
use std::time::Duration;

use serde_json::Value;
use stepwell_rules::base::{Digest, Timestamp};
use stepwell_sandbox::clock;

use super::START;
use super::scenario::{Scenario, Sender};

/// As it goes over the wire. The body starts with a label: `RUN STEP ROUND INDEX|`.
pub struct Request {
    pub grant: String,
    pub key: Digest,
    pub body: String,
}

#[derive(Default)]
pub struct Observer {
    pub trace: Vec<String>,
    pub complaints: Vec<String>,
    /// How often each kind of thing has happened.
    pub tally: BTreeMap<&'static str, u64>,
    runs: BTreeMap<String, Dossier>,
    paused_lanes: BTreeSet<String>,
    /// The first body that each key has carried.
    bodies: BTreeMap<String, String>,
    /// By label, the key of each request that took effect.
    landed: BTreeMap<String, Vec<String>>,
    /// By `once` value, the run and path of each write that took effect, by its key.
    once: BTreeMap<String, BTreeMap<String, String>>,
    /// Keys that a report has called in doubt.
    doubted: BTreeSet<String>,
    /// Keys of writes that an operator has knowingly let be repeated.
    excused: BTreeSet<String>,
    /// A frozen worker may be about to send, and cannot know that it has been deposed.
    thaw_at: Timestamp,
}

#[derive(Default)]
struct Dossier {
    /// It was reported as stopped, and nobody has resumed it.
    is_stopped: bool,
    approved: BTreeSet<String>,
    signals: Vec<u64>,
    /// A step was skipped or restarted, which may drop its output and its signals.
    is_edited: bool,
    latest: Value,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl Observer {
    pub fn new(scenario: &Scenario) -> Self {
        Self { trace: vec![scenario.text.clone()], ..Self::default() }
    }

    pub fn count(&mut self, kind: &'static str) {
        *self.tally.entry(kind).or_default() += 1;
    }

    pub fn note(&mut self, kind: &'static str, what: Arguments<'_>) {
        self.count(kind);
        self.trace.push(format!("{:>6} {what}", (clock::now() - START).as_millis()));
    }

    pub fn complain(&mut self, complaint: String) {
        self.note("complaints", format_args!("!!! {complaint}"));
        self.complaints.push(complaint);
    }

    pub fn expect(&mut self, holds: bool, complaint: Arguments<'_>) {
        if !holds {
            self.complain(complaint.to_string());
        }
    }

    fn run(&mut self, id: impl ToString) -> &mut Dossier {
        self.runs.entry(id.to_string()).or_default()
    }

    pub fn worker_freezes(&mut self, span: Duration) {
        self.thaw_at = self.thaw_at.max(clock::now() + span);
    }

    /// The manual gives a thawed worker a fifth of a second to find out what it has lost.
    pub fn may_have_zombie(&self) -> bool {
        clock::now() <= self.thaw_at + Duration::from_millis(210)
    }

    pub fn has_landed(&self, key: &str) -> bool {
        self.landed.values().flatten().any(|landed| landed == key)
    }

    pub fn receive(
        &mut self,
        scenario: &Scenario,
        Request { grant, key, body }: &Request,
        lands: bool,
        how: Arguments<'_>,
    ) {
        let (key, label) = (key.to_string(), body.split('|').next().unwrap());
        self.note(
            "requests",
            format_args!("{grant} {} {} {how}, lands: {lands}", &label[28..], &key[..8]),
        );
        let (run, path) = label.split(' ').next().zip(label.split(' ').nth(1)).unwrap();
        let Sender { path, lane, needs_approval, once } = scenario.sender(path);

        let is_approved = !needs_approval || self.run(run).approved.contains(&path);
        self.expect(is_approved, format_args!("`{label}` was sent without approval"));
        let is_quiet = self.run(run).is_stopped || self.paused_lanes.contains(&lane);
        let is_harmless =
            grant != "ask" && self.bodies.contains_key(&key) || grant == "read" || grant == "safe";
        let is_foretold = self.may_have_zombie() && (self.doubted.contains(&key) || is_harmless);
        self.expect(
            !is_quiet || is_foretold,
            format_args!("`{label}` was sent after a stop was reported"),
        );
        if grant == "read" {
            return;
        }
        let is_same = self.bodies.entry(key.clone()).or_insert(body.clone()) == body;
        self.expect(is_same, format_args!("the key {key} has carried two bodies"));

        if let Some(value) = once.filter(|_| lands && grant != "safe") {
            let writes = self.once.entry(value.clone()).or_default();
            writes.insert(key.clone(), format!("{run} {path}"));
            let calls = writes.iter().filter(|(key, _)| !self.excused.contains(*key));
            let calls = calls.map(|(_, call)| call).collect::<BTreeSet<_>>().len();
            self.expect(calls <= 1, format_args!("two calls have written for `{value}`"));
        }

        let landed = self.landed.entry(label.to_owned()).or_default();
        if lands && !(grant == "keyed" && landed.contains(&key)) {
            landed.push(key);
            let times = landed.iter().filter(|key| !self.excused.contains(*key)).count();
            self.expect(times <= 1 || grant == "safe", format_args!("`{label}` took effect twice"));
        }
    }

    /// A run as `show --full --json` prints it.
    pub fn see(&mut self, report: Value) {
        self.see_doubts(&report["effects"]);
        let (id, status) = (text(&report["id"]), text(&report["status"]));
        let run = self.run(&id);
        run.is_stopped = ["paused", "blocked", "failed", "cancelled", "done"].contains(&&*status);
        let (before, is_edited) =
            (std::mem::replace(&mut run.latest, report.clone()), run.is_edited);

        let was_final = before["status"] == "done" || before["status"] == "cancelled";
        self.expect(
            !was_final || before["status"] == status,
            format_args!("run {id} was final, and is {status}"),
        );
        let has_grown = before["totals"]["rounds"].as_u64() <= report["totals"]["rounds"].as_u64();
        self.expect(has_grown, format_args!("run {id} has lost rounds"));
        for step in
            items(&before["steps"]).iter().filter(|step| step["status"] == "done" && !is_edited)
        {
            self.expect(
                items(&report["steps"]).contains(step),
                format_args!("{} was done, and has changed", step["path"]),
            );
        }
        self.expect(
            report["reason"] != "diverged",
            format_args!("a step could tell attempts apart: {}", report["message"]),
        );

        let listed: BTreeSet<_> = items(&report["effects"])
            .iter()
            .filter(|effect| effect["status"] != "failed")
            .map(|effect| text(&effect["key"]))
            .collect();
        let is_write = |key: &String| {
            items(&report["effects"])
                .iter()
                .all(|effect| effect["key"] != **key || effect["write"] == true)
        };
        let landed = self
            .landed
            .iter()
            .filter(|(label, _)| label.starts_with(&id))
            .flat_map(|(_, keys)| keys);
        let unlisted = landed
            .filter(|key| is_write(key))
            .find(|key| !listed.contains(*key) && !self.excused.contains(*key))
            .cloned();
        self.expect(
            unlisted.is_none(),
            format_args!("{unlisted:?} took effect, and run {id} does not say so"),
        );
        if status == "done" {
            self.see_done(&id, &report);
        }
    }

    fn see_done(&mut self, id: &str, report: &Value) {
        let outputs = || items(&report["steps"]).iter().map(|step| &step["output"]);
        for label in outputs().flat_map(|output| items(&output["wrote"])).map(text) {
            let has_landed = self.landed.get(&label).is_some_and(|keys| !keys.is_empty());
            self.expect(
                has_landed,
                format_args!("`{label}` was answered 2xx, and never took effect"),
            );
        }
        let heard: Vec<_> = outputs()
            .flat_map(|output| items(&output["heard"]))
            .filter_map(Value::as_u64)
            .collect();
        let is_once_each = heard.iter().collect::<BTreeSet<_>>().len() == heard.len();
        let Dossier { signals, is_edited, .. } = self.run(id);
        let is_all =
            *is_edited || heard.len() + items(&report["queued_signals"]).len() == signals.len();
        self.expect(
            is_once_each && is_all,
            format_args!("run {id} has lost or repeated a signal: it heard {heard:?}"),
        );
    }

    pub fn see_doubts(&mut self, effects: &Value) {
        let doubts = items(effects).iter().filter(|effect| effect["status"] == "in-doubt");
        self.doubted.extend(doubts.map(|effect| text(&effect["key"])));
    }

    pub fn resumes(&mut self, run: impl ToString) {
        self.run(run).is_stopped = false;
    }

    pub fn approves(&mut self, run: impl ToString, step: &str) {
        self.run(run).approved.insert(step.to_owned());
    }

    pub fn has_signalled(&mut self, run: impl ToString, payload: u64) {
        self.run(run).signals.push(payload);
    }

    pub fn edits(&mut self, run: impl ToString) {
        self.run(run).is_edited = true;
    }

    pub fn set_lane(&mut self, lane: &str, is_paused: bool) {
        if is_paused {
            self.paused_lanes.insert(lane.to_owned())
        } else {
            self.paused_lanes.remove(lane)
        };
    }

    /// A restart has listed this write as one that may repeat.
    pub fn excuse(&mut self, key: String) {
        self.excused.insert(key);
    }

    /// The operator has said that a write did not happen. The manual says to end a frozen worker
    /// first, so this one has taken a risk if there is any.
    pub fn denies_write(&mut self, key: String) {
        if self.may_have_zombie() {
            self.excuse(key);
        }
    }
}
