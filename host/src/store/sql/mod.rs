//! The store in SQL. Every statement is here, once, and an [`Engine`] only carries them.

mod columns;
mod copy;
mod create;
mod db;
mod evidence;
mod lanes;
mod lists;
mod mail;
mod meters;
mod once;
mod owners;
mod plans;
mod progress;
mod prune;
mod read;
mod records;
pub mod tables;
mod tx;
mod value;
mod write;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::Semaphore;

pub use self::copy::{Purpose, copy};
pub(super) use self::db::params;
pub use self::db::{
    ALL_RUNS, Db, Engine, Failure, HEALTHY_COMMIT, Need, Params, RunSeq, Scribe, Work,
    check_format, patience_until,
};
use self::plans::Plans;
use self::tx::Tx;
pub use self::value::{Damaged, Row, ToValue, Value};
use self::writer::{Terms, Writer};
use super::{
    Backlog, Commit, Detail, Drilled, EffectFilter, Lane, LaneChange, LaneEffect, LaneOrder,
    Listed, Location, Mark, NewRun, Presence, Pruned, Reading, Receipt, RunFilter, Store,
    WorkerReport,
};
use crate::base::suspension::TRANSACTIONS;
use crate::base::{Digest, Timestamp};
use crate::plan::Plan;
use crate::run::{
    Act, Effect, Letter, LogLine, Round, Run, RunId, Snapshot, Status, Step, WorkerId,
};

/// How many connections a process reads through, each on a thread of its own.
pub const READERS: usize = 4;

pub struct Sql {
    writer: Writer,
    /// After the writer, so that it is the last to let go of the database.
    engine: Arc<dyn Engine>,
    plans: Arc<Plans>,
    has_threads: bool,
    /// A caller waits here for a connection, and not on one more thread.
    readers: Semaphore,
}

impl Sql {
    pub fn new(engine: impl Engine + 'static, scribe: impl Scribe + 'static) -> Result<Self> {
        let store = Self::without_threads(engine, scribe);
        Ok(Self { writer: store.writer.with_thread()?, has_threads: true, ..store })
    }

    /// A store whose callers do all the work, so that it can be used in virtual time.
    pub fn without_threads(engine: impl Engine + 'static, scribe: impl Scribe + 'static) -> Self {
        let (writer, engine) = (Writer::new(scribe), Arc::new(engine));
        Self {
            writer,
            engine,
            plans: Arc::default(),
            has_threads: false,
            readers: Semaphore::new(READERS),
        }
    }

    async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&dyn Engine) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if !self.has_threads {
            return question(&*self.engine);
        }
        let (engine, _reader) = (self.engine.clone(), self.readers.acquire().await?);
        let answer = move || {
            let _under_way = TRANSACTIONS.begin_blocking();
            question(&*engine)
        };
        tokio::task::spawn_blocking(answer).await?
    }

    async fn read<T: Send + 'static>(
        &self,
        query: impl Fn(&dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.ask(move |engine| {
            let mut answer = None;
            engine.read(&mut |db| query(db).map(|found| answer = Some(found)))?;
            answer.context("the store gave no answer")
        })
        .await
    }

    /// For a write that an operator needs most when the disk is full.
    async fn write_with_reserve<T: Send + 'static>(
        &self,
        terms: Terms,
        work: impl Fn(&mut Tx<'_>) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let work = Arc::new(work);
        loop {
            let work = work.clone();
            let written = self.writer.write_on(terms, move |tx| work(tx)).await;
            let is_full = matches!(
                written.as_ref().map_err(|error| error.downcast_ref()),
                Err(Some(Failure::Full(_)))
            );
            if !is_full || !self.ask(|engine| Ok(engine.release_reserve())).await? {
                return written;
            }
        }
    }

    /// Tries a small query on this thread, since going to another would cost more than it does.
    fn glance<T>(&self, query: impl Fn(&dyn Db) -> Result<Option<T>>) -> Result<Option<T>> {
        let Some(_under_way) = TRANSACTIONS.try_begin() else { return Ok(None) };
        let mut answer = None;
        let read = self.engine.read_at_once(&mut |db| query(db).map(|found| answer = found));
        read.transpose().map(|_| answer)
    }
}

#[async_trait]
impl Store for Sql {
    fn location(&self) -> &Location {
        self.engine.location()
    }

    async fn create(
        &self,
        plan: Arc<Plan>,
        plugins: Vec<(Digest, Bytes)>,
        runs: Vec<NewRun>,
    ) -> Result<bool> {
        self.create_all(plan, plugins, runs).await
    }

    async fn commit(&self, commit: Commit) -> Result<Receipt> {
        let terms = Terms { run: Some(commit.run), deadline: commit.deadline };
        match terms.deadline {
            Some(_) => self.write_with_reserve(terms, move |tx| write::commit(tx, &commit)).await,
            None => self.writer.write_on(terms, move |tx| write::commit(tx, &commit)).await,
        }
    }

    async fn claim(
        &self,
        worker: &WorkerId,
        limit: usize,
        now: Timestamp,
    ) -> Result<Vec<(RunId, u64)>> {
        // Looking first keeps an idle worker from writing. One that comes back from the dead in
        // between loses its runs all the same, which their epochs make safe.
        let (asker, worker) = (worker.clone(), worker.clone());
        let look = move |db: &dyn Db| {
            Ok((create::dead_batches(db)?, owners::dead(db, &asker)?, owners::next_due(db)?))
        };
        let (dead_batches, dead, next_due) = self.read(look).await?;
        self.discard_batches(dead_batches).await?;
        if dead.is_empty() && next_due.is_none_or(|due_at| due_at > now) {
            return Ok(Vec::new());
        }
        self.writer.write(move |tx| owners::claim(tx, &worker, &dead, limit, now)).await
    }

    async fn enlist(&self) -> Result<Box<dyn Presence>> {
        self.ask(|engine| engine.enlist()).await
    }

    async fn is_alive(&self, worker: &WorkerId) -> Result<bool> {
        let worker = worker.clone();
        self.read(move |db| db.is_alive(&worker)).await
    }

    async fn may_wake(&self, worker: &WorkerId) -> Result<bool> {
        let worker = worker.clone();
        self.read(move |db| db.may_wake(&worker)).await
    }

    async fn withdraw_sender(&self, id: RunId, worker: &WorkerId) -> Result<()> {
        let worker = worker.clone();
        self.writer.write(move |tx| progress::withdraw_sender(tx.db, id, &worker)).await
    }

    async fn add_claimer(&self, worker: &WorkerId) -> Result<()> {
        let worker = worker.clone();
        self.writer.write(move |tx| owners::add_claimer(tx.db, &worker)).await
    }

    async fn has_claimer(&self) -> Result<bool> {
        self.read(owners::has_claimer).await
    }

    async fn workers(&self) -> Result<Vec<WorkerReport>> {
        self.read(owners::workers).await
    }

    async fn next_due(&self) -> Result<Option<Timestamp>> {
        self.read(owners::next_due).await
    }

    async fn notices(&self, worker: &WorkerId) -> Result<Vec<(RunId, Mark)>> {
        let worker = worker.clone();
        self.read(move |db| mail::notices(db, &worker)).await
    }

    async fn mail(&self, id: RunId, after: u64) -> Result<Vec<(u64, Letter)>> {
        self.read(move |db| mail::after(db, read::seq(db, id)?, after)).await
    }

    async fn backlog(&self, id: RunId, letter_id: Option<String>) -> Result<Backlog> {
        self.read(move |db| mail::backlog(db, id, letter_id.as_deref())).await
    }

    async fn order_lane(&self, order: LaneOrder) -> Result<()> {
        let deadline = match order.change {
            LaneChange::Pause(request) => Some(request.depose_at),
            LaneChange::Resume | LaneChange::Limit(_) => None,
        };
        self.write_with_reserve(Terms { run: None, deadline }, move |tx| lanes::obey(tx, &order))
            .await
    }

    async fn unstall_lanes(&self) -> Result<()> {
        for lane in self.read(lanes::stalled).await? {
            self.writer.write(move |tx| lanes::open(tx, &lane)).await?;
        }
        Ok(())
    }

    async fn lanes(&self, writes_since: Timestamp) -> Result<BTreeMap<String, Lane>> {
        self.read(move |db| lanes::survey(db, writes_since)).await
    }

    async fn runs(&self, filter: RunFilter, limit: usize) -> Result<Vec<Run>> {
        self.read(move |db| lists::runs(db, &filter, limit)).await
    }

    async fn census(&self) -> Result<Vec<(Status, u64)>> {
        self.read(lists::census).await
    }

    async fn run(&self, id: RunId) -> Result<Run> {
        match self.glance(|db| read::run(db, id).map(Some))? {
            Some(run) => Ok(run),
            None => self.read(move |db| read::run(db, id)).await,
        }
    }

    async fn snapshot(&self, id: RunId) -> Result<Snapshot> {
        let plans = self.plans.clone();
        match self.glance(|db| read::snapshot_if_new(db, &plans, id))? {
            Some(snapshot) => Ok(snapshot),
            None => self.read(move |db| read::snapshot(db, &plans, id)).await,
        }
    }

    async fn detail(&self, id: RunId, latest: usize) -> Result<Detail> {
        let plans = self.plans.clone();
        self.read(move |db| read::detail(db, &plans, id, latest)).await
    }

    async fn ledger(&self, id: RunId, step: u32, round: u32) -> Result<Vec<Effect>> {
        self.read(move |db| read::ledger(db, id, step, round)).await
    }

    async fn unsettled(&self, target: &str) -> Result<Vec<(RunId, Effect)>> {
        let target = target.to_owned();
        self.read(move |db| lists::unsettled(db, &target)).await
    }

    async fn meters(&self, id: RunId, now: Timestamp) -> Result<BTreeMap<String, Reading>> {
        self.read(move |db| meters::read(db, read::seq(db, id)?, now)).await
    }

    async fn logs(&self, id: RunId, after: u64, limit: usize) -> Result<Vec<(u64, LogLine)>> {
        self.read(move |db| read::logs(db, id, after, limit)).await
    }

    async fn plugin(&self, hash: Digest) -> Result<Bytes> {
        self.read(move |db| plans::plugin(db, hash)).await
    }

    async fn effects(&self, filter: EffectFilter, limit: usize) -> Result<Vec<Listed<LaneEffect>>> {
        self.read(move |db| lists::effects(db, &filter, limit)).await
    }

    async fn acts(&self, run: Option<RunId>, limit: usize) -> Result<Vec<Listed<Act>>> {
        self.read(move |db| lists::acts(db, run, limit)).await
    }

    async fn plan(&self, hash: Digest) -> Result<Arc<Plan>> {
        let plans = self.plans.clone();
        self.read(move |db| plans.load(db, hash)).await
    }

    async fn steps(&self, id: RunId, from: u32, limit: usize) -> Result<Vec<Step>> {
        self.read(move |db| evidence::steps(db, id, from, limit)).await
    }

    async fn rounds(&self, id: RunId, step: u32, from: u32, limit: usize) -> Result<Vec<Round>> {
        self.read(move |db| evidence::rounds(db, id, step, from, limit)).await
    }

    async fn note_drill(&self, plan: String, hash: Digest, drilled: Drilled) -> Result<()> {
        self.writer.write(move |tx| evidence::put_drill(tx.db, &plan, hash, drilled)).await
    }

    async fn drills(&self) -> Result<BTreeMap<String, Option<Drilled>>> {
        self.read(evidence::drills).await
    }

    async fn damage(&self) -> Result<Vec<String>> {
        let engine = self.engine.clone();
        self.read(move |db| engine.damage(db)).await
    }

    async fn prune(&self, ended_before: Timestamp, act: Act) -> Result<Pruned> {
        self.prune_all(ended_before, act).await
    }
}
