//! The history of operators' acts.

use anyhow::Result;
use stepwell_rules::run::Act;

use super::db::{ALL_RUNS, Db, RunSeq, params};

pub fn put_act(
    db: &dyn Db,
    run: Option<RunSeq>,
    Act { at, actor, verb, action, reason }: &Act,
) -> Result<()> {
    let into = "acts (run, at, actor, verb, action, reason)";
    db.insert(run.unwrap_or(ALL_RUNS), into, params![run, at, actor, verb, action, reason])
}
