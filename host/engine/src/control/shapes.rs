//! Runs as operators and their scripts see them. These shapes are the JSON of the commands.

#![allow(missing_docs, reason = "a plain field goes by its name")]

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use stepwell_rules::base::{Digest, Json, Timestamp, text};
use stepwell_rules::effect::Kind;
use stepwell_rules::plan::{Budget, Labels, Limits, Plan, Task};
use stepwell_rules::run::{
    Act, Awaited, EffectId, EffectStatus, HeldWrite, ItemCounts, PauseReport, Reason, Role, RunId,
    Status, StepStatus, Totals, WorkerId,
};

use super::RequestReport;
use crate::store::{LanePause, Reading};

/// A run, as a list shows it.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Summary {
    pub id: RunId,
    pub name: Option<String>,
    pub plan: String,
    /// Those that it was started with. Its steps may have more.
    pub labels: Labels,
    pub status: Status,
    /// Where the run's undo stands. `status` stays final, and the next three are the undo's.
    pub undo: Option<Status>,
    pub waits_for: Option<Awaited>,
    pub reason: Option<Reason>,
    pub message: Option<String>,
    /// In a list, a large one is left out. So is, everywhere, a large one of a step with `each`.
    pub output: Option<Json>,
    pub output_bytes: Option<u64>,
    /// The live worker that has the run.
    pub worker: Option<WorkerId>,
    /// Whether the run's worker has died.
    pub orphaned: bool,
    #[serde(serialize_with = "Timestamp::as_text")]
    pub created_at: Timestamp,
    pub totals: RunTotals,
    pub pause: Option<PauseReport>,
    /// What to call the run in a command.
    #[serde(skip)]
    pub handle: String,
}

impl Summary {
    /// The status of the latest work on the run: its undo's, if it has one.
    pub fn progress(&self) -> Status {
        self.undo.unwrap_or(self.status)
    }

    /// The run's own status, unless an undo is unfinished.
    pub fn outcome(&self) -> Status {
        self.undo.filter(|undo| !undo.is_final()).unwrap_or(self.status)
    }
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Totals")]
pub struct RunTotals {
    pub steps: u32,
    #[serde(flatten)]
    pub used: Totals,
}

/// A run in full, as `show` prints it.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Run")]
pub struct Report {
    #[serde(flatten)]
    pub summary: Summary,
    pub input: Json,
    pub steps: Vec<StepReport>,
    pub effects: Vec<EffectReport>,
    /// The earliest expiry first.
    pub leases: Vec<LeaseReport>,
    /// The names of the signals that no step has consumed yet, oldest first.
    pub queued_signals: Vec<String>,
    /// By the name of each grant that has a meter.
    pub meters: BTreeMap<String, Reading>,
    /// Who may approve what waits, if not anyone, by the step's path or the write's key.
    pub approvers: BTreeMap<String, Vec<String>>,
    pub history: Vec<Act>,
    pub advice: Advice,
    /// Of the run's own steps, or of its undo's.
    #[serde(skip)]
    pub finished_steps: usize,
    /// Whether a worker is alive that takes runs which have none.
    #[serde(skip)]
    pub has_claimer: bool,
    #[serde(skip)]
    pub budget: Budget,
    #[serde(skip)]
    pub plan: Arc<Plan>,
    #[serde(skip)]
    pub paused_lanes: Vec<(String, LanePause)>,
}

impl Report {
    pub(crate) fn choice(&self, verb: &str, rest: &str, why: &str) -> Choice {
        Choice::new(verb, &self.summary.handle, rest, why)
    }

    /// The pauses of lanes that are holding a step.
    pub(super) fn held_by_pause(&self) -> impl Iterator<Item = &(String, LanePause)> {
        self.paused_lanes.iter().filter(|(lane, _)| {
            self.steps
                .iter()
                .any(|step| step.lane == *lane && step.waits_for == Some(Awaited::Lane))
        })
    }

    /// The steps of the run, or of its undo if it has one, without their checks.
    pub fn current_steps(&self) -> impl Iterator<Item = &StepReport> {
        let is_undo = self.summary.undo.is_some();
        self.steps
            .iter()
            .filter(move |step| !step.role.is_check() && step.role.is_undo() == is_undo)
    }
}

/// What a run asks of an operator.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Advice {
    /// What its reason means.
    pub meaning: Option<&'static str>,
    /// Whether the operator must look at the target of a write before they choose.
    pub look_first: bool,
    /// The likeliest first.
    pub choices: Vec<Choice>,
}

/// A command that leads on.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Choice {
    /// As a shell takes it, but for `--store`.
    pub command: String,
    /// What it is good for, unless that is plain.
    pub why: String,
}

impl Choice {
    /// `stepwell VERB SUBJECT REST`, where `rest` is quoted already.
    pub fn new(verb: &str, subject: &str, rest: &str, why: &str) -> Self {
        let command =
            format!("stepwell {verb} {} {rest}", text::quote(subject)).trim_end().to_owned();
        Self { command, why: why.to_owned() }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Lease")]
pub struct LeaseReport {
    pub name: String,
    /// The step that held it last.
    pub step: String,
    #[serde(serialize_with = "Timestamp::as_text")]
    pub expires_at: Timestamp,
    pub renewable: bool,
    /// Whether it has expired, and no operator has accepted that.
    #[serde(skip)]
    pub is_breached: bool,
    /// Whether a restart of that step would have it taken again.
    #[serde(skip)]
    pub can_be_retaken: bool,
}

/// One step of a run.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Step")]
pub struct StepReport {
    pub path: String,
    pub key: Digest,
    pub lane: String,
    /// The tool that it is a call of.
    pub tool: Option<String>,
    /// Whether it is `std.agent`, and so has a transcript.
    pub is_agent: bool,
    /// Set if it has `each`, and has begun.
    pub items: Option<ItemsReport>,
    pub labels: Labels,
    /// The run whose result it has in place of its own, because of `once`.
    pub reused_from: Option<String>,
    pub status: StepStatus,
    pub reason: Option<Reason>,
    pub message: Option<String>,
    pub data: Option<Json>,
    pub input: Option<Json>,
    pub output: Option<Json>,
    pub rounds: u32,
    pub attempts: u32,
    pub fuel: u64,
    pub waits_for: Option<Awaited>,
    /// The names of the signals that it waits for.
    pub signals: Vec<String>,
    #[serde(serialize_with = "Timestamp::as_optional_text")]
    pub wake_at: Option<Timestamp>,
    /// The run whose call it waits for, because of `once`.
    pub waits_for_run: Option<String>,
    /// Of a step that waits for approval.
    pub input_hash: Option<Digest>,
    /// Its writes that wait for approval.
    pub held_writes: Vec<HeldWrite>,
    #[serde(skip)]
    pub number: u32,
    /// That of its `once` value.
    #[serde(skip)]
    pub once_key: Option<Digest>,
    #[serde(skip)]
    pub role: Role,
    #[serde(skip)]
    pub parent: Option<u32>,
    /// Whether it has ended without stopping the run.
    #[serde(skip)]
    pub is_over: bool,
    #[serde(skip)]
    pub retries: u32,
    #[serde(skip)]
    pub limits: Limits,
    #[serde(skip)]
    pub task: Option<Arc<Task>>,
}

impl StepReport {
    /// The commands that end its wait for an approval or a signal. `run` is its run's handle.
    pub fn choices(&self, run: &str) -> Vec<Choice> {
        if let Some(HeldWrite { key, seal }) = self.held_writes.first() {
            let key = key.short();
            return vec![
                Choice::new("effect", run, &key, "see all that it would send"),
                Choice::new(
                    "approve",
                    run,
                    &format!("{key} --input-hash {}", seal.short()),
                    "send those bytes",
                ),
                Choice::new("deny", run, &key, "give the step an error"),
            ];
        }
        match (self.input_hash, self.signals.first(), &self.waits_for_run) {
            (Some(hash), ..) => {
                let approved = format!("{} --input-hash {}", self.path, hash.short());
                let denial = if self.tool.is_some() { "fail the call" } else { "fail the step" };
                vec![
                    Choice::new("approve", run, &approved, "with this input"),
                    Choice::new("deny", run, &self.path, denial),
                ]
            }
            (_, Some(name), _) => vec![Choice::new(
                "signal",
                run,
                &text::quote(name),
                "a JSON payload may follow the name",
            )],
            (.., Some(other)) => {
                vec![Choice::new("show", other, "", "see what holds up the same call")]
            }
            (None, None, None) => Vec::new(),
        }
    }

    /// Whether it is failed or blocked, and the run with it.
    pub fn stops_run(&self) -> bool {
        self.reason.is_some() && !self.is_over
    }
}

/// The items of a step with `each`, by where they stand.
#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
#[schemars(rename = "Items")]
pub struct ItemsReport {
    pub total: u32,
    /// Those that have not begun.
    pub pending: u32,
    /// Those that have begun, and have neither ended nor stopped.
    pub under_way: u32,
    pub failed: u32,
    pub blocked: u32,
    pub done: u32,
    pub skipped: u32,
    /// Of those that are done, how many have the result that `once` had kept.
    pub reused: u32,
    /// Of those that are done, how many have failed, which `optional` allows.
    pub errors: u32,
}

impl From<ItemCounts> for ItemsReport {
    fn from(ItemCounts { total, begun, done, skipped, reused, errors }: ItemCounts) -> Self {
        let (pending, under_way) = (total - begun, begun - done - skipped);
        Self { total, pending, under_way, failed: 0, blocked: 0, done, skipped, reused, errors }
    }
}

/// One effect in the ledger.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Effect")]
pub struct EffectReport {
    pub key: Digest,
    pub step: String,
    pub kind: Kind,
    pub grant: String,
    pub write: bool,
    pub status: EffectStatus,
    pub sends: u32,
    #[serde(serialize_with = "Timestamp::as_text")]
    pub at: Timestamp,
    pub summary: String,
    /// The HTTP status, `ok`, or the error's code.
    pub answer: Option<String>,
    /// Why it is in doubt, or that an operator has settled it.
    pub note: Option<String>,
    /// Whether its round was restarted or dropped, so that the run no longer asks about it.
    pub set_aside: bool,
    /// A run has the start of it for the writes that are held or in doubt.
    pub request: Option<RequestReport>,
    /// Whether it stands as an operator has resolved it.
    pub is_resolved: bool,
    #[serde(skip)]
    pub id: EffectId,
    /// Whether `resolve --done --body` can give it an answer that a step lacks.
    #[serde(skip)]
    pub lacks_answer: bool,
    /// Whether the target has answered it with an error, which it may have saved under the key.
    #[serde(skip)]
    pub is_error: bool,
}
