//! Keys that are taken for a time, by the step for a `once` value or by a run that starts under
//! one. Taking one locks its row, and nothing else.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use stepwell_rules::base::{Digest, Timestamp};
use stepwell_rules::plan::Plan;
use stepwell_rules::run::Status;
use stepwell_sandbox::clock;

use super::create::{PlanRow, insert_runs};
use super::db::{ALL_RUNS, Db, RunSeq, params};
use super::ids::seq;
use super::plans;
use super::tx::Tx;
use crate::store::{KeyHolder, KeyTerm, KeyedRun, Store};

/// Expired keys that go with each new one, so that they never pile up.
const SWEPT: u64 = 4;

/// Who has a key.
pub struct Holder {
    pub run: RunSeq,
    pub step: u32,
    pub handle: String,
    value: Option<String>,
    /// How long it outlives its run.
    outlives_run_ms: Option<u64>,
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
                value: row.get("value")?,
                outlives_run_ms: row.get("outlives_run_ms")?,
            };
            Ok((!has_expired).then_some(holder))
        });
        if let Some(holder) = found?.pop() {
            return Ok(holder);
        }
    }
    Ok(None)
}

/// Creates a run with the plan that `keep_plan` gives, or else gives the one that has its key.
pub fn start<'a>(
    db: &dyn Db,
    keyed: &KeyedRun,
    keep_plan: impl FnOnce() -> Result<PlanRow<'a>>,
) -> Result<Option<KeyHolder>> {
    let KeyedRun { key, term, request, run } = keyed;
    if let Some(holder) = lock(db, *key)?.map(|holder| run_of(db, holder)).transpose()?.flatten() {
        return Ok(Some(holder));
    }
    insert_runs(db, &keep_plan()?, std::slice::from_ref(run), None)?;
    let (until, after_end) = match *term {
        KeyTerm::Until(time) => (Some(time), None),
        KeyTerm::AfterEnd(span) => (None, Some(span.as_millis() as u64)),
    };
    let sql = "UPDATE taken_keys SET run = $2, handle = $3, is_once = FALSE, taken_at = $4, expires_at = $5,
        outlives_run_ms = $6, value = $7 WHERE key = $1";
    let (handle, request) = (run.id.handle(None), request.map(|request| request.to_string()));
    db.execute(sql, params![key, seq(db, run.id)?, handle, run.act.at, until, after_end, request])?;
    sweep(db, 1).map(|()| None)
}

/// There is none if its run has ended too long ago.
fn run_of(
    db: &dyn Db,
    Holder { run, handle, value, outlives_run_ms, .. }: Holder,
) -> Result<Option<KeyHolder>> {
    let sql = "SELECT id, status, coalesce(ended_at, changed_at) AS at FROM runs WHERE seq = $1";
    let found = db
        .rows(sql, params![run], |row| {
            Ok((row.get("id")?, row.get::<Status>("status")?, row.get::<Timestamp>("at")?))
        })?
        .pop();
    let is_over = found.zip(outlives_run_ms).is_some_and(|((_, status, at), millis)| {
        status.has_ended() && at + Duration::from_millis(millis) <= clock::now()
    });
    let (run, request) =
        (found.map(|(id, status, _)| (id, status)), value.and_then(|hash| hash.parse().ok()));
    Ok((!is_over).then_some(KeyHolder { run, handle, request }))
}

/// Begins the last of the term of each key whose run is gone.
pub fn expire_with_pruned_runs(db: &dyn Db) -> Result<()> {
    let sql = "UPDATE taken_keys SET expires_at = $1 + outlives_run_ms
        WHERE outlives_run_ms IS NOT NULL AND expires_at IS NULL AND NOT EXISTS (SELECT 1 FROM runs WHERE seq = run)";
    db.execute(sql, params![clock::now()]).map(drop)
}

impl Store {
    /// Creates a run, or else gives the one that has its key.
    pub async fn create_under_key(
        &self,
        plan: Arc<Plan>,
        plugins: Vec<(Digest, Bytes)>,
        keyed: KeyedRun,
    ) -> Result<Option<KeyHolder>> {
        let create = move |&mut Tx { db, .. }: &mut Tx<'_>| {
            start(db, &keyed, || {
                Ok(PlanRow { hash: plans::keep(db, &plan, &plugins)?, plan: &plan })
            })
        };
        self.enter().await.writer.write(create).await
    }

    /// Frees a key, if the run with this handle still has it.
    pub async fn free_key(&self, key: Digest, handle: String) -> Result<()> {
        let sql = "DELETE FROM taken_keys WHERE key = $1 AND handle = $2";
        self.enter()
            .await
            .writer
            .write(move |tx| tx.db.execute(sql, params![key, handle]).map(drop))
            .await
    }
}

/// Deletes a few keys that have expired for each that is `new`.
pub fn sweep(db: &dyn Db, new: u64) -> Result<()> {
    let sql = format!(
        "DELETE FROM taken_keys WHERE key IN (SELECT key FROM taken_keys WHERE expires_at <= $1 LIMIT $2 {})",
        db.lock_free_rows()
    );
    db.defer(ALL_RUNS, &sql, params![clock::now(), SWEPT * new])
}
