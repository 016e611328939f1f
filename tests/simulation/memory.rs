//! SQLite in memory. Files and a new schema for each history would take a third of a hunt's time.

use std::sync::Arc;

use anyhow::{Result, bail};
use parking_lot::Mutex;
use rusqlite::Connection;
use stepwell_rules::base::Timestamp;

use super::connect::{MIGRATIONS, keep_statements};
use super::session::Session;
use crate::store::sql::{Database, Db, Work, WriteConnection, params};
use crate::store::worker_locks::WorkerLocks;
use crate::store::{Location, Registration, WriteError};

#[derive(Clone)]
pub struct InMemory {
    connection: Arc<Mutex<Connection>>,
    /// Neither is ever opened.
    location: Location,
    locks: WorkerLocks,
}

impl InMemory {
    /// This thread's database, without the rows of its previous history.
    pub fn emptied() -> Self {
        thread_local!(static OWN: InMemory = InMemory::new().unwrap());
        let own = OWN.with(Self::clone);
        own.read(&mut |db| {
            let sql = "SELECT name FROM sqlite_schema WHERE type = 'table'";
            let empty = |table: String| db.execute(&format!("DELETE FROM {table}"), params![]);
            db.all(sql, params![])?.into_iter().try_for_each(|table| empty(table).map(drop))
        })
        .unwrap();
        own
    }

    fn new() -> Result<Self> {
        let connection = Connection::open_in_memory()?;
        keep_statements(&connection)?;
        connection.execute_batch(&MIGRATIONS.concat())?;
        let (location, locks) = (Location::Folder("".into()), WorkerLocks::new("".as_ref()));
        Ok(Self { connection: Arc::new(connection.into()), location, locks })
    }
}

impl Database for InMemory {
    fn location(&self) -> &Location {
        &self.location
    }

    fn read(&self, work: Work<'_>) -> Result<()> {
        work(&Session::new(&self.connection.lock(), &self.locks))
    }

    fn register(&self) -> Result<Box<dyn Registration>> {
        bail!("the simulation has its own workers")
    }

    fn damage(&self, _: &dyn Db) -> Result<Vec<String>> {
        bail!("no history asks the doctor")
    }

    fn reclaim(&self, _: &dyn Db) -> Result<u64> {
        bail!("no history prunes")
    }
}

impl WriteConnection for InMemory {
    fn write(&mut self, _: Option<Timestamp>, work: Work<'_>) -> Result<(), WriteError> {
        let mut transact = |db: &dyn Db| {
            db.execute("BEGIN IMMEDIATE", params![])?;
            work(db)?;
            db.execute("COMMIT", params![]).map(drop)
        };
        self.read(&mut transact).map_err(|error| WriteError::Rejected(format!("{error:#}")))
    }
}
