//! Finding runs by their labels.

use anyhow::Result;
use stepwell_rules::plan::Labels;

use super::db::{Db, RunSeq, params};
use super::row_write::RowWrite;

/// Labels that more runs have than this count as equally common.
const COMMON: u64 = 20_000;

pub fn add(db: &dyn Db, run: RunSeq, labels: &Labels) -> Result<()> {
    let insert = RowWrite::insert_if_absent("labels", 3);
    labels.iter().try_for_each(|(key, value)| db.write_row(run, &insert, params![key, value, run]))
}

/// The one that the fewest runs have, from which a search does best to start.
pub fn rarest<'a>(
    db: &dyn Db,
    labels: &'a [(String, String)],
) -> Result<Option<&'a (String, String)>> {
    if labels.len() < 2 {
        return Ok(labels.first());
    }
    let sql = "SELECT count(*) FROM (SELECT 1 FROM labels WHERE key = $1 AND value = $2 LIMIT $3) AS found";
    let count = |label @ (key, value): &'a (_, _)| {
        Ok((db.one::<u64>(sql, params![key, value, COMMON])?, label))
    };
    Ok(labels
        .iter()
        .map(count)
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .min()
        .map(|(_, label)| label))
}
