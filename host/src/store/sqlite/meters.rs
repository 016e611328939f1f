//! What the meters of grants have counted.

use std::collections::BTreeMap;

use anyhow::Result;
use rusqlite::{Connection, params};

use super::read::{RunSeq, rows};
use super::write::execute;
use crate::base::Timestamp;
use crate::store::Reading;

pub fn add(db: &Connection, run: RunSeq, grant: &str, amount: f64, at: Timestamp) -> Result<()> {
    execute(
        db,
        "INSERT INTO run_meters VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET used = used + ?3",
        params![run, grant, amount],
    )?;
    execute(
        db,
        "INSERT INTO day_meters SELECT plan_name, ?2, ?4, ?3 FROM runs WHERE seq = ?1
         ON CONFLICT DO UPDATE SET used = iif(day < ?4, 0, used) + ?3, day = max(day, ?4)",
        params![run, grant, amount, at.day()],
    )
}

pub fn read(db: &Connection, run: RunSeq, now: Timestamp) -> Result<BTreeMap<String, Reading>> {
    let sql = "SELECT grant_name, coalesce(run_meters.used, 0), iif(day < ?2, 0, day_meters.used)
               FROM runs JOIN day_meters USING (plan_name)
               LEFT JOIN (SELECT * FROM run_meters WHERE run = ?1) AS run_meters USING (grant_name)
               WHERE seq = ?1";
    let readings = rows(db, sql, params![run, now.day()], |row| {
        Ok((row.get(0)?, Reading { run: row.get(1)?, day: row.get(2)? }))
    })?;
    Ok(readings.into_iter().collect())
}
