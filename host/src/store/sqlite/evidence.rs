//! What `replay`, `drill` and `doctor` ask for.

use std::collections::BTreeMap;

use anyhow::Result;
use rusqlite::{Connection, params};

use super::read::{STEPS, bound, rows, seq};
use super::records::{round_of, step_of};
use super::write::execute;
use crate::run::{Round, RunId, Step};
use crate::store::Drilled;

pub fn steps(db: &Connection, id: RunId, from: u32, limit: usize) -> Result<Vec<Step>> {
    let sql = format!("{STEPS} WHERE steps.run = ? AND number >= ? ORDER BY number LIMIT ?");
    rows(db, &sql, params![seq(db, id)?, from, bound(limit)], step_of)
}

pub fn rounds(
    db: &Connection,
    id: RunId,
    step: u32,
    from: u32,
    limit: usize,
) -> Result<Vec<Round>> {
    let sql =
        "SELECT *, (
                   SELECT input FROM past_inputs
                   WHERE run = rounds.run AND step = rounds.step AND until > round ORDER BY until LIMIT 1
               ) AS former_input
               FROM rounds WHERE run = ? AND step = ? AND round >= ? ORDER BY round LIMIT ?";
    rows(db, sql, params![seq(db, id)?, step, from, bound(limit)], round_of)
}

pub fn put_drill(
    db: &Connection,
    plan: &str,
    Drilled { at, cases, passed, possible_cases }: Drilled,
) -> Result<()> {
    execute(
        db,
        "INSERT OR REPLACE INTO drills VALUES (?, ?, ?, ?, ?)",
        params![plan, at, cases, passed, possible_cases],
    )
}

pub fn drills(db: &Connection) -> Result<BTreeMap<String, Option<Drilled>>> {
    let sql =
        "SELECT * FROM (SELECT DISTINCT plan_name FROM runs) LEFT JOIN drills USING (plan_name)";
    let plans = rows(db, sql, [], |row| {
        let drilled = |at| {
            Ok::<_, rusqlite::Error>(Drilled {
                at,
                cases: row.get("cases")?,
                passed: row.get("passed")?,
                possible_cases: row.get("possible")?,
            })
        };
        Ok((row.get("plan_name")?, row.get::<_, Option<_>>("at")?.map(drilled).transpose()?))
    })?;
    Ok(plans.into_iter().collect())
}

pub fn damage(db: &Connection) -> Result<Vec<String>> {
    let mut findings: Vec<String> = rows(db, "PRAGMA integrity_check(10)", [], |row| row.get(0))?;
    findings.retain(|finding| finding != "ok");
    Ok(findings)
}
