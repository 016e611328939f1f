//! Getting SQLite's one write lock, and committing under it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Error, Result};
use rusqlite::Connection;

use super::connect::{LOCK_PATIENCE, explain, set_patience};
use super::evict::evict;
use super::presence::summon_all;
use super::session::Session;
use super::turnstile::Turnstile;
use super::wal::Wal;
use crate::base::Timestamp;
use crate::store::roster::Roster;
use crate::store::sql::{Db, Failure, Scribe, Work, params, patience_until};

const TURN_PATIENCE: Duration = Duration::from_millis(20);

pub struct SqliteScribe {
    pub connection: Connection,
    pub turnstile: Turnstile,
    pub wal: Option<Wal>,
    pub roster: Roster,
    pub folder: PathBuf,
}

impl Scribe for SqliteScribe {
    fn write(&mut self, deadline: Option<Timestamp>, work: Work<'_>) -> Result<(), Failure> {
        if let Some(deadline) = deadline {
            if self.begin(patience_until(deadline).min(LOCK_PATIENCE)).is_ok() {
                return self.complete(work);
            }
            // If this fails, so does the next try, with the better message.
            evict(&self.folder, &self.roster).ok();
        }
        self.begin(LOCK_PATIENCE).map_err(|error| Failure::Unavailable(self.explain(&error)))?;
        self.complete(work)
    }

    fn write_at_once(&mut self, work: Work<'_>) -> Option<Result<(), Failure>> {
        let turn = self.turnstile.enter(Duration::ZERO)?;
        begin(&mut self.connection, Duration::ZERO).ok()?;
        drop(turn);
        Some(self.complete(work))
    }
}

impl SqliteScribe {
    fn begin(&mut self, patience: Duration) -> Result<()> {
        let _turn = self.turnstile.enter(TURN_PATIENCE);
        begin(&mut self.connection, patience)
    }

    /// Does the work in the transaction that has begun, and commits it.
    fn complete(&mut self, work: Work<'_>) -> Result<(), Failure> {
        // This only saves time, so a failure is left for the commit to find.
        self.wal.take_if(|wal| wal.make_room().is_err());
        let session = Session::new(&self.connection, &self.roster);
        work(&session)
            .and_then(|()| session.execute("COMMIT", params![]))
            .map_err(|error| Failure::Rejected(self.explain(&error)))?;
        if session.has_summoned.get() {
            summon_all(&self.roster);
        }
        Ok(())
    }

    fn explain(&self, error: &Error) -> String {
        explain(&self.folder, error).to_string()
    }
}

fn begin(connection: &mut Connection, patience: Duration) -> Result<()> {
    set_patience(connection, patience)?;
    connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
    Ok(())
}
