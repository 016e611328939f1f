//! The queries. Each function runs inside one read transaction.

use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use rusqlite::{Connection, Params, Row, params};

use super::records::{act_of, effect_of, listed, run_of, step_of};
use super::{lanes, mail};
use crate::base::{Digest, Timestamp};
use crate::plan::Plan;
use crate::run::{Act, Effect, Leases, LogLine, Overrides, Run, RunId, Snapshot, WorkerId};
use crate::store::{Detail, EffectFilter, LaneEffect, Listed, RunFilter, Selection};

/// A run's `seq`.
pub type RunSeq = i64;

const RUNS: &str = "SELECT runs.*, output FROM runs JOIN run_data ON run = seq";
pub const STEPS: &str = "SELECT steps.*, input FROM steps
    LEFT JOIN step_inputs ON step_inputs.run = steps.run AND step = number";
/// Leaves out the checks that have ended and the retired calls, of which a run may have any number.
const UNSPENT: &str = "steps INDEXED BY steps_unspent WHERE run = ?1 AND NOT spent";
/// All of an effect but its two bodies.
const EFFECT_HEAD: &str = "step, round, ordinal, generation, path, key, kind, grant_name, write,
    request, summary, status, impact, sends, take, at, note, target, witness, continued, aside,
    answered_at, answer";

pub fn rows<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
) -> Result<Vec<T>> {
    Ok(db.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
}

pub fn seq(db: &Connection, id: RunId) -> Result<RunSeq> {
    let found = rows(db, "SELECT seq FROM runs WHERE id = ?", [id], |row| row.get(0))?.pop();
    found.with_context(|| format!("run {id} is not there"))
}

/// SQLite's integers are signed.
pub fn bound(limit: usize) -> i64 {
    limit.try_into().unwrap_or(i64::MAX)
}

pub fn plugin(db: &Connection, hash: Digest) -> Result<Bytes> {
    let sql = "SELECT bytes FROM plugins WHERE hash = ?";
    let found = rows(db, sql, [hash], |row| row.get::<_, Vec<u8>>(0))?.pop();
    let intact = found.filter(|bytes| Digest::of(bytes) == hash);
    intact.map(Bytes::from).with_context(|| format!("the plugin {hash} is missing or damaged"))
}

/// Hops along the index from one owner to the next, however many runs each holds.
pub fn owners(db: &Connection) -> Result<Vec<WorkerId>> {
    let sql = "WITH RECURSIVE owners (id) AS (
                   SELECT min(worker) FROM runs WHERE worker IS NOT NULL
                   UNION ALL
                   SELECT (SELECT min(worker) FROM runs WHERE worker > owners.id)
                   FROM owners WHERE id IS NOT NULL
               )
               SELECT id FROM owners WHERE id IS NOT NULL";
    rows(db, sql, [], |row| row.get(0))
}

pub fn next_due(db: &Connection) -> Result<Option<Timestamp>> {
    let sql = "SELECT due_at FROM runs WHERE due_at IS NOT NULL ORDER BY due_at LIMIT 1";
    Ok(rows(db, sql, [], |row| row.get(0))?.pop())
}

pub fn run(db: &Connection, id: RunId) -> Result<Run> {
    let found = rows(db, &format!("{RUNS} WHERE id = ?"), [id], run_of)?.pop();
    found.with_context(|| format!("run {id} is not there"))
}

pub fn runs(db: &Connection, filter: &RunFilter, limit: usize) -> Result<Vec<Run>> {
    let (condition, values) = match filter {
        RunFilter::Named(name) => ("name = ?".to_owned(), vec![name.clone()]),
        // Ids are hex digits and hyphens, which all sort before `~`.
        RunFilter::IdPart(part) => (
            "seq IN (SELECT seq FROM runs WHERE id >= ?1 AND id < ?1 || '~'
                     UNION SELECT seq FROM runs WHERE id_reversed >= ?2 AND id_reversed < ?2 || '~')"
                .to_owned(),
            vec![part.clone(), part.chars().rev().collect()],
        ),
        RunFilter::Ids(ids) => {
            ("id IN (SELECT value FROM json_each(?))".to_owned(), vec![serde_json::to_string(ids)?])
        }
        RunFilter::RunningIn(lane) => (
            "seq IN (SELECT run FROM steps WHERE seat = 'running' AND lane = ?)".to_owned(),
            vec![lane.clone()],
        ),
        RunFilter::Matching(selection) => condition_of(selection),
    };
    let sql = format!("{RUNS} WHERE {condition} ORDER BY seq DESC LIMIT {}", bound(limit));
    rows(db, &sql, rusqlite::params_from_iter(values), run_of)
}

/// A `WHERE` condition, and the values of its parameters.
fn condition_of(Selection { plan, statuses, paused_by }: &Selection) -> (String, Vec<String>) {
    let (mut conditions, mut values) = (vec!["TRUE".to_owned()], Vec::new());
    if let Some(plan) = plan {
        conditions.push("plan_name = ?".to_owned());
        values.push(plan.clone());
    }
    if let Some(statuses) = statuses {
        conditions.push(format!("status IN ({})", vec!["?"; statuses.len()].join(", ")));
        values.extend(statuses.iter().map(ToString::to_string));
    }
    if let Some(actor) = paused_by {
        let condition = "status IN ('paused', 'pausing') AND (
            SELECT instr(actor || '@', ? || '@') = 1 FROM acts
            WHERE acts.run = runs.seq AND action GLOB 'pause*' ORDER BY acts.seq DESC LIMIT 1)";
        conditions.push(condition.to_owned());
        values.push(actor.clone());
    }
    (conditions.join(" AND "), values)
}

pub fn snapshot(db: &Connection, id: RunId) -> Result<Snapshot> {
    let seq = seq(db, id)?;
    let (plan_hash, plan, overrides) = plan_of(db, seq)?;
    let (input, seed) = db
        .prepare_cached("SELECT input, seed FROM run_data WHERE run = ?")?
        .query_row([seq], |row| row.try_into())?;
    let steps =
        format!("{STEPS} WHERE steps.rowid IN (SELECT rowid FROM {UNSPENT}) ORDER BY number");
    let next_number = db
        .prepare_cached("SELECT coalesce(max(number) + 1, 0) FROM steps WHERE run = ?")?
        .query_row([seq], |row| row.get(0))?;
    Ok(Snapshot {
        run: run(db, id)?,
        plan,
        plan_hash,
        input,
        seed,
        overrides,
        steps: rows(db, &steps, [seq], step_of)?,
        next_number,
        leases: leases(db, seq)?,
        mail: mail::after(db, seq, 0)?,
    })
}

fn leases(db: &Connection, run: RunSeq) -> Result<Leases> {
    Ok(rows(db, "SELECT json FROM leases WHERE run = ?", [run], |row| row.get(0))?
        .pop()
        .unwrap_or_default())
}

pub fn detail(db: &Connection, id: RunId, latest: usize) -> Result<Detail> {
    let seq = seq(db, id)?;
    let (_, plan, overrides) = plan_of(db, seq)?;
    let recent = params![seq, bound(latest)];
    let steps = format!(
        "{STEPS} WHERE steps.rowid IN (
             SELECT rowid FROM {UNSPENT} AND status NOT IN ('done', 'skipped')
             UNION SELECT * FROM (SELECT rowid FROM steps WHERE run = ?1 ORDER BY number DESC LIMIT ?2)
         ) ORDER BY number"
    );
    let effects = format!(
        "SELECT {EFFECT_HEAD}, NULL AS body, NULL AS answer_body FROM effects WHERE seq IN (
             SELECT seq FROM effects INDEXED BY effects_unsettled WHERE run = ?1 AND unsettled
             UNION SELECT * FROM (SELECT seq FROM effects INDEXED BY effects_by_run
                                  WHERE run = ?1 AND NOT continued ORDER BY seq DESC LIMIT ?2)
         ) ORDER BY seq"
    );
    let acts =
        "SELECT * FROM (SELECT * FROM acts WHERE run = ? ORDER BY seq DESC LIMIT ?) ORDER BY seq";
    Ok(Detail {
        run: run(db, id)?,
        plan,
        overrides,
        steps: rows(db, &steps, recent, step_of)?,
        begun: rows(db, &format!("SELECT path, status FROM {UNSPENT}"), [seq], |row| {
            row.try_into()
        })?,
        leases: leases(db, seq)?,
        mail: mail::after(db, seq, 0)?,
        paused_lanes: lanes::pauses(db, Some(seq))?,
        effects: rows(db, &effects, recent, effect_of)?,
        acts: rows(db, acts, recent, act_of)?,
    })
}

pub fn ledger(db: &Connection, id: RunId, step: u32, round: u32) -> Result<Vec<Effect>> {
    let sql = format!(
        "SELECT {EFFECT_HEAD}, body, NULL AS answer_body FROM effects INDEXED BY effects_open
         WHERE run = ?1 AND step = ?2 AND open AND round < ?3
         UNION ALL
         SELECT {EFFECT_HEAD}, body, answer_body FROM effects
         WHERE run = ?1 AND step = ?2 AND round = ?3
         ORDER BY round, ordinal, generation"
    );
    rows(db, &sql, params![seq(db, id)?, step, round], effect_of)
}

pub fn unsettled(db: &Connection, target: &str) -> Result<Vec<(RunId, Effect)>> {
    let sql = "SELECT runs.id AS run_id, effects.* FROM effects JOIN runs ON runs.seq = run
               WHERE target = ? AND unsettled ORDER BY effects.seq";
    rows(db, sql, [target], |row| Ok((row.get("run_id")?, effect_of(row)?)))
}

pub fn logs(db: &Connection, id: RunId, after: u64, limit: usize) -> Result<Vec<(u64, LogLine)>> {
    let sql = "SELECT * FROM logs WHERE run = ? AND seq > ? ORDER BY seq LIMIT ?";
    rows(db, sql, params![seq(db, id)?, after, bound(limit)], |row| {
        let line = LogLine {
            at: row.get("at")?,
            step: row.get("step")?,
            round: row.get("round")?,
            level: row.get("level")?,
            message: row.get("message")?,
        };
        Ok((row.get("seq")?, line))
    })
}

pub fn effects(
    db: &Connection,
    filter: &EffectFilter,
    limit: usize,
) -> Result<Vec<Listed<LaneEffect>>> {
    let EffectFilter { run, plan, lane, since, writes_only, unsettled_only } = filter;
    let source = match run {
        Some(id) => {
            format!("effects WHERE run = {} AND (unsettled OR NOT {unsettled_only})", seq(db, *id)?)
        }
        None if *unsettled_only => {
            "effects INDEXED BY effects_unsettled WHERE unsettled".to_owned()
        }
        None => "effects".to_owned(),
    };
    let sql = format!(
        "SELECT effect.*, lane, id, name, plan_name
         FROM (SELECT seq, run, {EFFECT_HEAD}, NULL AS body, NULL AS answer_body FROM {source}) AS effect
         CROSS JOIN runs ON runs.seq = effect.run
         CROSS JOIN steps ON (steps.run, number) = (effect.run, step)
         WHERE NOT continued AND (?1 IS NULL OR plan_name = ?1) AND (?2 IS NULL OR lane = ?2)
           AND (?3 IS NULL OR at >= ?3 OR answered_at >= ?3) AND (write OR NOT ?4)
         ORDER BY effect.seq DESC LIMIT ?5"
    );
    rows(db, &sql, params![plan, lane, since, writes_only, bound(limit)], |row| {
        listed(row, LaneEffect { lane: row.get("lane")?, effect: effect_of(row)? })
    })
}

pub fn acts(db: &Connection, run: Option<RunId>, limit: usize) -> Result<Vec<Listed<Act>>> {
    let sql = format!(
        "SELECT acts.*, id, name, plan_name FROM acts LEFT JOIN runs ON runs.seq = run
         WHERE {} ORDER BY acts.seq DESC LIMIT ?2",
        if run.is_some() { "id = ?1" } else { "run IS NULL OR id IS NOT NULL" }
    );
    rows(db, &sql, params![run, bound(limit)], |row| listed(row, act_of(row)?))
}

fn plan_of(db: &Connection, run: RunSeq) -> Result<(Digest, Arc<Plan>, Overrides)> {
    let (hash, overrides): (_, Option<_>) = db
        .prepare_cached("SELECT plan, overrides FROM run_data WHERE run = ?")?
        .query_row([run], |row| row.try_into())?;
    Ok((hash, plan(db, hash)?, overrides.unwrap_or_default()))
}

pub fn plan(db: &Connection, hash: Digest) -> Result<Arc<Plan>> {
    let found: Option<String> =
        rows(db, "SELECT json FROM plans WHERE hash = ?", [hash], |row| row.get(0))?.pop();
    let json = found
        .filter(|json| Digest::of(json) == hash)
        .context("the run's plan is missing or damaged")?;
    serde_json::from_str(&json).context("the run's plan cannot be read")
}
