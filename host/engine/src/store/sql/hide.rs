//! Takes runs out of sight at once. `prune` deletes their other rows afterwards.

use anyhow::Result;

use super::db::{ALL_RUNS, Need, RunSeq, params};
use super::row_write::insert;
use super::tx::Tx;
use super::value::ToValue;

/// Runs that go together.
pub const RUNS: u64 = 200;

/// Takes some of the runs that meet a condition out of sight, and says how many.
pub fn hide_runs(tx: &mut Tx<'_>, condition: &str, value: &dyn ToValue) -> Result<u64> {
    tx.db.require(Need::OnlyWriter)?;
    let sql = format!(
        "DELETE FROM runs WHERE seq IN (SELECT seq FROM runs WHERE {condition} LIMIT $2) RETURNING seq"
    );
    let condemned: Vec<RunSeq> = tx.db.all(&sql, params![value, RUNS])?;
    for &run in &condemned {
        tx.forget(run);
        insert!(tx.db, ALL_RUNS, "pruned", params![run])?;
    }
    Ok(condemned.len() as u64)
}
