//! What is known of a history from outside: its trace, what operators have done, and complaints.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Arguments;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use stepwell_rules::base::Timestamp;
use stepwell_sandbox::clock;

use super::START;
use super::bug::Promise;
use super::client::Served;
use super::on_call::OnCall;
use super::scenario::Scenario;
use super::traffic::Traffic;

#[derive(Default)]
pub struct Observer {
    pub trace: Vec<String>,
    pub complaints: Vec<(Promise, String)>,
    /// How often each kind of thing has happened.
    pub tally: BTreeMap<&'static str, u64>,
    runs: BTreeMap<String, Dossier>,
    pub paused_lanes: BTreeSet<String>,
    pub traffic: Traffic,
    pub served: Served,
    pub on_call: OnCall,
    /// Keys that a report has called in doubt.
    pub doubted: BTreeSet<String>,
    /// Keys of writes that an operator has knowingly let be repeated.
    pub excused: BTreeSet<String>,
    /// A frozen worker may be about to send, and cannot know that it has been deposed.
    thaw_at: Timestamp,
}

/// What is known of one run.
#[derive(Default)]
pub struct Dossier {
    /// It was reported as stopped, and nobody has resumed it.
    pub is_stopped: bool,
    pub approved: BTreeSet<String>,
    /// The steps whose checks have asked the target since they were last stopped, with their lanes.
    pub checked: BTreeMap<String, String>,
    pub signals: Vec<u64>,
    /// A step was skipped or restarted, which may drop its output and its signals.
    pub is_edited: bool,
    /// How often its undo has been asked for.
    pub undos: u32,
    /// It was resumed despite its checks and its leases.
    pub is_forced: bool,
    pub is_resumed: bool,
    pub latest: Arc<Value>,
}

impl Observer {
    pub fn new(scenario: &Scenario) -> Self {
        Self { trace: vec![scenario.text.clone()], ..Self::default() }
    }

    pub fn note(&mut self, kind: &'static str, what: Arguments<'_>) {
        *self.tally.entry(kind).or_default() += 1;
        self.trace.push(format!("{:>6} {what}", (clock::now() - START).as_millis()));
    }

    pub fn complain(&mut self, promise: Promise, complaint: String) {
        self.note("complaints", format_args!("!!! {complaint}"));
        self.complaints.push((promise, complaint));
    }

    pub fn expect(&mut self, promise: Promise, holds: bool, complaint: Arguments<'_>) {
        if !holds {
            self.complain(promise, complaint.to_string());
        }
    }

    pub fn run(&mut self, id: impl ToString) -> &mut Dossier {
        self.runs.entry(id.to_string()).or_default()
    }

    pub fn worker_freezes(&mut self, worker: &str, span: Duration) {
        self.traffic.disown_worker(worker);
        self.thaw_at = self.thaw_at.max(clock::now() + span);
    }

    /// The manual gives a thawed worker a fifth of a second to find out what it has lost.
    pub fn may_have_zombie(&self) -> bool {
        clock::now() <= self.thaw_at + Duration::from_millis(210)
    }

    pub fn set_lane(&mut self, lane: &str, is_paused: bool) {
        if is_paused {
            self.paused_lanes.insert(lane.to_owned());
            self.runs.values_mut().for_each(|run| run.checked.retain(|_, own| own != lane));
        } else {
            self.paused_lanes.remove(lane);
        }
    }

    /// The operator has said that a write did not happen. The manual says to end a frozen worker
    /// first, so this one has taken a risk if there is any.
    pub fn denies_write(&mut self, key: String) {
        if self.may_have_zombie() {
            self.excused.insert(key);
        }
    }
}
