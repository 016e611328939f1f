//! All that can be asked of a store.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use bytes::Bytes;
use stepwell_rules::base::{Digest, Json, Timestamp};
use stepwell_rules::plan::Plan;
use stepwell_rules::run::{
    Act, Change, Effect, EffectId, History, Items, Launch, LogLine, Message, Round, Run, RunId,
    Snapshot, Status, Step, WorkerId,
};
use stepwell_sandbox::blocking::BlockingDrop;

use super::acts::put_act;
use super::connections::Connections;
use super::db::{Db, Registration};
use super::tx::Tx;
use super::writer::WriteOptions;
use super::{
    children, create, doubts, evidence, ids, lanes, lists, mail, meters, once, owners, plans,
    progress, read,
};
use crate::store::commit::{Commit, Mark, NewRun, Receipt};
use crate::store::lane::{Lane, LaneChange, LaneOrder};
use crate::store::location::Location;
use crate::store::query::{
    Backlog, Detail, Drilled, EffectFilter, LaneEffect, Listed, OnceFilter, OnceReport, Pruned,
    Reading, RunFilter, Selection, WorkerReport,
};
use crate::trace::Tracer;

/// A store of runs, shared by any number of processes.
///
/// What a method reports as written is synced. A write that fails has changed nothing, unless
/// it has waited out an outage. A write whose future is dropped may still happen.
#[derive(Clone)]
pub struct Store {
    pub(super) sql: Arc<BlockingDrop<Connections>>,
    hook: Option<Arc<dyn CommitHook>>,
    /// If set, what spans runs has only the runs, effects, acts and `once` values of these plans.
    plans: Option<Vec<String>>,
    tracer: Option<Arc<Tracer>>,
    /// Where notifications link to.
    console_url: Arc<str>,
}

/// Stands between a store and its callers, to watch them or to hold them up.
#[async_trait]
pub trait CommitHook: Send + Sync {
    /// Comes before every call.
    async fn enter(&self) {}

    /// Takes a commit to the store, or does not.
    async fn commit(&self, store: &Store, commit: Commit) -> Result<Receipt>;
}

impl Store {
    pub fn new(sql: Connections) -> Self {
        let sql = BlockingDrop::new(sql).into();
        Self { sql, hook: None, plans: None, tracer: None, console_url: "".into() }
    }

    /// The same store, whose commits are traced if there is a `tracer`.
    pub fn traced_by(self, tracer: Option<Arc<Tracer>>) -> Self {
        Self { tracer, ..self }
    }

    /// The same store, whose notifications link to the console at a URL.
    pub fn linking_to(self, console_url: &str) -> Self {
        Self { console_url: console_url.trim_end_matches('/').into(), ..self }
    }

    /// The same store, with this as its one hook.
    pub fn with_hook(&self, hook: Arc<dyn CommitHook>) -> Self {
        Self { hook: Some(hook), ..self.clone() }
    }

    /// The same store, whose lists have only what is of these plans, or else of all.
    pub fn limited_to(&self, plans: Option<Vec<String>>) -> Self {
        Self { plans, ..self.clone() }
    }

    pub fn plans(&self) -> Option<&[String]> {
        self.plans.as_deref()
    }

    pub fn reaches(&self, plan: &str) -> bool {
        self.plans().is_none_or(|plans| plans.iter().any(|reached| reached == plan))
    }

    pub(super) async fn enter(&self) -> &Connections {
        if let Some(hook) = &self.hook {
            hook.enter().await;
        }
        &self.sql
    }

    pub fn location(&self) -> &Location {
        self.sql.database.location()
    }

    /// Creates all of the runs, or none and `false` if one of their names is in use. The plan and
    /// its `plugins` are kept with them.
    pub async fn create(
        &self,
        plan: Arc<Plan>,
        plugins: Vec<(Digest, Bytes)>,
        runs: Vec<NewRun>,
    ) -> Result<bool> {
        self.enter().await.create_all(plan, plugins, runs).await
    }

    /// Applies all of a commit, or none of it if its guard does not hold or its send may not go.
    /// Where that makes room in a lane, steps that the lane holds get a message.
    pub async fn commit(&self, mut commit: Commit) -> Result<Receipt> {
        for change in &mut commit.changes {
            if let Change::Notify(notification) = change {
                notification.event.link = format!("{}/#/runs/{}", self.console_url, commit.run);
            }
        }
        let sql = self.enter().await;
        match (&self.hook, &self.tracer) {
            (Some(hook), _) => {
                hook.commit(&Self { hook: None, plans: None, ..self.clone() }, commit).await
            }
            (None, Some(tracer)) => Box::pin(sql.commit_traced(commit, tracer)).await,
            (None, None) => sql.commit(commit).await,
        }
    }

    /// Gives a worker up to `limit` runs that are due or whose owner is dead, and raises their
    /// epochs. Gives each run with its new epoch.
    pub async fn claim(
        &self,
        worker: &WorkerId,
        limit: usize,
        now: Timestamp,
    ) -> Result<Vec<(RunId, u64)>> {
        let sql = self.enter().await;
        // Looking first keeps an idle worker from writing. One that comes back from the dead in
        // between loses its runs all the same, which their epochs make safe.
        let (asker, worker) = (worker.clone(), worker.clone());
        let look = move |db: &dyn Db| {
            Ok((create::dead_batches(db)?, owners::dead(db, &asker)?, owners::next_due(db)?))
        };
        let (dead_batches, dead, next_due) = sql.read(look).await?;
        sql.discard_batches(dead_batches).await?;
        if dead.is_empty() && next_due.is_none_or(|due_at| due_at > now) {
            return Ok(Vec::new());
        }
        sql.writer.write(move |tx| owners::claim(tx, &worker, &dead, limit, now)).await
    }

    /// Gives a worker one run that has no live owner, unless it has changed hands since it was
    /// read.
    pub async fn claim_run(
        &self,
        worker: &WorkerId,
        &Run { id, epoch, .. }: &Run,
    ) -> Result<Option<u64>> {
        let (worker, options) =
            (worker.clone(), WriteOptions { run: Some(id), ..WriteOptions::default() });
        self.enter()
            .await
            .writer
            .write_on(options, move |tx| owners::claim_run(tx, &worker, id, epoch))
            .await
    }

    pub async fn has_live_owner(&self, run: &Run) -> Result<bool> {
        match &run.worker {
            Some(worker) => self.is_alive(worker).await,
            None => Ok(false),
        }
    }

    /// Announces a worker, which counts as alive until the result is dropped or the process dies.
    pub async fn register(&self) -> Result<Box<dyn Registration>> {
        self.enter().await.register().await
    }

    pub async fn is_alive(&self, worker: &WorkerId) -> Result<bool> {
        let worker = worker.clone();
        self.enter().await.read(move |db| db.is_alive(&worker)).await
    }

    /// Whether a worker's process may still be there, although it may count as dead.
    pub async fn may_wake(&self, worker: &WorkerId) -> Result<bool> {
        let worker = worker.clone();
        self.enter().await.read(move |db| db.may_wake(&worker)).await
    }

    /// Clears [`Effect::sender`] on a run's effects, for a worker that has stopped working on it.
    pub async fn withdraw_sender(&self, id: RunId, worker: &WorkerId) -> Result<()> {
        let worker = worker.clone();
        self.enter()
            .await
            .writer
            .write(move |tx| progress::withdraw_sender(tx.db, id, &worker))
            .await
    }

    /// Notes that a worker takes any run that is due.
    pub async fn add_claimer(&self, worker: &WorkerId) -> Result<()> {
        let worker = worker.clone();
        self.enter().await.writer.write(move |tx| owners::add_claimer(tx.db, &worker)).await
    }

    /// Whether such a worker is alive.
    pub async fn has_claimer(&self) -> Result<bool> {
        self.enter().await.read(owners::has_claimer).await
    }

    /// The live workers, and the dead ones that still have runs.
    pub async fn workers(&self) -> Result<Vec<WorkerReport>> {
        self.enter().await.read(owners::workers).await
    }

    /// When a run that has no owner may be claimed.
    pub async fn due_at(&self, id: RunId) -> Result<Option<Timestamp>> {
        self.enter()
            .await
            .read(move |db| ids::by_id(db, "SELECT due_at FROM runs WHERE id = $1", id))
            .await
    }

    /// When the next run without an owner is due.
    pub async fn next_due(&self) -> Result<Option<Timestamp>> {
        self.enter().await.read(owners::next_due).await
    }

    /// Those of a worker's runs that have a stop request or unread messages.
    pub async fn notices(&self, worker: &WorkerId) -> Result<Vec<(RunId, Mark)>> {
        let worker = worker.clone();
        self.enter().await.read(move |db| mail::notices(db, &worker)).await
    }

    /// A run's messages after the one with this number, oldest first.
    pub async fn mail(&self, id: RunId, after: u64) -> Result<Vec<(u64, Message)>> {
        self.enter().await.read(move |db| mail::after(db, ids::seq(db, id)?, after)).await
    }

    /// How much mail a run has, and whether a message with this id was ever posted to it.
    pub async fn backlog(&self, id: RunId, message_id: Option<String>) -> Result<Backlog> {
        self.enter().await.read(move |db| mail::backlog(db, id, message_id.as_deref())).await
    }

    /// Changes a lane's rule, and posts the messages that follow from that.
    pub async fn order_lane(&self, order: LaneOrder) -> Result<()> {
        let deadline = match order.change {
            LaneChange::Pause(request) => Some(request.depose_at),
            LaneChange::Resume | LaneChange::Limit(_) => None,
        };
        self.enter()
            .await
            .write_with_reserve(WriteOptions { deadline, ..WriteOptions::default() }, move |tx| {
                lanes::change_lane(tx, &order)
            })
            .await
    }

    /// Calls held steps into room that no commit has announced, as after a worker's death. It
    /// writes nothing if there is none.
    pub async fn unstall_lanes(&self) -> Result<()> {
        let sql = self.enter().await;
        for lane in sql.read(lanes::stalled).await? {
            sql.writer.write(move |tx| lanes::open(tx, &lane)).await?;
        }
        Ok(())
    }

    /// Every lane that a stored plan has or a rule names.
    pub async fn lanes(&self, writes_since: Timestamp) -> Result<BTreeMap<String, Lane>> {
        self.enter().await.read(move |db| lanes::survey(db, writes_since)).await
    }

    /// The runs that a filter selects, newest first.
    pub async fn runs(&self, filter: RunFilter, limit: usize) -> Result<Vec<Run>> {
        let plans = self.plans.clone();
        self.enter().await.read(move |db| lists::runs(db, &plans, &filter, limit)).await
    }

    /// How many runs of each plan a selection has.
    pub async fn count(&self, selection: Selection) -> Result<Vec<(String, u64)>> {
        let plans = self.plans.clone();
        self.enter().await.read(move |db| lists::count(db, &plans, &selection)).await
    }

    /// A number that changes whenever runs are pruned.
    pub async fn missing_runs(&self) -> Result<i64> {
        self.enter().await.read(lists::missing_runs).await
    }

    /// How many runs have each status.
    pub async fn census(&self) -> Result<Vec<(Status, u64)>> {
        self.enter().await.read(lists::census).await
    }

    pub async fn run(&self, id: RunId) -> Result<Run> {
        self.enter().await.read(move |db| read::run(db, id)).await
    }

    pub async fn snapshot(&self, id: RunId) -> Result<Snapshot> {
        let sql = self.enter().await;
        let plans = sql.plans.clone();
        sql.read(move |db| read::snapshot(db, &plans, id)).await
    }

    /// A run with its `latest` steps, effects and acts and all that are unsettled, as of one
    /// moment. Effects come without bodies, and without the entries that a later one continues.
    pub async fn detail(&self, id: RunId, latest: usize) -> Result<Detail> {
        let sql = self.enter().await;
        let plans = sql.plans.clone();
        sql.read(move |db| read::detail(db, &plans, id, latest)).await
    }

    /// The entries of one round, in order, after the open writes of the step's earlier rounds.
    pub async fn ledger(&self, id: RunId, step: u32, round: u32) -> Result<Vec<Effect>> {
        self.enter().await.read(move |db| read::ledger(db, id, step, round)).await
    }

    /// All of an effect, of which a list has only the start.
    pub async fn effect(&self, run: RunId, id: EffectId) -> Result<Effect> {
        let found =
            self.enter().await.read(move |db| doubts::effect(db, ids::seq(db, run)?, id)).await?;
        found.context("the effect has gone")
    }

    /// The unsettled effects of all runs on one [`Effect::target`].
    pub async fn unsettled(&self, target: &str) -> Result<Vec<(RunId, Effect)>> {
        let target = target.to_owned();
        self.enter().await.read(move |db| lists::unsettled(db, &target)).await
    }

    /// What the meters of a run's plan have counted, by grant. One that is absent is at zero.
    pub async fn meters(&self, id: RunId, now: Timestamp) -> Result<BTreeMap<String, Reading>> {
        self.enter().await.read(move |db| meters::read(db, ids::seq(db, id)?, now)).await
    }

    /// Up to `limit` log lines after a cursor, each with its own. The first cursor is 0.
    pub async fn logs(&self, id: RunId, after: u64, limit: usize) -> Result<Vec<(u64, LogLine)>> {
        self.enter().await.read(move |db| read::logs(db, id, after, limit)).await
    }

    pub async fn plugin(&self, hash: Digest) -> Result<Bytes> {
        self.enter().await.read(move |db| plans::plugin(db, hash)).await
    }

    /// The effects of all runs that a filter selects, newest first, as `detail` gives them.
    pub async fn effects(
        &self,
        filter: EffectFilter,
        limit: usize,
    ) -> Result<Vec<Listed<LaneEffect>>> {
        let plans = self.plans.clone();
        self.enter().await.read(move |db| lists::effects(db, &plans, &filter, limit)).await
    }

    /// The acts on one run, or else on the store and all of its runs, newest first.
    pub async fn acts(&self, run: Option<RunId>, limit: usize) -> Result<Vec<Listed<Act>>> {
        let plans = self.plans.clone();
        self.enter().await.read(move |db| lists::acts(db, &plans, run, limit)).await
    }

    /// The actor who has started a run.
    pub async fn starter(&self, id: RunId) -> Result<Option<String>> {
        self.enter().await.read(move |db| read::starter(db, id)).await
    }

    /// A plan that a run has, or had before an amendment.
    pub async fn plan(&self, hash: Digest) -> Result<Arc<Plan>> {
        let sql = self.enter().await;
        let plans = sql.plans.clone();
        sql.read(move |db| plans.load(db, hash)).await
    }

    /// Up to `limit` of a run's steps from a number on, those that snapshots leave out included.
    pub async fn steps(&self, id: RunId, from: u32, limit: usize) -> Result<Vec<Step>> {
        self.enter().await.read(move |db| evidence::steps(db, id, from, limit)).await
    }

    /// The numbers of a step and of all under it.
    pub async fn family(&self, id: RunId, step: u32) -> Result<Vec<u32>> {
        self.enter().await.read(move |db| children::family(db, ids::seq(db, id)?, step)).await
    }

    /// Up to `limit` items in the order of their array, without their inputs.
    pub async fn items(&self, id: RunId, items: Items, limit: usize) -> Result<Vec<Step>> {
        self.enter()
            .await
            .read(move |db| children::items(db, ids::seq(db, id)?, items, limit))
            .await
    }

    /// The same, but only their numbers and their outputs.
    pub async fn outputs(&self, id: RunId, items: Items, limit: usize) -> Result<Vec<(u32, Json)>> {
        self.enter()
            .await
            .read(move |db| children::outputs(db, ids::seq(db, id)?, items, limit))
            .await
    }

    /// The `once` values that a filter selects, the latest first.
    pub async fn once_values(&self, filter: OnceFilter, limit: usize) -> Result<Vec<OnceReport>> {
        let plans = self.plans.clone();
        self.enter().await.read(move |db| once::list(db, &plans, &filter, limit)).await
    }

    /// Frees those of them whose steps have ended, and says how many that were.
    pub async fn forget_once(&self, filter: OnceFilter, act: Act) -> Result<u64> {
        let plans = self.plans.clone();
        let forget = move |tx: &mut Tx<'_>| {
            put_act(tx.db, None, &act).and_then(|()| once::forget(tx.db, &plans, &filter))
        };
        self.enter().await.writer.write(forget).await
    }

    /// What a launch catches up with, if it does.
    pub async fn history(
        &self,
        id: RunId,
        Launch { step, key, .. }: &Launch,
    ) -> Result<Option<Arc<History>>> {
        let Some(number) = step.cue.catch_up.as_ref().map(|_| step.number) else { return Ok(None) };
        let recorded =
            self.enter().await.read(move |db| evidence::recorded(db, id, number)).await?;
        Ok(Some(History::of(step, *key, recorded).into()))
    }

    /// Up to `limit` of a step's past rounds from one on.
    pub async fn rounds(
        &self,
        id: RunId,
        step: u32,
        from: u32,
        limit: usize,
    ) -> Result<Vec<Round>> {
        self.enter().await.read(move |db| evidence::rounds(db, id, step, from, limit)).await
    }

    /// Keeps the verdict of a drill of the plan with this name and hash, unless an earlier failure
    /// outweighs it.
    pub async fn note_drill(&self, plan: String, hash: Digest, drilled: Drilled) -> Result<()> {
        self.enter()
            .await
            .writer
            .write(move |tx| evidence::put_drill(tx.db, &plan, hash, drilled))
            .await
    }

    /// The latest drill of each plan that has a run, by the plan's name.
    pub async fn drills(&self) -> Result<BTreeMap<String, Option<Drilled>>> {
        self.enter().await.read(evidence::drills).await
    }

    /// What the database finds wrong when it reads all of itself, each with what to do about it.
    pub async fn damage(&self) -> Result<Vec<String>> {
        let sql = self.enter().await;
        let database = sql.database.clone();
        sql.read(move |db| database.damage(db)).await
    }

    /// Deletes the runs that became final before a time, and the plans and plugins that no run
    /// uses then. Gives their space back, and holds up other writers only briefly at a time.
    pub async fn prune(&self, ended_before: Timestamp, act: Act) -> Result<Pruned> {
        self.enter().await.prune_all(ended_before, act).await
    }
}
