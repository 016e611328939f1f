//! The store in a folder: SQLite in WAL mode, with every commit synced.

mod connect;
mod evict;
#[cfg(test)]
#[path = "../../../../../tests/simulation/memory.rs"]
pub mod memory;
mod registration;
mod reserve;
mod session;
mod wal;
mod write;
mod write_queue;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rusqlite::Connection;
use stepwell_sandbox::folders;
use tempfile::TempDir;

use self::connect::{FILE_NAME, connect, explain, migrate, sync_ancestors};
use self::registration::Registered;
use self::session::Session;
use self::wal::Wal;
use self::write::SqliteWriteConnection;
use self::write_queue::WriteQueue;
use super::sql::{Connections, Database, Db, Work, params};
use super::worker_locks::WorkerLocks;
use super::{IfAbsent, Location, Registration};
use crate::Settings;

/// Free pages that one transaction gives back.
const RECLAIMED_PAGES: u32 = 250;

pub struct Sqlite {
    location: Location,
    folder: PathBuf,
    /// Apart from the writer, so that looking works while another process holds the write lock.
    /// There is one for each caller at a time, so a long read holds up no other.
    idle_readers: Mutex<Vec<Connection>>,
    locks: WorkerLocks,
    /// Set for a scratch store. Last, so that it is removed once the database is closed.
    _scratch: Option<TempDir>,
}

pub fn open(
    folder: &Path,
    if_absent: IfAbsent,
    settings: &Settings,
) -> Result<Option<Connections>> {
    let folder = std::path::absolute(folder)?;
    // A process that starts runs would only fill the reserve's space too.
    if if_absent == IfAbsent::Fail {
        if matches!(folder.join(FILE_NAME).try_exists(), Ok(false)) {
            return Ok(None);
        }
        reserve::make_room_to_open(&folder).ok();
    }
    let (database, write_connection) =
        open_in(&folder, None).map_err(|error| explain(&folder, &error))?;
    reserve::refill(&folder).ok();
    Connections::new(database, write_connection, settings).map(Some)
}

pub fn scratch() -> Result<(Sqlite, SqliteWriteConnection)> {
    let folder = TempDir::with_prefix("stepwell-").context("cannot make a temporary folder")?;
    let path = folder.path().to_owned();
    open_in(&path, Some(folder))
}

fn open_in(folder: &Path, scratch: Option<TempDir>) -> Result<(Sqlite, SqliteWriteConnection)> {
    let is_durable = scratch.is_none();
    folders::create_private(folder)?;
    let (queue, locks) = (WriteQueue::open(folder)?, WorkerLocks::new(folder));
    let mut connection = connect(folder, is_durable)?;
    if migrate(&mut connection, &queue)? && is_durable {
        sync_ancestors(folder);
    }
    let database = Sqlite {
        location: Location::Folder(folder.to_owned()),
        folder: folder.to_owned(),
        idle_readers: Mutex::new(vec![connect(folder, is_durable)?]),
        locks: locks.clone(),
        _scratch: scratch,
    };
    let wal = Wal::open(folder).ok().filter(|_| is_durable);
    Ok((
        database,
        SqliteWriteConnection { connection, queue, wal, locks, folder: folder.to_owned() },
    ))
}

impl Sqlite {
    fn with_reader(&self, work: impl FnOnce(&Connection) -> Result<()>) -> Result<()> {
        let reader = self.idle_readers.lock().pop();
        let done = reader.map_or_else(|| connect(&self.folder, true), Ok).and_then(|reader| {
            let done = work(&reader);
            self.idle_readers.lock().push(reader);
            done
        });
        done.map_err(|error| explain(&self.folder, &error))
    }

    fn fold_wal(&self) {
        let fold =
            |reader: &Connection| Ok(reader.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")?);
        self.with_reader(fold).ok();
    }
}

impl Database for Sqlite {
    fn location(&self) -> &Location {
        &self.location
    }

    fn read(&self, work: Work<'_>) -> Result<()> {
        self.with_reader(|reader| work(&Session::new(reader, &self.locks)))
    }

    fn register(&self) -> Result<Box<dyn Registration>> {
        let member = Registered::register(&self.locks);
        Ok(Box::new(member.map_err(|error| explain(&self.folder, &error.into()))?))
    }

    fn damage(&self, db: &dyn Db) -> Result<Vec<String>> {
        let findings: Vec<String> = db.all("PRAGMA integrity_check(10)", params![])?;
        let faults = findings.into_iter().filter(|finding| finding != "ok");
        Ok(faults
            .map(|fault| format!("it is damaged ({fault}); restore it from a backup"))
            .collect())
    }

    fn reclaim(&self, db: &dyn Db) -> Result<u64> {
        // The pragma frees one page for each row that is read from it.
        let sql = format!("PRAGMA incremental_vacuum({RECLAIMED_PAGES})");
        let pages = db.rows(&sql, params![], |_| Ok(()))?.len() as u64;
        Ok(pages * db.one::<u64>("PRAGMA page_size", params![])?)
    }

    /// Folding the WAL in lets it start over, and may be what needs the room.
    fn release_reserve(&self) -> bool {
        let is_released = reserve::release(&self.folder).unwrap_or(false);
        self.fold_wal();
        is_released
    }

    /// The file shrinks when the WAL is folded in. If a reader is in the way, that comes later.
    fn tidy(&self) -> Result<()> {
        self.fold_wal();
        reserve::refill(&self.folder).ok();
        Ok(())
    }
}
