//! What an operator can ask a store, and the shapes of its answers.

#![allow(missing_docs, reason = "a plain field goes by its name")]

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Serialize, Serializer};
use stepwell_rules::base::{Digest, Json, Timestamp};
use stepwell_rules::plan::Plan;
use stepwell_rules::run::{
    Act, Effect, Leases, Message, Overrides, Role, Run, RunId, Status, Step, StepStatus, WorkerId,
};

/// Selects runs.
#[derive(Clone, Debug)]
pub enum RunFilter {
    Named(String),
    /// Those whose id starts or ends with this.
    IdPart(String),
    Ids(Vec<RunId>),
    /// Those with a `running` step in this lane, whether or not their worker is alive.
    RunningIn(String),
    /// All, but in the order in which their status, owner or request has changed, the latest first.
    LatelyChanged,
    Matching(Selection),
}

/// The runs that meet all conditions that are set.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Any of these.
    pub ids: Option<Vec<RunId>>,
    pub plan: Option<String>,
    /// Any of these.
    pub statuses: Option<Vec<Status>>,
    /// Paused or pausing, at the last request of this `USER` or `USER@HOST`.
    pub paused_by: Option<String>,
    /// All of these, on the run or on any of its steps.
    pub labels: Vec<(String, String)>,
    /// Blocked, failed, or waiting for approval.
    pub needs_person: bool,
    /// Created before this one.
    pub before: Option<RunId>,
    /// With this in its name or its id, whatever the case.
    pub text: Option<String>,
    /// Created from this time on.
    pub since: Option<Timestamp>,
    /// Created before this time.
    pub until: Option<Timestamp>,
}

/// The effects that meet all conditions that are set.
#[derive(Clone, Debug, Default)]
pub struct EffectFilter {
    pub run: Option<RunId>,
    pub plan: Option<String>,
    pub lane: Option<String>,
    /// Sent or answered from this time on.
    pub since: Option<Timestamp>,
    pub writes_only: bool,
    pub among: EffectSet,
}

/// Effects by where they stand.
#[derive(Clone, Copy, Debug, Default)]
pub enum EffectSet {
    #[default]
    All,
    /// In flight or in doubt.
    Unsettled,
    Held,
    Done,
    Failed,
    /// Those with a note, as a doubt and a verdict have.
    Noted,
    /// File effects that will never be finished, and may have left a staged file.
    AbandonedFiles,
}

/// An item of a list that spans runs.
#[derive(Debug)]
pub struct Listed<T> {
    /// `None` for an act on the store as a whole.
    pub run: Option<RunLabel>,
    pub item: T,
}

/// Enough of a run to name it.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct RunLabel {
    pub id: RunId,
    pub name: Option<String>,
    pub plan: String,
}

/// A pause of a lane, for one run or for all.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct LanePause {
    /// The one run that it is for, if not for all.
    pub run: Option<RunLabel>,
    #[serde(serialize_with = "Timestamp::as_text")]
    pub at: Timestamp,
    pub actor: String,
    pub reason: Option<String>,
}

/// An effect, with the lane of its step.
#[derive(Debug)]
pub struct LaneEffect {
    pub lane: String,
    pub effect: Effect,
}

/// A run's messages that are not consumed yet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Backlog {
    pub messages: usize,
    pub bytes: usize,
    /// Whether the id that was asked about is taken.
    pub has_id: bool,
}

/// What a grant's meter has counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "Meter")]
pub struct Reading {
    #[serde(serialize_with = "plain_number")]
    pub run: f64,
    /// Today in UTC, for all runs of the plan.
    #[serde(serialize_with = "plain_number")]
    pub day: f64,
}

/// Writes a whole number without `.0`.
fn plain_number<S: Serializer>(amount: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    match *amount as u64 {
        whole if whole as f64 == *amount => serializer.serialize_u64(whole),
        _ => serializer.serialize_f64(*amount),
    }
}

/// The verdict of a drill.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Drilled {
    #[serde(serialize_with = "Timestamp::as_text")]
    pub at: Timestamp,
    pub cases: usize,
    pub passed: usize,
    /// More than `cases` if those were a sample.
    pub possible_cases: usize,
}

/// The `once` values that meet all conditions that are set.
#[derive(Clone, Debug, Default)]
pub struct OnceFilter {
    /// The lowest and the highest key.
    pub keys: Option<(Digest, Digest)>,
    pub plan: Option<String>,
    pub name: Option<String>,
    /// Any of these, as JSON.
    pub values: Option<Vec<String>>,
}

/// A `once` value that is taken. One from format 1 has only its key and its run.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "OnceValue")]
pub struct OnceReport {
    pub key: Digest,
    pub plan: Option<String>,
    /// That of the tool, or the id of the step.
    pub name: Option<String>,
    /// As JSON. A long one is cut.
    pub value: Option<String>,
    /// The run that has taken it.
    pub run: String,
    /// Whether its step has not ended.
    pub under_way: bool,
    #[serde(serialize_with = "Timestamp::as_optional_text")]
    pub taken_at: Option<Timestamp>,
    #[serde(serialize_with = "Timestamp::as_optional_text")]
    pub expires_at: Option<Timestamp>,
}

/// What a prune removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Pruned {
    pub runs: u64,
    pub plugins: u64,
    pub freed_bytes: u64,
}

/// What a copy of a store took along.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Copied {
    pub runs: u64,
    pub rows: u64,
    /// The unfinished runs, which a backup holds.
    pub held: u64,
}

/// A worker, and the runs that it has.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Worker")]
pub struct WorkerReport {
    pub id: WorkerId,
    pub alive: bool,
    /// Workers of a folder need no heartbeat.
    pub heartbeat_age_ms: Option<u64>,
    pub runs: Vec<RunLabel>,
}

/// A run, as an operator looks at it. All lists are oldest first.
#[derive(Debug)]
pub struct Detail {
    pub run: Run,
    pub plan: Arc<Plan>,
    /// Null if none of the latest steps are asked for.
    pub input: Json,
    pub overrides: Overrides,
    pub steps: Vec<Step>,
    /// The plan's steps and undos that have a record, also those left out of `steps`.
    pub begun: Vec<(String, StepStatus, Option<Role>)>,
    pub leases: Leases,
    pub mail: Vec<(u64, Message)>,
    pub paused_lanes: Vec<(String, LanePause)>,
    pub effects: Vec<Effect>,
    pub acts: Vec<Act>,
}
