//! Finding a run's rows by its id.

use anyhow::{Context, Result};
use stepwell_rules::run::RunId;

use super::db::{Db, RunSeq, params};
use super::value::FromRow;

pub fn by_id<T: FromRow>(db: &dyn Db, sql: &str, id: RunId) -> Result<T> {
    db.optional(sql, params![id])?.with_context(|| format!("run {id} is not there"))
}

pub fn seq(db: &dyn Db, id: RunId) -> Result<RunSeq> {
    by_id(db, "SELECT seq FROM runs WHERE id = $1", id)
}
