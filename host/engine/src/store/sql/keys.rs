//! Keys that are taken for a time, by the step for a `once` value or by a run that starts under
//! one. Taking one locks its row, and nothing else.

use anyhow::Result;
use stepwell_rules::base::{Digest, Timestamp};
use stepwell_sandbox::clock;

use super::create::{PlanRow, insert_runs};
use super::db::{Db, RunSeq, params};
use super::ids::seq;
use crate::store::KeyedRun;

/// Expired keys that go with each new one, so that they never pile up.
const SWEPT: u64 = 4;

/// Who has a key.
pub struct Holder {
    pub run: RunSeq,
    pub step: u32,
    pub handle: String,
    /// As JSON, once its step has ended.
    pub result: Option<String>,
}

/// Locks the row of a key, and says who has it. If nobody does, the caller must fill the row in.
pub fn lock(db: &dyn Db, key: Digest) -> Result<Option<Holder>> {
    let insert = "INSERT INTO taken_keys (key, run, step, handle) VALUES ($1, 0, 0, '') ON CONFLICT DO NOTHING";
    let select = format!("SELECT * FROM taken_keys WHERE key = $1 {}", db.lock_rows());
    // Another writer may delete the row between the two.
    while db.execute(insert, params![key])? == 0 {
        let found = db.rows(&select, params![key], |row| {
            let has_expired =
                row.get::<Option<Timestamp>>("expires_at")?.is_some_and(|at| at <= clock::now());
            let holder = Holder {
                run: row.get("run")?,
                step: row.get("step")?,
                handle: row.get("handle")?,
                result: row.get("result")?,
            };
            Ok((!has_expired).then_some(holder))
        });
        if let Some(holder) = found?.pop() {
            return Ok(holder);
        }
    }
    Ok(None)
}

/// Creates a run, unless its key is taken, and says whether it has.
pub fn start(
    db: &dyn Db,
    plan: &PlanRow<'_>,
    KeyedRun { key, until, run }: &KeyedRun,
) -> Result<bool> {
    if lock(db, *key)?.is_some() {
        return Ok(false);
    }
    insert_runs(db, plan, std::slice::from_ref(run), None)?;
    let sql = "UPDATE taken_keys SET run = $2, handle = $3, is_once = FALSE, taken_at = $4, expires_at = $5 WHERE key = $1";
    db.execute(sql, params![key, seq(db, run.id)?, run.id.handle(None), run.act.at, until])?;
    sweep(db).map(|()| true)
}

/// Deletes a few keys that have expired.
pub fn sweep(db: &dyn Db) -> Result<()> {
    let sql = format!(
        "DELETE FROM taken_keys WHERE key IN (SELECT key FROM taken_keys WHERE expires_at <= $1 LIMIT $2 {})",
        db.lock_free_rows()
    );
    db.execute(&sql, params![clock::now(), SWEPT]).map(drop)
}
