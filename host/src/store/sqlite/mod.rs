//! The store in a folder: SQLite in WAL mode, with every commit synced.

mod columns;
mod connect;
mod evict;
mod evidence;
mod lanes;
mod mail;
mod meters;
mod once;
mod presence;
mod progress;
mod prune;
mod read;
mod records;
mod turnstile;
mod write;
mod writer;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use rusqlite::Connection;
use tempfile::TempDir;

use self::connect::{connect, explain, migrate, sync_ancestors};
use self::lanes::Lanes;
use self::presence::Roster;
use self::turnstile::Turnstile;
use self::writer::Writer;
use super::{
    Backlog, Commit, Detail, Drilled, EffectFilter, Lane, LaneChange, LaneEffect, LaneOrder,
    Listed, Mark, NewRun, Presence, Pruned, Reading, Receipt, RunFilter, Store,
};
use crate::base::{Digest, Timestamp, folders};
use crate::plan::Plan;
use crate::run::{
    Act, Change, Effect, Letter, LogLine, Round, Run, RunId, Snapshot, Step, WorkerId,
};

pub struct Sqlite {
    folder: PathBuf,
    /// Apart from the writer, so that looking works while another process holds the write lock.
    reader: Arc<Mutex<Connection>>,
    writer: Writer,
    roster: Roster,
    /// Set for a scratch store. Last, so that it is removed once the database is closed.
    scratch: Option<TempDir>,
}

impl Sqlite {
    pub fn open(folder: PathBuf) -> Result<Self> {
        Self::open_in(folder, None)
    }

    pub fn scratch() -> Result<Self> {
        let folder = TempDir::with_prefix("stepwell-").context("cannot make a temporary folder")?;
        Self::open_in(folder.path().to_owned(), Some(folder))
    }

    fn open_in(folder: PathBuf, scratch: Option<TempDir>) -> Result<Self> {
        let open = || {
            let is_durable = scratch.is_none();
            folders::create_private(&folder)?;
            let turnstile = Turnstile::open(&folder)?;
            let mut connection = connect(&folder, is_durable)?;
            if migrate(&mut connection, &turnstile)? && is_durable {
                sync_ancestors(&folder);
            }
            let writer = Writer::new(connection, turnstile, folder.clone());
            Ok(Self {
                reader: Arc::new(Mutex::new(connect(&folder, is_durable)?)),
                writer: if is_durable { writer.with_thread()? } else { writer },
                roster: Roster::new(&folder),
                folder: folder.clone(),
                scratch,
            })
        };
        open().map_err(|error| explain(&folder, &error))
    }

    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let reader = self.reader.clone();
        let read = move || query(&*reader.lock().transaction()?);
        let result =
            if self.scratch.is_some() { read() } else { tokio::task::spawn_blocking(read).await? };
        result.map_err(|error| explain(&self.folder, &error))
    }

    /// A write that bears on lanes. If it posts letters, the workers are summoned to them.
    async fn write_lanes<T: Send + 'static>(
        &self,
        deadline: Option<Timestamp>,
        work: impl Fn(&Connection, &mut Lanes<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let roster = self.roster.clone();
        let written = self.writer.write_by(deadline, move |db| {
            let mut lanes = Lanes::new(db, &roster);
            Ok((work(db, &mut lanes)?, lanes.has_posted))
        });
        let (value, has_posted) = written.await?;
        if has_posted {
            self.roster.summon_all();
        }
        Ok(value)
    }
}

#[async_trait]
impl Store for Sqlite {
    fn location(&self) -> String {
        self.folder.display().to_string()
    }

    async fn create(
        &self,
        plan: Arc<Plan>,
        plugins: Vec<(Digest, Bytes)>,
        runs: Vec<NewRun>,
    ) -> Result<bool> {
        let needs_worker = runs.iter().any(|run| run.standing.due_at.is_some());
        let created =
            self.writer.write(move |db| write::create(db, &plan, &plugins, &runs)).await?;
        if needs_worker {
            self.roster.summon_all();
        }
        Ok(created)
    }

    async fn commit(&self, commit: Commit) -> Result<Receipt> {
        let needs_worker = commit.changes.iter().any(|change| match change {
            Change::Request(_) | Change::Post { .. } => true,
            Change::Transfer(standing) => standing.due_at.is_some(),
            _ => false,
        });
        let receipt = self
            .write_lanes(commit.deadline, move |db, lanes| write::commit(db, lanes, &commit))
            .await?;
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
        self.write_lanes(deadline, move |_, lanes| lanes.obey(&order)).await
    }

    async fn unstall_lanes(&self) -> Result<()> {
        let roster = self.roster.clone();
        for lane in self.read(move |db| Lanes::new(db, &roster).stalled()).await? {
            self.write_lanes(None, move |_, lanes| lanes.open(&lane)).await?;
        }
        Ok(())
    }

    async fn lanes(&self, writes_since: Timestamp) -> Result<BTreeMap<String, Lane>> {
        let roster = self.roster.clone();
        self.read(move |db| Lanes::new(db, &roster).survey(writes_since)).await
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

    async fn meters(&self, id: RunId, now: Timestamp) -> Result<BTreeMap<String, Reading>> {
        self.read(move |db| meters::read(db, read::seq(db, id)?, now)).await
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

    async fn plan(&self, hash: Digest) -> Result<Arc<Plan>> {
        self.read(move |db| read::plan(db, hash)).await
    }

    async fn steps(&self, id: RunId, from: u32, limit: usize) -> Result<Vec<Step>> {
        self.read(move |db| evidence::steps(db, id, from, limit)).await
    }

    async fn rounds(&self, id: RunId, step: u32, from: u32, limit: usize) -> Result<Vec<Round>> {
        self.read(move |db| evidence::rounds(db, id, step, from, limit)).await
    }

    async fn note_drill(&self, plan: String, drilled: Drilled) -> Result<()> {
        self.writer.write(move |db| evidence::put_drill(db, &plan, drilled)).await
    }

    async fn drills(&self) -> Result<BTreeMap<String, Option<Drilled>>> {
        self.read(evidence::drills).await
    }

    async fn damage(&self) -> Result<Vec<String>> {
        self.read(evidence::damage).await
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
