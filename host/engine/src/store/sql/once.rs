//! Which call is made for each `once` value, and which wait for it.

use std::collections::HashSet;

use anyhow::Result;
use stepwell_rules::base::Digest;
use stepwell_rules::plan::Role;
use stepwell_rules::run::{CallResult, Claim, Message, RunId};

use super::db::{Db, Need, RunSeq, params};
use super::mail;
use super::tx::Tx;

/// A run, and the number of one of its steps.
type Call = (RunSeq, u32);

/// A call that has the value already gets it again, since only an operator can repeat one.
pub fn claim(db: &dyn Db, run: RunSeq, step: u32, path: &str, key: Digest) -> Result<Claim> {
    db.require(Need::OnlyWriter)?;
    let sql = "SELECT run, step, handle, result FROM once_values WHERE key = $1 AND (run, step) != ($2, $3)";
    if let Some((other_run, other_step, by, result)) = db.optional(sql, params![key, run, step])? {
        let Some::<String>(result) = result else {
            if let Some(calls) = circle(db, (run, path), (other_run, other_step))? {
                return Ok(Claim::Circle(calls));
            }
            let sql = "INSERT INTO once_waiters VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
            return db.execute(sql, params![key, run, step]).map(|_| Claim::Taken { by });
        };
        // An operator may since have found that the write of a failed call never happened.
        let result = serde_json::from_str(&result)?;
        if stands(db, (other_run, other_step), &result)? {
            return Ok(Claim::Settled { by, result });
        }
    }
    let (id, name): (RunId, Option<String>) =
        db.one("SELECT id, name FROM runs WHERE seq = $1", params![run])?;
    let sql = "INSERT INTO once_values VALUES ($1, $2, $3, $4, NULL)
               ON CONFLICT (key) DO UPDATE SET run = $2, step = $3, handle = $4, result = NULL";
    db.execute(sql, params![key, run, step, id.handle(name.as_deref())])?;
    Ok(Claim::Granted)
}

/// The calls through which `holder` waits for `asker`, if it does. A call waits for those under
/// it, and each of those for the call that has its value.
fn circle(
    db: &dyn Db,
    (asker_run, asker_path): (RunSeq, &str),
    holder: Call,
) -> Result<Option<Vec<String>>> {
    let describe = |(run, step): Call| {
        let sql = "SELECT path, id, name FROM steps JOIN runs ON seq = run WHERE run = $1 AND number = $2";
        let found: Option<(String, RunId, Option<String>)> =
            db.optional(sql, params![run, step])?;
        anyhow::Ok(found.map(|(path, id, name)| (path, id.handle(name.as_deref()))))
    };
    let (mut next, mut seen) = (vec![(holder, Vec::new())], HashSet::from([holder]));
    while let Some((call, mut chain)) = next.pop() {
        let Some((path, handle)) = describe(call)? else { continue };
        chain.push(format!("{path} of run {handle}"));
        if call.0 == asker_run && Role::of(asker_path).is_call_under(&path) {
            return Ok(Some(chain));
        }
        let sql = "SELECT path, held.run, held.step FROM once_waiters AS waiter
                   JOIN steps ON (steps.run, number) = (waiter.run, waiter.step)
                   JOIN once_values AS held ON held.key = waiter.key WHERE waiter.run = $1";
        for (waiter, run, step) in db.all::<(String, RunSeq, u32)>(sql, params![call.0])? {
            if Role::of(&waiter).is_call_under(&path) && seen.insert((run, step)) {
                next.push(((run, step), chain.clone()));
            }
        }
    }
    Ok(None)
}

/// Keeps the result of the call that has a value, or else sets the value free.
pub fn settle(
    tx: &mut Tx<'_>,
    (run, step): (RunSeq, u32),
    key: Digest,
    result: &CallResult,
) -> Result<()> {
    let db = tx.db;
    db.require(Need::OnlyWriter)?;
    let sql = "SELECT 1 FROM once_values WHERE (key, run, step) = ($1, $2, $3) AND result IS NULL";
    if !db.exists(sql, params![key, run, step])? {
        let sql = "DELETE FROM once_waiters WHERE (key, run, step) = ($1, $2, $3)";
        return db.defer(run, sql, params![key, run, step]);
    }
    if stands(db, (run, step), result)? {
        let result = serde_json::to_string(result)?;
        db.defer(run, "UPDATE once_values SET result = $1 WHERE key = $2", params![result, key])?;
    } else {
        db.defer(run, "DELETE FROM once_values WHERE key = $1", params![key])?;
    }
    let sql = "DELETE FROM once_waiters WHERE key = $1 RETURNING run, step";
    for (run, step) in db.all(sql, params![key])? {
        mail::post(tx, run, &Message::OnceSettled { step }, None)?;
    }
    Ok(())
}

/// A failure stands unless the call, and all under it, is known to have written nothing.
fn stands(db: &dyn Db, (run, step): (RunSeq, u32), result: &CallResult) -> Result<bool> {
    // Its calls have higher numbers, and it has none unless it has ended a round.
    let wrote_nothing = "SELECT 1 FROM runs JOIN steps ON run = runs.seq WHERE run = $1 AND number = $2
         AND NOT EXISTS (
             SELECT 1 FROM effects WHERE run = $1
             AND step BETWEEN $2 AND CASE WHEN steps.round + restarts > 0 THEN 4294967296 ELSE $2 END
             AND write AND impact != 'none'
             AND substr(effects.path || '/', 1, length(steps.path) + 1) = steps.path || '/')";
    Ok(result.is_ok() || !db.exists(wrote_nothing, params![run, step])?)
}
