//! Getting SQLite's one write lock, and committing under it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Error, Result};
use rusqlite::{Connection, ErrorCode};
use stepwell_rules::base::Timestamp;

use super::connect::{LOCK_PATIENCE, explain, set_patience};
use super::evict::evict;
use super::registration::notify_all;
use super::session::Session;
use super::wal::Wal;
use super::write_queue::WriteQueue;
use crate::store::sql::{
    Db, HEALTHY_COMMIT, Work, WriteConnection, WriteError, params, patience_until,
};
use crate::store::worker_locks::WorkerLocks;

const QUEUE_PATIENCE: Duration = Duration::from_millis(20);

pub struct SqliteWriteConnection {
    pub connection: Connection,
    pub queue: WriteQueue,
    pub wal: Option<Wal>,
    pub locks: WorkerLocks,
    pub folder: PathBuf,
}

impl WriteConnection for SqliteWriteConnection {
    fn write(&mut self, deadline: Option<Timestamp>, work: Work<'_>) -> Result<(), WriteError> {
        let since = Instant::now();
        let mut begun =
            self.begin(deadline.map_or(LOCK_PATIENCE, patience_until).min(LOCK_PATIENCE));
        while begun.as_ref().is_err_and(is_locked)
            && deadline.is_some()
            && since.elapsed() < LOCK_PATIENCE + HEALTHY_COMMIT
        {
            // If this fails, so does the next try, with the better message.
            evict(&self.folder, &self.locks).ok();
            begun = self.begin(HEALTHY_COMMIT);
        }
        begun.map_err(|error| self.failure(&error))?;
        self.complete(work)
    }

    fn is_local(&self) -> bool {
        true
    }

    fn write_at_once(&mut self, work: Work<'_>) -> Option<Result<(), WriteError>> {
        let turn = self.queue.enter(Duration::ZERO)?;
        begin(&mut self.connection, Duration::ZERO).ok()?;
        drop(turn);
        Some(self.complete(work))
    }
}

impl SqliteWriteConnection {
    fn begin(&mut self, patience: Duration) -> Result<()> {
        let _turn = self.queue.enter(QUEUE_PATIENCE);
        begin(&mut self.connection, patience)
    }

    /// Does the work in the transaction that has begun, and commits it.
    fn complete(&mut self, work: Work<'_>) -> Result<(), WriteError> {
        // This only saves time, so a failure is left for the commit to find.
        self.wal.take_if(|wal| wal.make_room().is_err());
        let session = Session::new(&self.connection, &self.locks);
        work(&session)
            .and_then(|()| session.execute("COMMIT", params![]))
            .map_err(|error| self.failure(&error))?;
        if session.has_news.get() {
            notify_all(&self.locks);
        }
        Ok(())
    }

    fn failure(&self, error: &Error) -> WriteError {
        let explained = explain(&self.folder, error).to_string();
        match code_of(error) {
            Some(ErrorCode::DiskFull) => WriteError::Full(explained),
            _ if is_locked(error) => WriteError::Unavailable(explained),
            _ => WriteError::Rejected(explained),
        }
    }
}

fn is_locked(error: &Error) -> bool {
    code_of(error) == Some(ErrorCode::DatabaseBusy)
}

fn code_of(error: &Error) -> Option<ErrorCode> {
    error.downcast_ref::<rusqlite::Error>()?.sqlite_error_code()
}

fn begin(connection: &mut Connection, patience: Duration) -> Result<()> {
    set_patience(connection, patience)?;
    connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
    Ok(())
}
