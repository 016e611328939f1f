//! Finding the steps under a step, which may be more than fit in memory.

use anyhow::Result;
use stepwell_rules::base::Json;
use stepwell_rules::run::{Items, Step};

use super::db::{Db, RunSeq, params};
use super::deltas;

/// Starts a query in which `family` has the step `$2` of the run `$1`, and all under it.
pub const FAMILY: &str = "
    WITH RECURSIVE family (member) AS (
        SELECT CAST($2 AS BIGINT)
        UNION ALL
        SELECT number FROM family CROSS JOIN steps WHERE run = $1 AND parent = member
    )";

pub fn family(db: &dyn Db, run: RunSeq, step: u32) -> Result<Vec<u32>> {
    db.all(&format!("{FAMILY} SELECT member FROM family"), params![run, step])
}

/// The parent of a step, its parent, and so on.
pub fn ancestors(db: &dyn Db, run: RunSeq, mut parent: Option<u32>) -> Result<Vec<u32>> {
    let mut ancestors = Vec::new();
    while let Some(number) = parent {
        ancestors.push(number);
        let sql = "SELECT parent FROM steps WHERE run = $1 AND number = $2";
        parent = db.optional(sql, params![run, number])?.flatten();
    }
    Ok(ancestors)
}

fn select_items(db: &dyn Db, columns: &str) -> String {
    format!(
        "SELECT {columns} FROM steps {} WHERE run = $1 AND parent = $2 AND number >= $3
         ORDER BY number LIMIT $4",
        db.indexed_by("steps_by_parent")
    )
}

/// Up to `limit` items in the order of their array, without their inputs.
pub fn items(db: &dyn Db, run: RunSeq, items: Items, limit: usize) -> Result<Vec<Step>> {
    let sql = select_items(db, "*, NULL AS input");
    deltas::with_states(
        db,
        run,
        db.all(&sql, params![run, items.parent, items.first_number, limit])?,
    )
}

/// The same, but only their numbers and their outputs.
pub fn outputs(db: &dyn Db, run: RunSeq, items: Items, limit: usize) -> Result<Vec<(u32, Json)>> {
    let sql = select_items(db, "number, coalesce(output, 'null')");
    db.all(&sql, params![run, items.parent, items.first_number, limit])
}

pub fn gather(db: &dyn Db, run: RunSeq, items: Items) -> Result<Json> {
    Ok(Json::array(outputs(db, run, items, usize::MAX)?.iter().map(|(_, output)| output.part())))
}
