//! Deleting final runs, in transactions that are each short.
//!
//! A run disappears at once, when its row moves from `runs` to `pruned`. Its other rows follow, so
//! a prune that is killed leaves only garbage, which the next one collects.

use anyhow::Result;

use super::db::{ALL_RUNS, Need, RunSeq, params};
use super::tables;
use super::tx::Tx;
use crate::base::Timestamp;

/// Rows that one transaction removes.
pub const CHUNK: u64 = 2000;

/// Says how many runs went.
pub fn condemn(tx: &mut Tx<'_>, ended_before: Timestamp) -> Result<u64> {
    tx.db.require(Need::Solitude)?;
    let sql = "DELETE FROM runs WHERE seq IN (
                   SELECT seq FROM runs WHERE status IN ('done', 'cancelled') AND ended_at <= ? LIMIT ?
               ) RETURNING seq";
    let condemned: Vec<RunSeq> = tx.db.all(sql, params![ended_before, CHUNK])?;
    for &run in &condemned {
        tx.forget(run);
        tx.db.defer(ALL_RUNS, "INSERT INTO pruned VALUES (?)", params![run])?;
    }
    Ok(condemned.len() as u64)
}

/// Deletes some rows of pruned runs, and says whether there may be more.
pub fn collect(&mut Tx { db, .. }: &mut Tx<'_>) -> Result<bool> {
    db.require(Need::Solitude)?;
    for (table, key) in tables::OF_RUNS {
        let sql = format!(
            "DELETE FROM {table} WHERE ({key}) IN (
                 SELECT {key} FROM {table} WHERE run IN (SELECT run FROM pruned) LIMIT ?)"
        );
        if db.execute(&sql, params![CHUNK])? > 0 {
            return Ok(true);
        }
    }
    db.execute("DELETE FROM pruned", params![]).map(|_| false)
}

/// Says how many plugins went.
pub fn drop_unused(&mut Tx { db, .. }: &mut Tx<'_>) -> Result<u64> {
    db.require(Need::Solitude)?;
    let delete = |rows: &str| db.execute(&format!("DELETE FROM {rows}"), params![]);
    delete(
        "plans WHERE hash NOT IN (SELECT plan FROM run_data UNION SELECT plan FROM past_plans)",
    )?;
    delete("plan_lanes WHERE plan NOT IN (SELECT hash FROM plans)")?;
    delete("plan_plugins WHERE plan NOT IN (SELECT hash FROM plans)")?;
    delete("plugins WHERE hash NOT IN (SELECT plugin FROM plan_plugins)")
}
