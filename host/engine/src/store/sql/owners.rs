//! Which worker has which run.

use std::collections::BTreeMap;

use anyhow::Result;
use stepwell_rules::base::Timestamp;
use stepwell_rules::run::{RunId, WorkerId};

use super::db::{Db, RunSeq, params};
use super::row_write::{RowWrite, built_once};
use super::tables::VISIBLE;
use super::tx::{Held, Tx};
use super::value::ToValue;
use crate::store::{RunLabel, WorkerReport};

/// Hops along the index from one owner to the next, however many runs each holds.
const OWNERS: &str = "
    WITH RECURSIVE owners (id) AS (
        SELECT min(worker) FROM runs WHERE worker IS NOT NULL
        UNION ALL
        SELECT (SELECT min(worker) FROM runs WHERE worker > owners.id) FROM owners WHERE id IS NOT NULL
    )
    SELECT id FROM owners WHERE id IS NOT NULL";

/// The dead workers that still have runs. The one that asks is alive, whatever its heartbeat says.
pub fn dead(db: &dyn Db, asker: &WorkerId) -> Result<Vec<WorkerId>> {
    let mut owners: Vec<WorkerId> = db.all(OWNERS, params![])?;
    owners.retain(|owner| owner != asker && matches!(db.is_alive(owner), Ok(false)));
    Ok(owners)
}

/// Holds for a run that waits for a worker alone. Its `due_at` may be from a clock that is ahead.
const IS_READY: &str = "due_at IS NOT NULL AND (status != 'waiting' OR mail > mail_read)";

pub fn next_due(db: &dyn Db) -> Result<Option<Timestamp>> {
    let sql = format!(
        "SELECT 1 FROM runs {} WHERE {IS_READY} AND {VISIBLE} ORDER BY due_at LIMIT 1",
        db.indexed_by("runs_ready")
    );
    if db.exists(&sql, params![])? {
        return Ok(Some(Timestamp(0)));
    }
    let sql = format!(
        "SELECT due_at FROM runs WHERE due_at IS NOT NULL AND {VISIBLE} ORDER BY due_at LIMIT 1"
    );
    db.optional(&sql, params![])
}

/// Orphans come first, since they were under way.
pub fn claim(
    tx: &mut Tx<'_>,
    worker: &WorkerId,
    dead: &[WorkerId],
    limit: usize,
    now: Timestamp,
) -> Result<Vec<(RunId, u64)>> {
    let db = tx.db;
    let mut chosen: Vec<(RunSeq, RunId, u64)> = Vec::new();
    let mut choose = |source: &str, value: &dyn ToValue, order: &str| {
        let sql = format!(
            "SELECT seq, id, epoch + 1 FROM {source} AND {VISIBLE} {order} LIMIT $2 {}",
            db.lock_free_rows()
        );
        let room = limit - chosen.len();
        if room > 0 {
            chosen.extend(db.all::<(_, _, _)>(&sql, params![value, room])?);
        }
        anyhow::Ok(())
    };
    dead.iter().try_for_each(|owner| choose("runs WHERE worker = $1", owner, ""))?;
    choose("runs WHERE due_at <= $1", &now, "ORDER BY due_at")?;
    choose(
        &format!("runs {} WHERE {IS_READY} AND due_at > $1", db.indexed_by("runs_ready")),
        &now,
        "ORDER BY due_at",
    )?;

    chosen
        .into_iter()
        .map(|(run, id, epoch)| give(tx, run, worker, epoch).map(|()| (id, epoch)))
        .collect()
}

/// Gives a worker one run, and its new epoch, unless the run has changed hands since `epoch`.
pub fn claim_run(tx: &mut Tx<'_>, worker: &WorkerId, id: RunId, epoch: u64) -> Result<Option<u64>> {
    let Held { seq, mark, .. } = tx.hold(id)?;
    (mark.epoch == epoch).then(|| give(tx, seq, worker, epoch + 1).map(|()| epoch + 1)).transpose()
}

fn give(tx: &mut Tx<'_>, run: RunSeq, worker: &WorkerId, epoch: u64) -> Result<()> {
    tx.forget(run);
    let update =
        built_once!(RowWrite::update("runs", "seq", "worker, epoch").also("due_at = NULL"));
    tx.db.write_row(run, update, params![run, worker, epoch])
}

/// The live workers, and the dead ones that still have runs.
pub fn workers(db: &dyn Db) -> Result<Vec<WorkerReport>> {
    let mut workers = BTreeMap::new();
    let state = |id: &WorkerId| WorkerReport {
        id: id.clone(),
        alive: false,
        heartbeat_age_ms: None,
        runs: Vec::new(),
    };
    let sql = format!(
        "SELECT worker, id, name, plan_name FROM runs WHERE worker IS NOT NULL AND {VISIBLE} ORDER BY seq + 0"
    );
    for (worker, id, name, plan) in db.all::<(WorkerId, _, _, _)>(&sql, params![])? {
        let holder = workers.entry(worker.0.clone()).or_insert_with(|| state(&worker));
        holder.runs.push(RunLabel { id, name, plan });
    }
    for (worker, age) in db.live_workers()? {
        let live = workers.entry(worker.0.clone()).or_insert_with(|| state(&worker));
        (live.alive, live.heartbeat_age_ms) = (true, age.map(|age| age.as_millis() as u64));
    }
    Ok(workers.into_values().collect())
}

/// Also forgets those that have ended.
pub fn add_claimer(db: &dyn Db, worker: &WorkerId) -> Result<()> {
    let mut ended = claimers(db)?;
    ended.retain(|claimer| matches!(db.may_wake(claimer), Ok(false)));
    db.execute(&format!("DELETE FROM claimers WHERE worker {}", db.is_among(1)), params![ended])?;
    db.execute("INSERT INTO claimers VALUES ($1) ON CONFLICT DO NOTHING", params![worker]).map(drop)
}

pub fn has_claimer(db: &dyn Db) -> Result<bool> {
    Ok(claimers(db)?.iter().any(|claimer| matches!(db.is_alive(claimer), Ok(true))))
}

fn claimers(db: &dyn Db) -> Result<Vec<WorkerId>> {
    db.all("SELECT worker FROM claimers", params![])
}
