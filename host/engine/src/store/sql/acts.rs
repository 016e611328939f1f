//! The history of operators' acts.

use anyhow::Result;
use stepwell_rules::run::Act;

use super::db::{ALL_RUNS, Db, RunSeq, params};
use super::row_write::{RowWrite, built_once};

pub fn put_act(
    db: &dyn Db,
    run: Option<RunSeq>,
    Act { at, actor, verb, action, reason }: &Act,
) -> Result<()> {
    let insert = built_once!(RowWrite::insert("acts (run, at, actor, verb, action, reason)", 6));
    db.write_row(run.unwrap_or(ALL_RUNS), insert, params![run, at, actor, verb, action, reason])
}
