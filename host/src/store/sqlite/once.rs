//! Which call is made for each `once` value, and which wait for it.

use anyhow::Result;
use rusqlite::{Connection, params};

use super::lanes::Lanes;
use super::read::{RunSeq, rows};
use super::write::execute;
use crate::base::Digest;
use crate::run::{CallResult, Claim, Letter, RunId};

/// A call that has the value already gets it again, since only an operator can repeat one.
pub fn claim(db: &Connection, run: RunSeq, step: u32, key: Digest) -> Result<Claim> {
    let sql = "SELECT handle, result FROM once_values WHERE key = ? AND (run, step) != (?, ?)";
    let other = rows(db, sql, params![key, run, step], |row| row.try_into())?.pop();
    match other {
        Some((by, Some::<String>(result))) => {
            Ok(Claim::Settled { by, result: serde_json::from_str(&result)? })
        }
        Some((by, None)) => {
            let sql = "INSERT OR IGNORE INTO once_waiters VALUES (?, ?, ?)";
            execute(db, sql, params![key, run, step]).map(|()| Claim::Taken { by })
        }
        None => {
            let (id, name): (RunId, Option<String>) = db
                .prepare_cached("SELECT id, name FROM runs WHERE seq = ?")?
                .query_row([run], |row| row.try_into())?;
            let sql = "INSERT OR REPLACE INTO once_values VALUES (?, ?, ?, ?, NULL)";
            execute(db, sql, params![key, run, step, id.handle(name.as_deref())])?;
            Ok(Claim::Granted)
        }
    }
}

/// Keeps the result of the call that has a value, or with none sets the value free.
pub fn settle(
    db: &Connection,
    lanes: &mut Lanes<'_>,
    (run, step): (RunSeq, u32),
    key: Digest,
    result: Option<&CallResult>,
) -> Result<()> {
    let sql = "SELECT 1 FROM once_values WHERE (key, run, step) = (?, ?, ?) AND result IS NULL";
    if !db.prepare_cached(sql)?.exists(params![key, run, step])? {
        let sql = "DELETE FROM once_waiters WHERE (key, run, step) = (?, ?, ?)";
        return execute(db, sql, params![key, run, step]);
    }
    match result.map(serde_json::to_string).transpose()? {
        Some(result) => {
            execute(db, "UPDATE once_values SET result = ? WHERE key = ?", params![result, key])
        }
        None => execute(db, "DELETE FROM once_values WHERE key = ?", [key]),
    }?;
    let sql = "DELETE FROM once_waiters WHERE key = ? RETURNING run, step";
    for (run, step) in rows(db, sql, [key], |row| row.try_into())? {
        lanes.post(run, &Letter::OnceSettled { step })?;
    }
    Ok(())
}

pub fn has_written(db: &Connection, run: RunSeq, step: u32) -> Result<bool> {
    let sql = "SELECT 1 FROM effects WHERE run = ? AND step = ? AND write AND impact != 'none'";
    Ok(db.prepare_cached(sql)?.exists(params![run, step])?)
}
