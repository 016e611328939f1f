//! What the statements need of a database.
//!
//! They are written in the SQL that SQLite and PostgreSQL share, with `$N` for parameters. The
//! few parts that differ are written by the [`Db`] itself. No statement is ever rewritten.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use stepwell_rules::base::Timestamp;
use stepwell_rules::run::WorkerId;
use stepwell_sandbox::clock;

use super::row_write::RowWrite;
use super::value::{FromRow, Row, ToValue};
use crate::store::Location;

/// A run's `seq`.
pub type RunSeq = i64;
/// Stands where a run's `seq` would, for what concerns the whole store.
pub const ALL_RUNS: RunSeq = 0;

pub type Params<'a> = &'a [&'a dyn ToValue];
/// Statements that a database may have to run more than once. Only the last time counts.
pub type Work<'a> = &'a mut dyn FnMut(&dyn Db) -> Result<()>;

/// How long a call waits for a database that has gone out of reach.
pub const OUTAGE_PATIENCE: Duration = Duration::from_secs(60);

/// What to do if there is no store at a location.
#[derive(Clone, Copy, PartialEq)]
pub enum IfAbsent {
    /// Create it.
    Create,
    /// Fail with `Objection::Unknown`.
    Fail,
}

/// A live worker's registration.
#[async_trait]
pub trait Registration: Send + Sync {
    fn id(&self) -> &WorkerId;

    /// Waits for a hint that there may be a request or work. Hints can be lost, so poll as well.
    async fn notified(&self);
}

/// A database and its workers. Its methods block.
pub trait Database: Send + Sync {
    fn location(&self) -> &Location;

    fn read(&self, work: Work<'_>) -> Result<()>;

    fn register(&self) -> Result<Box<dyn Registration>>;

    /// What the database finds wrong when it reads all of itself.
    fn damage(&self, db: &dyn Db) -> Result<Vec<String>>;

    /// Gives back some of what deleted runs took, in a write, and says how many bytes that was.
    fn reclaim(&self, db: &dyn Db) -> Result<u64>;

    /// Gives the disk some of the space that was set aside for when it is full, if any is left.
    fn release_reserve(&self) -> bool {
        false
    }

    /// Follows the last [`reclaim`](Self::reclaim), outside of any transaction.
    fn tidy(&self) -> Result<()> {
        Ok(())
    }
}

/// The one connection through which a process writes.
pub trait WriteConnection: Send {
    /// Runs `work` in a transaction and syncs it. A frozen worker that still stands in the way at
    /// `deadline`, on the steady clock, is put out of it by force.
    fn write(&mut self, deadline: Option<Timestamp>, work: Work<'_>) -> Result<(), WriteError>;

    /// Whether [`write_at_once`](Self::write_at_once) is worth a try.
    fn is_local(&self) -> bool {
        false
    }

    /// The same as [`write`](Self::write), but only if there is nothing to wait for but the disk.
    fn write_at_once(&mut self, _work: Work<'_>) -> Option<Result<(), WriteError>> {
        None
    }
}

/// However near a deadline is, a worker is not evicted for being in the way this long.
pub const HEALTHY_COMMIT: Duration = Duration::from_millis(250);

/// How long a write with this deadline waits for another.
pub fn patience_until(deadline: Timestamp) -> Duration {
    (deadline - clock::steady()).max(HEALTHY_COMMIT)
}

/// Refuses a format that is newer than the `latest` that this version has.
pub fn check_format(format: usize, latest: usize) -> Result<usize> {
    ensure!(
        format <= latest,
        "it has format {format}, from a newer stepwell, and stepwell {} reads formats up to {latest}; \
         upgrade stepwell",
        env!("CARGO_PKG_VERSION")
    );
    Ok(format)
}

/// Why a transaction did not commit, explained for a person.
#[derive(Clone, Debug, thiserror::Error)]
pub enum WriteError {
    /// Any other work would have fared the same.
    #[error("{0}")]
    Unavailable(String),
    /// The disk has no room for it, though it may for other work.
    #[error("{0}")]
    Full(String),
    #[error("{0}")]
    Rejected(String),
}

/// What some statements need beyond the ordinary.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    /// All reads from here on see the same moment.
    Snapshot,
    /// No other process writes during this transaction. Without this, only the rows that it has
    /// locked are its own.
    OnlyWriter,
    /// The transaction may stand idle without being taken for a frozen worker's.
    Time,
}

/// A connection, for the span of one read or one write.
pub trait Db {
    fn query(
        &self,
        sql: &str,
        params: Params<'_>,
        each: &mut dyn FnMut(&dyn Row) -> Result<()>,
    ) -> Result<()>;

    /// Says how many rows were changed.
    fn execute(&self, sql: &str, params: Params<'_>) -> Result<u64>;

    /// Executes a statement on the rows of one run, before the next one that gives an answer. It
    /// keeps its place among those for the same run, and may travel with those for others.
    fn defer(&self, _run: RunSeq, sql: &str, params: Params<'_>) -> Result<()> {
        self.execute(sql, params).map(drop)
    }

    /// The same, for a statement that can share one with those for other runs.
    fn write_row(&self, _run: RunSeq, write: &RowWrite, params: Params<'_>) -> Result<()> {
        self.execute(write.for_one_row(), params).map(drop)
    }

    /// Updates a run without having read it, and has the transaction begin again if it has changed.
    /// The parameters are those of `assume` in PostgreSQL's schema.
    fn assume(&self, _run: RunSeq, _params: Params<'_>) -> Result<()> {
        bail!("a local database is asked, and nothing is assumed of it")
    }

    /// Keeps other writers from the rows of `TABLE WHERE CONDITION`, before the next query.
    fn lock(&self, _rows: &str, _params: Params<'_>) -> Result<()> {
        Ok(())
    }

    /// Follows a table, to have it read through an index.
    fn indexed_by(&self, index: &str) -> String;

    /// Follows a value, to ask whether it is in the list that is the parameter with this number.
    fn is_among(&self, parameter: usize) -> String;

    /// Ends a query, to keep other writers from its rows.
    fn lock_rows(&self) -> &'static str;

    /// The same, but it leaves out the rows that another writer has.
    fn lock_free_rows(&self) -> &'static str;

    /// Whether an answer comes without a round trip.
    fn is_local(&self) -> bool;

    fn require(&self, need: Need) -> Result<()>;

    /// Has the workers told, once this is committed, that there may be news for them.
    fn notify_workers(&self);

    fn is_alive(&self, worker: &WorkerId) -> Result<bool>;

    /// Whether a worker's process may still be there, if only frozen.
    fn may_wake(&self, worker: &WorkerId) -> Result<bool> {
        self.is_alive(worker)
    }

    /// Each with the age of its heartbeat, if it has one.
    fn live_workers(&self) -> Result<Vec<(WorkerId, Option<Duration>)>>;

    /// Makes a table number its next row after this one.
    fn count_on_from(&self, table: &str, seq: i64) -> Result<()>;
}

impl dyn Db + '_ {
    pub fn rows<T>(
        &self,
        sql: &str,
        params: Params<'_>,
        mut read: impl FnMut(&dyn Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        self.query(sql, params, &mut |row| read(row).map(|item| items.push(item)))?;
        Ok(items)
    }

    pub fn all<T: FromRow>(&self, sql: &str, params: Params<'_>) -> Result<Vec<T>> {
        self.rows(sql, params, T::from_row)
    }

    pub fn optional<T: FromRow>(&self, sql: &str, params: Params<'_>) -> Result<Option<T>> {
        Ok(self.all(sql, params)?.pop())
    }

    pub fn one<T: FromRow>(&self, sql: &str, params: Params<'_>) -> Result<T> {
        self.optional(sql, params)?.context("a row that must be there is missing")
    }

    pub fn exists(&self, sql: &str, params: Params<'_>) -> Result<bool> {
        Ok(!self.rows(sql, params, |_| Ok(()))?.is_empty())
    }
}

macro_rules! params {
    ($($value:expr),* $(,)?) => {
        &[$(&$value as &dyn $crate::store::sql::ToValue),*]
    };
}
pub(in crate::store) use params;
