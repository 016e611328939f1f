//! Which worker has which run.

use std::collections::BTreeMap;

use anyhow::Result;

use super::db::{Db, RunSeq, params};
use super::tx::Tx;
use crate::base::Timestamp;
use crate::run::{RunId, WorkerId};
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

pub fn next_due(db: &dyn Db) -> Result<Option<Timestamp>> {
    db.optional(
        "SELECT due_at FROM runs WHERE due_at IS NOT NULL ORDER BY due_at LIMIT 1",
        params![],
    )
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
    for owner in dead {
        let sql =
            "SELECT seq, id, epoch + 1 FROM runs WHERE worker = ? LIMIT ? FOR UPDATE SKIP LOCKED";
        chosen.extend(db.all::<(_, _, _)>(sql, params![owner, limit - chosen.len()])?);
    }
    let sql = "SELECT seq, id, epoch + 1 FROM runs WHERE due_at <= ? ORDER BY due_at LIMIT ?
               FOR UPDATE SKIP LOCKED";
    chosen.extend(db.all::<(_, _, _)>(sql, params![now, limit - chosen.len()])?);

    let take = |(run, id, epoch)| {
        tx.forget(run);
        let sql = "UPDATE runs SET worker = ?2, epoch = ?3, due_at = NULL WHERE seq = ?1";
        db.defer(run, sql, params![run, worker, epoch]).map(|()| (id, epoch))
    };
    chosen.into_iter().map(take).collect()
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
    let sql =
        "SELECT worker, id, name, plan_name FROM runs WHERE worker IS NOT NULL ORDER BY seq + 0";
    for (worker, id, name, plan) in db.all::<(WorkerId, _, _, _)>(sql, params![])? {
        let holder = workers.entry(worker.0.clone()).or_insert_with(|| state(&worker));
        holder.runs.push(RunLabel { id, name, plan });
    }
    for (worker, age) in db.live_workers()? {
        let live = workers.entry(worker.0.clone()).or_insert_with(|| state(&worker));
        (live.alive, live.heartbeat_age_ms) = (true, age.map(|age| age.as_millis() as u64));
    }
    Ok(workers.into_values().collect())
}
