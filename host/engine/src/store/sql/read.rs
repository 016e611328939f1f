//! The queries about one run.

use anyhow::{Context, Result};
use stepwell_rules::run::{Effect, LogLine, Run, RunId, Snapshot};

use super::db::{Db, Need, RunSeq, params};
use super::ids::{by_id, seq};
use super::plans::Plans;
use super::value::FromRow;
use super::{deltas, lanes, mail};
use crate::store::Detail;

pub const WITH_INPUTS: &str =
    "LEFT JOIN step_inputs ON step_inputs.run = steps.run AND step = number";

/// A run with its output, from `runs JOIN run_data`.
const WHOLE_RUN: &str =
    "runs.*, labels, output_items, output, octet_length(output) AS output_bytes";
/// Stands for the columns of an effect that [`EFFECT_HEAD`] leaves out.
pub const NO_EFFECT_TAIL: &str =
    "NULL AS body, NULL AS answer_body, NULL AS not_before, NULL AS sender, NULL AS request_head";
/// All of an effect that comes before its two bodies.
pub const EFFECT_HEAD: &str =
    "step, round, ordinal, generation, path, key, kind, grant_name, write,
    request, summary, status, impact, sends, take, at, note, target, witness, continued, aside,
    answered_at, answer";

pub fn run(db: &dyn Db, id: RunId) -> Result<Run> {
    by_id(db, &format!("SELECT {WHOLE_RUN} FROM runs JOIN run_data ON run = seq WHERE id = $1"), id)
}

pub fn snapshot(db: &dyn Db, plans: &Plans, id: RunId) -> Result<Snapshot> {
    let (seq, mut snapshot) = stepless(db, plans, id, "input")?;
    if snapshot.next_number > 0 {
        let sql = format!(
            "SELECT steps.*, input FROM steps {} {WITH_INPUTS}
             WHERE steps.run = $1 AND NOT spent ORDER BY number",
            db.indexed_by("steps_unspent")
        );
        snapshot.steps = deltas::with_states(db, seq, db.all(&sql, params![seq])?)?;
    }
    Ok(snapshot)
}

/// A snapshot but for its steps. `input` is the SQL for its input, which may be large.
fn stepless(db: &dyn Db, plans: &Plans, id: RunId, input: &str) -> Result<(RunSeq, Snapshot)> {
    db.require(Need::Snapshot)?;
    let sql = format!(
        "SELECT {WHOLE_RUN}, plan, seed, overrides, {input} AS input,
             (SELECT json FROM leases WHERE leases.run = seq) AS leases,
             (SELECT coalesce(max(number) + 1, 0) FROM steps WHERE steps.run = seq) AS next_number
         FROM runs JOIN run_data ON run = seq WHERE id = $1"
    );
    let found = db.rows(&sql, params![id], |row| {
        let fixed = (row.get("seq")?, row.get("plan")?, row.get("input")?, row.get("seed")?);
        let changing = (row.get("overrides")?, row.get("leases")?, row.get("next_number")?);
        Ok((Run::from_row(row)?, fixed, changing))
    });
    let (run, (seq, plan_hash, input, seed), (overrides, leases, next_number)) =
        found?.pop().with_context(|| format!("run {id} is not there"))?;
    let snapshot = Snapshot {
        plan: plans.load(db, plan_hash)?,
        mail: if run.mail > 0 { mail::after(db, seq, 0)? } else { Vec::new() },
        overrides: Option::unwrap_or_default(overrides),
        leases: Option::unwrap_or_default(leases),
        steps: Vec::new(),
        run,
        plan_hash,
        input,
        seed,
        next_number,
    };
    Ok((seq, snapshot))
}

pub fn detail(db: &dyn Db, plans: &Plans, id: RunId, latest: usize) -> Result<Detail> {
    let (seq, Snapshot { run, plan, input, overrides, leases, mail, .. }) =
        stepless(db, plans, id, if latest > 0 { "input" } else { "'null'" })?;
    // Without the children that are spent, of which a run may have any number.
    let unspent = format!("steps {} WHERE run = $1 AND NOT spent", db.indexed_by("steps_unspent"));
    let steps = format!(
        "SELECT steps.*, input FROM steps {WITH_INPUTS} WHERE steps.run = $1 AND number IN (
             SELECT number FROM {unspent} AND status NOT IN ('done', 'skipped')
             UNION SELECT * FROM (SELECT number FROM steps WHERE run = $1 ORDER BY number DESC LIMIT $2) AS latest
            UNION SELECT * FROM (SELECT number FROM {unspent} AND items IS NOT NULL ORDER BY number DESC LIMIT $2) AS with_items
             UNION SELECT * FROM (SELECT number FROM {unspent} AND parent IS NULL ORDER BY number DESC LIMIT $2) AS planned
         ) ORDER BY number"
    );
    let effects = format!(
        "SELECT {EFFECT_HEAD}, {NO_EFFECT_TAIL} FROM effects WHERE seq IN (
             SELECT seq FROM effects {} WHERE run = $1 AND unsettled
             UNION SELECT seq FROM effects {} WHERE run = $1 AND status = 'held'
             UNION SELECT * FROM (SELECT seq FROM effects {}
                                  WHERE run = $1 AND NOT continued ORDER BY seq DESC LIMIT $2) AS latest
         ) ORDER BY seq", db.indexed_by("effects_unsettled"), db.indexed_by("effects_held"), db.indexed_by("effects_by_run")
    );
    let acts =
        "SELECT * FROM (SELECT * FROM acts WHERE run = $1 ORDER BY seq DESC LIMIT $2) AS latest
                ORDER BY seq";
    Ok(Detail {
        run,
        plan,
        input,
        overrides,
        steps: db.all(&steps, params![seq, latest])?,
        begun: db.all(
            &format!("SELECT path, status, role FROM {unspent} AND parent IS NULL"),
            params![seq],
        )?,
        leases,
        mail,
        paused_lanes: lanes::pauses(db, Some(seq))?,
        effects: db.all(&effects, params![seq, latest])?,
        acts: db.all(acts, params![seq, latest])?,
    })
}

pub fn ledger(db: &dyn Db, id: RunId, step: u32, round: u32) -> Result<Vec<Effect>> {
    let sql = format!(
        "SELECT {EFFECT_HEAD}, body, NULL AS answer_body, not_before, sender, request_head FROM effects {}
         WHERE run = $1 AND step = $2 AND open AND round < $3
         UNION ALL
         SELECT {EFFECT_HEAD}, body, answer_body, not_before, sender, request_head FROM effects
         WHERE run = $1 AND step = $2 AND round = $3
         ORDER BY round, ordinal, generation",
        db.indexed_by("effects_open")
    );
    db.all(&sql, params![seq(db, id)?, step, round])
}

pub fn logs(db: &dyn Db, id: RunId, after: u64, limit: usize) -> Result<Vec<(u64, LogLine)>> {
    let sql = "SELECT * FROM logs WHERE run = $1 AND seq > $2 ORDER BY seq LIMIT $3";
    db.rows(sql, params![seq(db, id)?, after, limit], |row| {
        Ok((row.get("seq")?, LogLine::from_row(row)?))
    })
}

pub fn starter(db: &dyn Db, id: RunId) -> Result<Option<String>> {
    db.optional("SELECT actor FROM acts WHERE run = $1 ORDER BY seq LIMIT 1", params![seq(db, id)?])
}
