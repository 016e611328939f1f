//! Which step runs for each `once` value, and which wait for it.

use std::collections::HashSet;

use anyhow::Result;
use stepwell_rules::base::{Digest, Timestamp};
use stepwell_rules::plan::OnceValue;
use stepwell_rules::run::{CallResult, Claim, Message, RunId};
use stepwell_sandbox::clock;

use super::children::{FAMILY, ancestors};
use super::db::{Db, Need, RunSeq, params};
use super::keys::{self, Holder};
use super::lists::{Plans, within};
use super::locked_keys::{Found, StepId};
use super::mail;
use super::row_write::{RowWrite, built_once};
use super::tx::Tx;
use super::value::ToValue;
use crate::store::{OnceFilter, OnceReport};

/// A step that has the value already gets it again, since only an operator can repeat one.
pub fn claim(
    tx: &mut Tx<'_>,
    (run, step): StepId,
    parent: Option<u32>,
    name: &str,
    OnceValue { key, text, .. }: &OnceValue,
) -> Result<Claim> {
    let (db, is_free) = (tx.db, tx.keys.take_finding(key) == Some(Found::Free));
    let holder = if is_free { None } else { keys::lock(db, *key)? };
    match holder.filter(|holder| (holder.run, holder.step) != (run, step)) {
        Some(Holder { run: other_run, step: other_step, handle: by, result: None, .. }) => {
            // Two waits that close a circle together must not miss each other.
            db.require(Need::OnlyWriter)?;
            if let Some(calls) =
                circle(db, run, &ancestors(db, run, parent)?, (other_run, other_step))?
            {
                return Ok(Claim::Circle(calls));
            }
            let sql = "INSERT INTO once_waiters VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
            return db.execute(sql, params![key, run, step]).map(|_| Claim::Taken { by });
        }
        Some(Holder { run, step, handle: by, result: Some(result), .. }) => {
            // An operator may since have found that the write of a failed step never happened.
            let result = serde_json::from_str(&result)?;
            if stands(db, (run, step), &result)? {
                return Ok(Claim::Settled { by, result });
            }
        }
        None => {}
    }
    let label = tx.label(run)?;
    let handle = label.id.handle(label.name.as_deref());
    let take = built_once!(
        RowWrite::upsert(
            "taken_keys",
            "key",
            "",
            "run, step, handle, plan_name, name, value, taken_at"
        )
        .also("result = NULL, expires_at = NULL")
    );
    db.write_row(run, take, params![key, run, step, handle, label.plan, name, text, clock::now()])?;
    Ok(Claim::Granted)
}

/// The steps through which `holder` waits for one of the asker's ancestors, if it does. A step
/// waits for those under it, and each of those for the step that has its value.
fn circle(
    db: &dyn Db,
    asker_run: RunSeq,
    above_asker: &[u32],
    holder: StepId,
) -> Result<Option<Vec<String>>> {
    let (mut next, mut seen) = (vec![(holder, Vec::new())], HashSet::from([holder]));
    while let Some(((run, step), mut chain)) = next.pop() {
        let sql = "SELECT path, id, name FROM steps JOIN runs ON seq = run WHERE run = $1 AND number = $2";
        let Some((path, id, name)) =
            db.optional::<(String, RunId, Option<String>)>(sql, params![run, step])?
        else {
            continue;
        };
        chain.push(format!("{path} of run {}", id.handle(name.as_deref())));
        if run == asker_run && above_asker.contains(&step) {
            return Ok(Some(chain));
        }
        let sql = "SELECT parent, held.run, held.step FROM once_waiters AS waiter
            JOIN steps ON (steps.run, number) = (waiter.run, waiter.step)
            JOIN taken_keys AS held ON held.key = waiter.key WHERE waiter.run = $1";
        for (parent, other_run, other_step) in
            db.all::<(Option<u32>, RunSeq, u32)>(sql, params![run])?
        {
            if ancestors(db, run, parent)?.contains(&step) && seen.insert((other_run, other_step)) {
                next.push(((other_run, other_step), chain.clone()));
            }
        }
    }
    Ok(None)
}

/// Keeps the result of the step that has a value, or else sets the value free.
pub fn settle(tx: &mut Tx<'_>, step: StepId, value: &OnceValue, result: &CallResult) -> Result<()> {
    let expires_at = value.lasts.map(|lasts| clock::now() + lasts);
    let kept = stands(tx.db, step, result)?.then(|| serde_json::to_string(result)).transpose()?;
    tx.keys.expiring += u64::from(expires_at.is_some());
    end_claim(tx, step, value.key, kept.map(|result| (result, expires_at)))
}

/// Ends a step's claim and tells those who wait, or else ends its own wait. The key is freed,
/// unless there is a result to keep until a time or for ever.
pub fn end_claim(
    tx: &mut Tx<'_>,
    (run, step): StepId,
    key: Digest,
    kept: Option<(String, Option<Timestamp>)>,
) -> Result<()> {
    const IS_CLAIM: &str = "(key, run, step) = ($1, $2, $3) AND result IS NULL";
    let db = tx.db;
    // Most need no answer, and so can share a statement with those of other runs.
    if tx.keys.take_finding(&key) == Some(Found::Unawaited((run, step))) {
        return match kept {
            Some((result, expires_at)) => {
                let update =
                    built_once!(RowWrite::update("taken_keys", "key", "result, expires_at"));
                db.write_row(run, update, params![key, result, expires_at])
            }
            None => {
                db.write_row(run, built_once!(RowWrite::delete("taken_keys", "key")), params![key])
            }
        };
    }
    let ended = match kept {
        Some((result, expires_at)) => {
            let sql =
                format!("UPDATE taken_keys SET result = $4, expires_at = $5 WHERE {IS_CLAIM}");
            db.execute(&sql, params![key, run, step, result, expires_at])?
        }
        None => db.execute(
            &format!("DELETE FROM taken_keys WHERE {IS_CLAIM}"),
            params![key, run, step],
        )?,
    };
    if ended == 0 {
        let sql = "DELETE FROM once_waiters WHERE (key, run, step) = ($1, $2, $3)";
        return db.defer(run, sql, params![key, run, step]);
    }
    let sql = "DELETE FROM once_waiters WHERE key = $1 RETURNING run, step";
    for (run, step) in db.all(sql, params![key])? {
        tx.hold_other(run)?;
        mail::post(tx, run, &Message::OnceSettled { step }, None)?;
    }
    Ok(())
}

/// A failure stands unless the step, and all under it, is known to have written nothing.
fn stands(db: &dyn Db, (run, step): StepId, result: &CallResult) -> Result<bool> {
    let wrote_nothing = format!(
        "{FAMILY} SELECT 1 FROM runs WHERE seq = $1 AND NOT EXISTS (
            SELECT 1 FROM family CROSS JOIN effects WHERE run = $1 AND step = member AND write AND impact != 'none')"
    );
    Ok(result.is_ok() || !db.exists(&wrote_nothing, params![run, step])?)
}

/// The latest first.
pub fn list(
    db: &dyn Db,
    plans: &Plans,
    filter: &OnceFilter,
    limit: usize,
) -> Result<Vec<OnceReport>> {
    let now = clock::now();
    let (condition, values) = condition_of(db, plans, filter, &now);
    let sql = format!(
        "SELECT key, plan_name, name, value, handle, result IS NULL, taken_at, expires_at FROM taken_keys
         WHERE {condition} ORDER BY coalesce(taken_at, 0) DESC, key LIMIT ${}",
        values.len() + 1
    );
    db.rows(&sql, &[&values[..], params![limit]].concat(), |row| {
        Ok(OnceReport {
            key: row.at(0)?,
            plan: row.at(1)?,
            name: row.at(2)?,
            value: row.at(3)?,
            run: row.at(4)?,
            under_way: row.at(5)?,
            taken_at: row.at(6)?,
            expires_at: row.at(7)?,
        })
    })
}

/// Frees the values whose steps have ended, and says how many those were.
pub fn forget(db: &dyn Db, plans: &Plans, filter: &OnceFilter) -> Result<u64> {
    let now = clock::now();
    let (condition, values) = condition_of(db, plans, filter, &now);
    db.execute(&format!("DELETE FROM taken_keys WHERE {condition} AND result IS NOT NULL"), &values)
}

fn condition_of<'a>(
    db: &dyn Db,
    plans: &'a Plans,
    OnceFilter { keys, plan, name, values: texts }: &'a OnceFilter,
    now: &'a Timestamp,
) -> (String, Vec<&'a dyn ToValue>) {
    let mut values = Vec::new();
    let within = within(db, plans, &mut values);
    let mut bind = |value: &'a dyn ToValue| {
        values.push(value);
        values.len()
    };
    let conditions = [
        Some(format!("is_once AND {within} AND coalesce(expires_at > ${}, TRUE)", bind(now))),
        keys.as_ref().map(|(low, high)| format!("key BETWEEN ${} AND ${}", bind(low), bind(high))),
        plan.as_ref().map(|plan| format!("plan_name = ${}", bind(plan))),
        name.as_ref().map(|name| format!("name = ${}", bind(name))),
        texts.as_ref().map(|texts| format!("value {}", db.is_among(bind(texts)))),
    ];
    (conditions.into_iter().flatten().collect::<Vec<_>>().join(" AND "), values)
}
