//! Where runs are kept. A store holds no rules: it applies [`Commit`]s under a [`Guard`].

mod commit;
mod lane;
mod location;
mod postgres;
mod query;
mod roster;
mod sql;
mod sqlite;
mod tap;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use bytes::Bytes;

pub use self::commit::{Commit, Guard, Mark, Receipt};
pub use self::lane::{Lane, LaneChange, LaneOrder, LanePause};
pub use self::location::Location;
pub use self::query::{
    Backlog, Copied, Detail, Drilled, EffectFilter, LaneEffect, Listed, Pruned, Reading, RunFilter,
    RunLabel, Selection, WorkerReport,
};
pub use self::sql::{Failure, Purpose};
pub use self::tap::{Tap, Tapped};
use crate::base::suspension::TRANSACTIONS;
use crate::base::{Digest, Json, Timestamp};
use crate::plan::Plan;
use crate::run::{
    Act, Effect, Letter, LogLine, Round, Run, RunId, Snapshot, Standing, Status, Step, WorkerId,
};

/// How long a call waits for a database that has gone out of reach.
pub const OUTAGE_PATIENCE: Duration = Duration::from_secs(60);

/// What to do if there is no store at a location.
#[derive(Clone, Copy, PartialEq)]
pub enum IfAbsent {
    Create,
    /// With the error [`Absent`].
    Fail,
}

#[derive(Debug, thiserror::Error)]
#[error("there is no store at {0}; check its name, or start a run to create it")]
pub struct Absent(pub String);

pub async fn open(location: Location, if_absent: IfAbsent) -> Result<Arc<dyn Store>> {
    let _under_way = TRANSACTIONS.begin().await;
    Ok(Arc::new(tokio::task::spawn_blocking(move || connect(&location, if_absent)).await??))
}

/// Copies all of a store into an empty one, or else nothing.
pub async fn copy(from: Location, to: Location, purpose: Purpose) -> Result<Copied> {
    let copy = move || {
        sql::copy(&connect(&from, IfAbsent::Fail)?, purpose, || connect(&to, IfAbsent::Create))
    };
    tokio::task::spawn_blocking(copy).await?
}

fn connect(location: &Location, if_absent: IfAbsent) -> Result<sql::Sql> {
    let opened = match location {
        Location::Folder(folder) => sqlite::open(folder, if_absent)?,
        Location::Postgres(address) => postgres::open(address, if_absent)?,
    };
    Ok(opened.ok_or_else(|| Absent(location.to_string()))?)
}

/// An empty store that is gone when it is dropped. It syncs nothing and uses no other thread, so it
/// works in virtual time.
pub fn scratch() -> Result<Arc<dyn Store>> {
    Ok(Arc::new(sqlite::scratch()?))
}

/// A store of runs, shared by any number of processes.
///
/// What a method reports as written is synced. A write that fails has changed nothing, unless
/// it has waited out [`OUTAGE_PATIENCE`]. A write whose future is dropped may still happen.
#[async_trait]
pub trait Store: Send + Sync {
    fn location(&self) -> &Location;

    /// Creates all of the runs, or none and `false` if one of their names is in use. The plan and
    /// its `plugins` are kept with them.
    async fn create(
        &self,
        plan: Arc<Plan>,
        plugins: Vec<(Digest, Bytes)>,
        runs: Vec<NewRun>,
    ) -> Result<bool>;

    /// Applies all of a commit, or none of it if its guard does not hold. Where that makes room in
    /// a lane, steps that the lane holds get a letter.
    async fn commit(&self, commit: Commit) -> Result<Receipt>;

    /// Gives a worker up to `limit` runs that are due or whose owner is dead, and raises their
    /// epochs. Gives each run with its new epoch.
    async fn claim(
        &self,
        worker: &WorkerId,
        limit: usize,
        now: Timestamp,
    ) -> Result<Vec<(RunId, u64)>>;

    /// Announces a worker, which counts as alive until the result is dropped or the process dies.
    async fn enlist(&self) -> Result<Box<dyn Presence>>;

    async fn is_alive(&self, worker: &WorkerId) -> Result<bool>;

    /// Whether a worker's process may still be there, although it may count as dead.
    async fn may_wake(&self, worker: &WorkerId) -> Result<bool>;

    /// Clears [`Effect::sender`] on a run's effects, for a worker that has stopped working on it.
    async fn withdraw_sender(&self, id: RunId, worker: &WorkerId) -> Result<()>;

    /// Notes that a worker takes any run that is due.
    async fn add_claimer(&self, worker: &WorkerId) -> Result<()>;

    /// Whether such a worker is alive.
    async fn has_claimer(&self) -> Result<bool>;

    /// The live workers, and the dead ones that still have runs.
    async fn workers(&self) -> Result<Vec<WorkerReport>>;

    /// When the next run without an owner is due.
    async fn next_due(&self) -> Result<Option<Timestamp>>;

    /// Those of a worker's runs that have a stop request or unread letters.
    async fn notices(&self, worker: &WorkerId) -> Result<Vec<(RunId, Mark)>>;

    /// A run's letters after the one with this number, oldest first.
    async fn mail(&self, id: RunId, after: u64) -> Result<Vec<(u64, Letter)>>;

    /// How much mail a run has, and whether a letter with this id was ever posted to it.
    async fn backlog(&self, id: RunId, letter_id: Option<String>) -> Result<Backlog>;

    /// Changes a lane's rule, and posts the letters that follow from that.
    async fn order_lane(&self, order: LaneOrder) -> Result<()>;

    /// Calls held steps into room that no commit has announced, as after a worker's death. It
    /// writes nothing if there is none.
    async fn unstall_lanes(&self) -> Result<()>;

    /// Every lane that a stored plan has or a rule names.
    async fn lanes(&self, writes_since: Timestamp) -> Result<BTreeMap<String, Lane>>;

    /// The runs that a filter selects, newest first.
    async fn runs(&self, filter: RunFilter, limit: usize) -> Result<Vec<Run>>;

    /// How many runs have each status.
    async fn census(&self) -> Result<Vec<(Status, u64)>>;

    async fn run(&self, id: RunId) -> Result<Run>;

    async fn snapshot(&self, id: RunId) -> Result<Snapshot>;

    /// A run with its `latest` steps, effects and acts and all that are unsettled, as of one
    /// moment. Effects come without bodies, and without the entries that a later one continues.
    async fn detail(&self, id: RunId, latest: usize) -> Result<Detail>;

    /// The entries of one round, in order, after the open writes of the step's earlier rounds.
    async fn ledger(&self, id: RunId, step: u32, round: u32) -> Result<Vec<Effect>>;

    /// The unsettled effects of all runs on one [`Effect::target`].
    async fn unsettled(&self, target: &str) -> Result<Vec<(RunId, Effect)>>;

    /// What the meters of a run's plan have counted, by grant. One that is absent is at zero.
    async fn meters(&self, id: RunId, now: Timestamp) -> Result<BTreeMap<String, Reading>>;

    /// Up to `limit` log lines after a cursor, each with its own. The first cursor is 0.
    async fn logs(&self, id: RunId, after: u64, limit: usize) -> Result<Vec<(u64, LogLine)>>;

    async fn plugin(&self, hash: Digest) -> Result<Bytes>;

    /// The effects of all runs that a filter selects, newest first, as `detail` gives them.
    async fn effects(&self, filter: EffectFilter, limit: usize) -> Result<Vec<Listed<LaneEffect>>>;

    /// The acts on one run, or else on the store and all of its runs, newest first.
    async fn acts(&self, run: Option<RunId>, limit: usize) -> Result<Vec<Listed<Act>>>;

    /// A plan that a run has, or had before an amendment.
    async fn plan(&self, hash: Digest) -> Result<Arc<Plan>>;

    /// Up to `limit` of a run's steps from a number on, those that snapshots leave out included.
    async fn steps(&self, id: RunId, from: u32, limit: usize) -> Result<Vec<Step>>;

    /// Up to `limit` of a step's past rounds from one on.
    async fn rounds(&self, id: RunId, step: u32, from: u32, limit: usize) -> Result<Vec<Round>>;

    /// Keeps the verdict of a drill of the plan with this name and hash, unless an earlier failure
    /// outweighs it.
    async fn note_drill(&self, plan: String, hash: Digest, drilled: Drilled) -> Result<()>;

    /// The latest drill of each plan that has a run, by the plan's name.
    async fn drills(&self) -> Result<BTreeMap<String, Option<Drilled>>>;

    /// What the database finds wrong when it reads all of itself, each with what to do about it.
    async fn damage(&self) -> Result<Vec<String>>;

    /// Deletes the runs that became final before a time, and the plans and plugins that no run
    /// uses then. Gives their space back, and holds up other writers only briefly at a time.
    async fn prune(&self, ended_before: Timestamp, act: Act) -> Result<Pruned>;
}

/// A live worker's registration.
#[async_trait]
pub trait Presence: Send + Sync {
    fn id(&self) -> &WorkerId;

    /// Waits for a hint that there may be a request or work. Hints can be lost, so poll as well.
    async fn summoned(&self);
}

/// A run to create.
#[derive(Clone, Debug)]
pub struct NewRun {
    pub id: RunId,
    pub name: Option<String>,
    pub input: Json,
    pub seed: Digest,
    pub standing: Standing,
    pub act: Act,
}

/// The epoch of a new run.
pub const FIRST_EPOCH: u64 = 0;
