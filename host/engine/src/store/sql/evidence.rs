//! What `replay`, `drill` and `doctor` ask for.

use std::collections::{BTreeMap, HashMap};
use std::iter::successors;

use anyhow::Result;
use stepwell_rules::base::Digest;
use stepwell_rules::plan::Plan;
use stepwell_rules::run::{Recorded, Round, RunId, Step};

use super::db::{Db, Need, params};
use super::deltas;
use super::ids::seq;
use super::read::{EFFECT_HEAD, WITH_INPUTS};
use crate::store::Drilled;

pub fn steps(db: &dyn Db, id: RunId, from: u32, limit: usize) -> Result<Vec<Step>> {
    let sql = format!(
        "SELECT steps.*, input FROM steps {WITH_INPUTS}
         WHERE steps.run = $1 AND number >= $2 ORDER BY number LIMIT $3"
    );
    db.require(Need::Snapshot)?;
    let run = seq(db, id)?;
    deltas::with_states(db, run, db.all(&sql, params![run, from, limit])?)
}

pub fn rounds(db: &dyn Db, id: RunId, step: u32, from: u32, limit: usize) -> Result<Vec<Round>> {
    let sql = "
        SELECT *, (
            SELECT input FROM past_inputs
            WHERE run = rounds.run AND step = rounds.step AND until > round ORDER BY until LIMIT 1
        ) AS former_input
        FROM rounds WHERE run = $1 AND step = $2 AND round >= $3 ORDER BY round LIMIT $4";
    db.all(sql, params![seq(db, id)?, step, from, limit])
}

pub fn recorded(db: &dyn Db, id: RunId, step: u32) -> Result<Recorded> {
    db.require(Need::Snapshot)?;
    let run = seq(db, id)?;
    let sql = "SELECT number, parent FROM steps WHERE run = $1 AND parent IS NOT NULL";
    let parents = db.rows(sql, params![run], |row| Ok((row.get("number")?, row.get("parent")?)))?;
    let parents: HashMap<u32, u32> = parents.into_iter().collect();
    let sql = "SELECT DISTINCT step FROM effects WHERE run = $1 AND write AND impact <> 'none'";
    let lineage = |step| successors(Some(step), |step| parents.get(step).copied());
    let effects = format!(
        "SELECT {EFFECT_HEAD}, NULL AS body, answer_body, not_before, sender, NULL AS request_head FROM effects
         WHERE run = $1 AND step = $2 ORDER BY round, ordinal, generation"
    );
    let calls = "SELECT *, NULL AS input FROM steps WHERE run = $1 AND parent = $2 ORDER BY number";
    Ok(Recorded {
        run_seed: db.one("SELECT seed FROM run_data WHERE run = $1", params![run])?,
        rounds: rounds(db, id, step, 0, u32::MAX as usize)?,
        effects: db.all(&effects, params![run, step])?,
        calls: db.all(calls, params![run, step])?,
        writers: db.all(sql, params![run])?.into_iter().flat_map(lineage).collect(),
    })
}

/// A failure gives way only to a drill that is as large, or to one that passes every case of a
/// version of the plan that no run had then.
pub fn put_drill(db: &dyn Db, plan: &str, hash: Digest, drilled: Drilled) -> Result<()> {
    let Drilled { at, cases, passed, possible_cases } = drilled;
    let sql = "
        INSERT INTO drills VALUES ($1, $2, $3, $4, $5)
        ON CONFLICT (plan_name) DO UPDATE SET at = $2, cases = $3, passed = $4, possible = $5
        WHERE drills.passed = drills.cases OR excluded.cases >= drills.cases
            OR (excluded.passed = excluded.possible AND NOT EXISTS (
                SELECT 1 FROM runs JOIN run_data ON run = seq
                WHERE runs.plan_name = $1 AND run_data.plan = $6 AND created_at <= drills.at
            ))";
    db.execute(sql, params![plan, at, cases, passed, possible_cases, hash]).map(drop)
}

pub fn drills(db: &dyn Db) -> Result<BTreeMap<String, Option<Drilled>>> {
    let sql = "SELECT * FROM (SELECT DISTINCT plan_name FROM runs) AS plans
               LEFT JOIN drills USING (plan_name)";
    let plans = db.rows(sql, params![], |row| {
        let drilled = |at| {
            anyhow::Ok(Drilled {
                at,
                cases: row.get("cases")?,
                passed: row.get("passed")?,
                possible_cases: row.get("possible")?,
            })
        };
        Ok((row.get("plan_name")?, row.get::<Option<_>>("at")?.map(drilled).transpose()?))
    })?;
    // A notification is not a plan that anyone could drill.
    Ok(plans
        .into_iter()
        .filter(|(plan, _): &(String, _)| !plan.ends_with(Plan::NOTIFYING))
        .collect())
}
