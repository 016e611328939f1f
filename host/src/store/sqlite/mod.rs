//! The store in a folder: SQLite in WAL mode, with every commit synced.

mod columns;
mod connect;
mod evict;
mod presence;
mod prune;
mod read;
mod records;
mod turnstile;
mod write;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use rusqlite::Connection;

use self::connect::{connect, explain, migrate};
use self::presence::Roster;
use self::turnstile::Turnstile;
use self::write::StoredPlan;
use self::writer::Writer;
use super::{
    Commit, Detail, EffectFilter, LaneEffect, Listed, NewRun, Presence, Pruned, Receipt, RunFilter,
    Store,
};
use crate::base::{Digest, Timestamp, folders};
use crate::plan::Plan;
use crate::run::{Act, Change, Effect, LogLine, Run, RunId, Snapshot, StopRequest, WorkerId};

pub struct Sqlite {
    folder: PathBuf,
    /// Apart from the writer, so that looking works while another process holds the write lock.
    reader: Arc<Mutex<Connection>>,
    writer: Writer,
    roster: Roster,
}

impl Sqlite {
    pub fn open(folder: PathBuf) -> Result<Self> {
        let open = || {
            folders::create_private(&folder)?;
            let turnstile = Turnstile::open(&folder)?;
            let mut connection = connect(&folder)?;
            migrate(&mut connection, &turnstile, &folder)?;
            Ok(Self {
                reader: Arc::new(Mutex::new(connect(&folder)?)),
                writer: Writer::start(connection, turnstile, folder.clone())?,
                roster: Roster::new(&folder),
                folder: folder.clone(),
            })
        };
        open().map_err(|error| explain(&folder, &error))
    }

    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let reader = self.reader.clone();
        let result = tokio::task::spawn_blocking(move || query(&*reader.lock().transaction()?));
        result.await?.map_err(|error| explain(&self.folder, &error))
    }
}

#[async_trait]
impl Store for Sqlite {
    fn location(&self) -> String {
        self.folder.display().to_string()
    }

    async fn create(
        &self,
        plan: &Plan,
        plugins: Vec<(Digest, Bytes)>,
        runs: Vec<NewRun>,
    ) -> Result<bool> {
        let json = serde_json::to_string(plan)?;
        let plan = StoredPlan { name: plan.name.clone(), steps: plan.steps.len(), json, plugins };
        let needs_worker = runs.iter().any(|run| run.standing.due_at.is_some());
        let created = self.writer.write(move |db| write::create(db, &plan, &runs)).await?;
        if needs_worker {
            self.roster.summon_all();
        }
        Ok(created)
    }

    async fn commit(&self, commit: Commit) -> Result<Receipt> {
        let needs_worker = commit.changes.iter().any(|change| match change {
            Change::Request(_) => true,
            Change::Transfer(standing) => standing.due_at.is_some(),
            _ => false,
        });
        let receipt =
            self.writer.write_by(commit.deadline, move |db| write::commit(db, &commit)).await?;
        if needs_worker {
            self.roster.summon_all();
        }
        Ok(receipt)
    }

    async fn claim(
        &self,
        worker: &WorkerId,
        limit: usize,
        now: Timestamp,
    ) -> Result<Vec<(RunId, u64)>> {
        // Looking first keeps an idle worker away from the write lock. The dead stay dead, so
        // what is seen here still holds in the transaction.
        let (mut dead, next_due) =
            self.read(|db| Ok((read::owners(db)?, read::next_due(db)?))).await?;
        dead.retain(|owner| matches!(self.roster.is_alive(owner), Ok(false)));
        if dead.is_empty() && next_due.is_none_or(|due_at| due_at > now) {
            return Ok(Vec::new());
        }
        let worker = worker.clone();
        self.writer.write(move |db| write::claim(db, &worker, &dead, limit, now)).await
    }

    async fn enlist(&self) -> Result<Box<dyn Presence>> {
        self.roster.enlist().map_err(|error| explain(&self.folder, &error))
    }

    async fn is_alive(&self, worker: &WorkerId) -> Result<bool> {
        self.roster.is_alive(worker).map_err(|error| explain(&self.folder, &error.into()))
    }

    async fn next_due(&self) -> Result<Option<Timestamp>> {
        self.read(read::next_due).await
    }

    async fn requests(&self, worker: &WorkerId) -> Result<Vec<(RunId, StopRequest)>> {
        let worker = worker.clone();
        self.read(move |db| read::requests(db, &worker)).await
    }

    async fn runs(&self, filter: RunFilter, limit: usize) -> Result<Vec<Run>> {
        self.read(move |db| read::runs(db, &filter, limit)).await
    }

    async fn run(&self, id: RunId) -> Result<Run> {
        self.read(move |db| read::run(db, id)).await
    }

    async fn snapshot(&self, id: RunId) -> Result<Snapshot> {
        self.read(move |db| read::snapshot(db, id)).await
    }

    async fn detail(&self, id: RunId, latest: usize) -> Result<Detail> {
        self.read(move |db| read::detail(db, id, latest)).await
    }

    async fn ledger(&self, id: RunId, step: u32, round: u32) -> Result<Vec<Effect>> {
        self.read(move |db| read::ledger(db, id, step, round)).await
    }

    async fn unsettled(&self, target: &str) -> Result<Vec<(RunId, Effect)>> {
        let target = target.to_owned();
        self.read(move |db| read::unsettled(db, &target)).await
    }

    async fn logs(&self, id: RunId, after: u64, limit: usize) -> Result<Vec<(u64, LogLine)>> {
        self.read(move |db| read::logs(db, id, after, limit)).await
    }

    async fn plugin(&self, hash: Digest) -> Result<Bytes> {
        self.read(move |db| read::plugin(db, hash)).await
    }

    async fn effects(&self, filter: EffectFilter, limit: usize) -> Result<Vec<Listed<LaneEffect>>> {
        self.read(move |db| read::effects(db, &filter, limit)).await
    }

    async fn acts(&self, run: Option<RunId>, limit: usize) -> Result<Vec<Listed<Act>>> {
        self.read(move |db| read::acts(db, run, limit)).await
    }

    async fn prune(&self, ended_before: Timestamp, act: Act) -> Result<Pruned> {
        let pruned = prune::prune(&self.writer, ended_before, act).await?;
        // The file shrinks when the WAL is folded in. If a reader is in the way, that comes later.
        let reader = self.reader.clone();
        tokio::task::spawn_blocking(move || {
            reader.lock().execute_batch("PRAGMA wal_checkpoint(PASSIVE)")
        })
        .await?
        .ok();
        Ok(pruned)
    }
}
