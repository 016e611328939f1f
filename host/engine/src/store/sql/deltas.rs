//! Large states, as a base and deltas.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use stepwell_rules::run::{Step, restore_state};

use super::db::{Db, RunSeq, params};
use super::row_write::insert;

pub fn put(db: &dyn Db, run: RunSeq, step: u32, position: u32, bytes: &Bytes) -> Result<()> {
    if position == 0 {
        remove(db, run, step)?;
    }
    insert!(db, run, "deltas", params![run, step, position, bytes])
}

pub fn remove(db: &dyn Db, run: RunSeq, step: u32) -> Result<()> {
    db.defer(run, "DELETE FROM deltas WHERE run = $1 AND step = $2", params![run, step])
}

/// Gives their heaps to scripts, and their states to the steps whose rows have none.
pub fn with_states(db: &dyn Db, run: RunSeq, mut steps: Vec<Step>) -> Result<Vec<Step>> {
    for step in steps.iter_mut().filter(|step| step.deltas.count > 0) {
        let sql = "SELECT bytes FROM deltas WHERE run = $1 AND step = $2 ORDER BY position";
        let deltas: Vec<Bytes> = db.all(sql, params![run, step.number])?;
        let damaged = format!("the state of step {} is damaged", step.path);
        ensure!(deltas.len() == step.deltas.count as usize, damaged);
        match step.deltas.is_heap {
            true => step.heap = deltas.into(),
            false => step.state = Some(restore_state(&deltas).context(damaged)?),
        }
    }
    Ok(steps)
}
