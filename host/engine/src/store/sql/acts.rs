//! The history of operators' acts.

use anyhow::Result;
use stepwell_rules::run::Act;

use super::db::{ALL_RUNS, Db, RunSeq, params};
use super::row_write::insert;

pub fn put_act(
    db: &dyn Db,
    run: Option<RunSeq>,
    Act { at, actor, verb, action, reason }: &Act,
) -> Result<()> {
    const COLUMNS: &str = "acts (run, at, actor, verb, action, reason)";
    insert!(db, run.unwrap_or(ALL_RUNS), COLUMNS, params![run, at, actor, verb, action, reason])
}
