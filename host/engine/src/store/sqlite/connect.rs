//! Opens the database, brings it to the current format, and explains its errors.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, bail};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, TransactionBehavior};

use super::write_queue::{WriteQueue, nap_after};
use crate::store::sql::{Damaged, check_format};

pub const FILE_NAME: &str = "stepwell.db";
/// "STPW", which tells a store from any other SQLite file.
const APPLICATION_ID: i32 = 0x5354_5057;
/// Each takes a store from the format of its index to the next.
pub const MIGRATIONS: [&str; 2] = [include_str!("format1.sql"), include_str!("format2.sql")];
/// A checkpoint changes one small row in each of several tables, and syncs each one's whole page.
pub const PAGE_BYTES: u32 = 2048;
/// How long another process may hold the write lock before that is an error.
pub const LOCK_PATIENCE: Duration = Duration::from_secs(10);

/// Opens a connection to a database that may be empty.
pub fn connect(folder: &Path, is_durable: bool) -> Result<Connection> {
    let mut connection = Connection::open(folder.join(FILE_NAME))?;
    set_patience(&mut connection, LOCK_PATIENCE)?;
    keep_statements(&connection)?;
    connection.pragma_update(None, "synchronous", if is_durable { "FULL" } else { "OFF" })?;
    // `fullfsync` is for macOS, where a plain fsync stops at the drive's cache.
    connection.execute_batch(
        "PRAGMA fullfsync = ON;
         PRAGMA temp_store = MEMORY;
         PRAGMA journal_size_limit = 16777216;",
    )?;
    Ok(connection)
}

/// Has each statement compiled only once.
pub fn keep_statements(connection: &Connection) -> rusqlite::Result<()> {
    connection.set_prepared_statement_cache_capacity(192);
    // Otherwise a statement is compiled again whenever its limit, say, is bound.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true).map(drop)
}

/// Sets how long a statement waits for a lock. SQLite's own handler sleeps for up to 100 ms at a
/// time, which is far longer than a commit.
pub fn set_patience(connection: &mut Connection, patience: Duration) -> rusqlite::Result<()> {
    let mut since = Instant::now();
    connection.busy_handler(Some(move |tries| {
        if tries == 0 {
            since = Instant::now();
        }
        let keeps_waiting = since.elapsed() < patience;
        if keeps_waiting {
            std::thread::sleep(nap_after(since.elapsed()));
        }
        keeps_waiting
    }))
}

/// Creates or upgrades the schema, and refuses a database that this version does not know. Says
/// whether there was anything to do.
pub fn migrate(connection: &mut Connection, queue: &WriteQueue) -> Result<bool> {
    if format_of(connection)? == MIGRATIONS.len() {
        return Ok(false);
    }
    // Two processes that switch to WAL at once fail instead of waiting.
    let _turn = queue.enter(LOCK_PATIENCE);
    // These can be set only while there are no tables. The second lets `prune` work in small steps.
    connection.pragma_update(None, "page_size", PAGE_BYTES)?;
    connection.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
    let mode: String = connection.query_row("PRAGMA journal_mode = WAL", [], |row| row.get(0))?;
    if mode != "wal" {
        bail!("its file system does not support SQLite's WAL mode; use a folder on a local disk");
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for migration in &MIGRATIONS[format_of(&transaction)?..] {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as i64)?;
    transaction.commit()?;
    Ok(true)
}

/// SQLite syncs the store's folder, but not the entries that lead to it.
pub fn sync_ancestors(folder: &Path) {
    for above in folder.ancestors().skip(1).filter_map(|above| File::open(above).ok()) {
        above.sync_all().ok();
    }
}

fn format_of(connection: &Connection) -> Result<usize> {
    let (application, format, tables): (i32, i32, i64) = connection.query_row(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    if tables > 0 && application != APPLICATION_ID {
        bail!("{FILE_NAME} belongs to another program; give --store another folder");
    }
    check_format(format.try_into().context("its format number is damaged")?, MIGRATIONS.len())
}

/// Says which store an error is about, and what to do about it.
pub fn explain(folder: &Path, error: &Error) -> Error {
    const DAMAGED: (&str, &str) =
        ("is damaged", "restore it from a backup, or use another --store");

    let folder = folder.display();
    let cause = error.downcast_ref::<rusqlite::Error>();
    let code = cause.and_then(rusqlite::Error::sqlite_error_code);
    let cause = cause.map_or_else(|| format!("{error:#}"), ToString::to_string);
    let (state, advice) = match code {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => (
            "is locked by another process",
            "end that process, then try again; what was stored is safe",
        ),
        Some(ErrorCode::DiskFull) => {
            ("is on a full disk", "free some space, then try again; what was stored is safe")
        }
        Some(ErrorCode::SystemIoFailure) => {
            ("cannot be written or read", "check its disk and that it is not full, then try again")
        }
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
            ("cannot be opened for writing", "check its permissions, or use another --store")
        }
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => DAMAGED,
        _ if error.is::<Damaged>() => DAMAGED,
        _ => return anyhow!("cannot use the store at {folder}: {cause}"),
    };
    anyhow!("the store at {folder} {state} ({cause}); {advice}")
}
