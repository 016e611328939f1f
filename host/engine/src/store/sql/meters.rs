//! What the meters of grants have counted.

use std::collections::BTreeMap;

use anyhow::Result;
use stepwell_rules::base::Timestamp;

use super::db::{Db, Need, RunSeq, params};
use crate::store::Reading;

pub fn add(db: &dyn Db, run: RunSeq, grant: &str, amount: f64, at: Timestamp) -> Result<()> {
    // The day's row is shared by all runs of the plan.
    db.require(Need::OnlyWriter)?;
    db.defer(
        run,
        "INSERT INTO run_meters VALUES ($1, $2, $3)
         ON CONFLICT (run, grant_name) DO UPDATE SET used = run_meters.used + excluded.used",
        params![run, grant, amount],
    )?;
    db.defer(
        run,
        "INSERT INTO day_meters AS old VALUES ((SELECT plan_name FROM runs WHERE seq = $1), $2, $3, $4)
         ON CONFLICT (plan_name, grant_name) DO UPDATE SET
             used = excluded.used + CASE WHEN old.day < excluded.day THEN 0 ELSE old.used END,
             day = CASE WHEN old.day < excluded.day THEN excluded.day ELSE old.day END",
        params![run, grant, at.day(), amount],
    )
}

pub fn read(db: &dyn Db, run: RunSeq, now: Timestamp) -> Result<BTreeMap<String, Reading>> {
    let sql = "SELECT grant_name, coalesce(own.used, 0.0), CASE WHEN day < $2 THEN 0.0 ELSE day_meters.used END
               FROM runs JOIN day_meters USING (plan_name)
               LEFT JOIN (SELECT * FROM run_meters WHERE run = $1) AS own USING (grant_name)
               WHERE seq = $1";
    let reading = |(grant, run, day)| (grant, Reading { run, day });
    Ok(db.all(sql, params![run, now.day()])?.into_iter().map(reading).collect())
}
