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
    let sql =
        "SELECT run, step, handle, result FROM once_values WHERE key = ? AND (run, step) != (?, ?)";
    let other = rows(db, sql, params![key, run, step], |row| row.try_into())?.pop();
    if let Some((other_run, other_step, by, result)) = other {
        let Some::<String>(result) = result else {
            let sql = "INSERT OR IGNORE INTO once_waiters VALUES (?, ?, ?)";
            return execute(db, sql, params![key, run, step]).map(|()| Claim::Taken { by });
        };
        // An operator may since have found that the write of a failed call never happened.
        let result = serde_json::from_str(&result)?;
        if stands(db, (other_run, other_step), &result)? {
            return Ok(Claim::Settled { by, result });
        }
    }
    let (id, name): (RunId, Option<String>) = db
        .prepare_cached("SELECT id, name FROM runs WHERE seq = ?")?
        .query_row([run], |row| row.try_into())?;
    let sql = "INSERT OR REPLACE INTO once_values VALUES (?, ?, ?, ?, NULL)";
    execute(db, sql, params![key, run, step, id.handle(name.as_deref())])?;
    Ok(Claim::Granted)
}

/// Keeps the result of the call that has a value, or else sets the value free.
pub fn settle(
    db: &Connection,
    lanes: &mut Lanes<'_>,
    (run, step): (RunSeq, u32),
    key: Digest,
    result: &CallResult,
) -> Result<()> {
    let sql = "SELECT 1 FROM once_values WHERE (key, run, step) = (?, ?, ?) AND result IS NULL";
    if !db.prepare_cached(sql)?.exists(params![key, run, step])? {
        let sql = "DELETE FROM once_waiters WHERE (key, run, step) = (?, ?, ?)";
        return execute(db, sql, params![key, run, step]);
    }
    if stands(db, (run, step), result)? {
        let result = serde_json::to_string(result)?;
        execute(db, "UPDATE once_values SET result = ? WHERE key = ?", params![result, key])?;
    } else {
        execute(db, "DELETE FROM once_values WHERE key = ?", [key])?;
    }
    let sql = "DELETE FROM once_waiters WHERE key = ? RETURNING run, step";
    for (run, step) in rows(db, sql, [key], |row| row.try_into())? {
        lanes.post(run, &Letter::OnceSettled { step })?;
    }
    Ok(())
}

/// A failure stands unless the call, and all under it, is known to have written nothing.
fn stands(db: &Connection, (run, step): (RunSeq, u32), result: &CallResult) -> Result<bool> {
    // Its calls have higher numbers, and it has none unless it has ended a round.
    let wrote_nothing = "SELECT 1 FROM runs JOIN steps ON run = runs.seq WHERE run = ?1 AND number = ?2
         AND NOT EXISTS (
             SELECT 1 FROM effects WHERE run = ?1 AND step BETWEEN ?2 AND iif(steps.round + restarts, 1 << 32, ?2)
             AND write AND impact != 'none' AND instr(effects.path || '/', steps.path || '/') = 1)";
    Ok(result.is_ok() || !db.prepare_cached(wrote_nothing)?.exists(params![run, step])?)
}
