//! The statements that change the database. Each function runs inside the writer's transaction.

use anyhow::{Context, Result};
use bytes::Bytes;
use rusqlite::{Connection, OptionalExtension, Params, params};

use super::lanes::Lanes;
use super::progress::{put_effect, put_proof, put_round, put_step};
use super::read::{RunSeq, rows};
use super::{mail, meters, once};
use crate::base::{Digest, Timestamp};
use crate::plan::Plan;
use crate::run::{Act, Change, EffectId, RunId, Standing, Totals, WorkerId};
use crate::store::{Commit, FIRST_EPOCH, Mark, NewRun, Receipt};

pub fn execute(db: &Connection, sql: &str, params: impl Params) -> Result<()> {
    db.prepare_cached(sql)?.execute(params)?;
    Ok(())
}

fn keep_plan(db: &Connection, plan: &Plan, plugins: &[(Digest, Bytes)]) -> Result<Digest> {
    let json = serde_json::to_string(plan)?;
    let hash = Digest::of(&json);
    if db.prepare_cached("SELECT 1 FROM plans WHERE hash = ?")?.exists([hash])? {
        return Ok(hash);
    }
    execute(db, "INSERT INTO plans VALUES (?, ?)", params![hash, json])?;
    for (plugin, bytes) in plugins {
        execute(db, "INSERT OR IGNORE INTO plugins VALUES (?, ?)", params![plugin, &bytes[..]])?;
    }
    for plugin in plan.plugins.values() {
        execute(db, "INSERT OR IGNORE INTO plan_plugins VALUES (?, ?)", params![hash, plugin])?;
    }
    for lane in plan.lanes() {
        execute(db, "INSERT OR IGNORE INTO plan_lanes VALUES (?, ?)", params![lane, hash])?;
    }
    Ok(hash)
}

pub fn create(
    db: &Connection,
    plan: &Plan,
    plugins: &[(Digest, Bytes)],
    runs: &[NewRun],
) -> Result<bool> {
    let mut taken = db.prepare_cached("SELECT 1 FROM runs WHERE name = ?")?;
    for name in runs.iter().filter_map(|run| run.name.as_ref()) {
        if taken.exists([name])? {
            return Ok(false);
        }
    }
    let (plan_name, steps, plan) = (&plan.name, plan.steps.len(), keep_plan(db, plan, plugins)?);
    for NewRun { id, name, input, seed, standing, act } in runs {
        let reversed: String = id.to_string().chars().rev().collect();
        let Standing { status, owner, due_at, .. } = standing;
        execute(
            db,
            "INSERT INTO runs
                 (id, id_reversed, name, plan_name, created_at, status, worker, epoch, due_at, steps)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![id, reversed, name, plan_name, act.at, status, owner, FIRST_EPOCH, due_at, steps],
        )?;
        let run = db.last_insert_rowid();
        let sql = "INSERT INTO run_data (run, plan, seed, input) VALUES (?, ?, ?, ?)";
        execute(db, sql, params![run, plan, seed, input])?;
        put_act(db, Some(run), act)?;
    }
    Ok(true)
}

/// Orphans come first, since they were under way.
pub fn claim(
    db: &Connection,
    worker: &WorkerId,
    dead: &[WorkerId],
    limit: usize,
    now: Timestamp,
) -> Result<Vec<(RunId, u64)>> {
    let mut chosen: Vec<RunSeq> = Vec::new();
    for owner in dead {
        let sql = "SELECT seq FROM runs WHERE worker = ? LIMIT ?";
        chosen.extend(rows(db, sql, params![owner, limit - chosen.len()], |row| {
            row.get::<_, RunSeq>(0)
        })?);
    }
    let sql = "SELECT seq FROM runs WHERE due_at <= ? ORDER BY due_at LIMIT ?";
    chosen
        .extend(rows(db, sql, params![now, limit - chosen.len()], |row| row.get::<_, RunSeq>(0))?);

    let mut take = db.prepare_cached(
        "UPDATE runs SET worker = ?, epoch = epoch + 1, due_at = NULL WHERE seq = ?
         RETURNING id, epoch",
    )?;
    let take = |run| Ok(take.query_row(params![worker, run], |row| row.try_into())?);
    chosen.into_iter().map(take).collect()
}

pub fn commit(db: &Connection, lanes: &mut Lanes<'_>, commit: &Commit) -> Result<Receipt> {
    let (run, epoch, request, mail, rounds, effects, fuel) = db
        .prepare_cached(
            "SELECT seq, epoch, request, mail, rounds, effects, fuel FROM runs WHERE id = ?",
        )?
        .query_row([commit.run], |row| row.try_into())
        .optional()?
        .with_context(|| format!("run {} is not there", commit.run))?;
    let found = Mark { epoch, request, mail };
    if !commit.guard.holds(found) {
        return Ok(Receipt { applied: false, found, held: Vec::new(), claims: Vec::new() });
    }
    if commit.spent != Totals::default() {
        let mut totals = Totals { rounds, effects, fuel };
        totals += commit.spent;
        let sql = "UPDATE runs SET rounds = ?, effects = ?, fuel = ? WHERE seq = ?";
        execute(db, sql, params![totals.rounds, totals.effects, totals.fuel, run])?;
    }
    let (mut held, mut claims) = (Vec::new(), Vec::new());
    for change in &commit.changes {
        match change {
            Change::Begin { step, is_first } if !lanes.admit(run, step)? => {
                put_step(db, run, &step.clone().held(*is_first))?;
                held.push(step.number);
            }
            &Change::Claim { step, key } => claims.push((step, once::claim(db, run, step, key)?)),
            &Change::Settle { step, key, ref result } => {
                once::settle(db, lanes, (run, step), key, result)?;
            }
            change => apply(db, run, change)?,
        }
    }
    lanes.refill(commit.changes.iter().filter_map(|change| match change {
        Change::Step(step) => Some(step.lane.as_str()),
        _ => None,
    }))?;
    Ok(Receipt { applied: true, found, held, claims })
}

fn apply(db: &Connection, run: RunSeq, change: &Change) -> Result<()> {
    match change {
        Change::Transfer(standing) => transfer(db, run, standing),
        Change::Activity(status, awaits) => execute(
            db,
            "UPDATE runs SET status = ?, awaits = ? WHERE seq = ? AND request IS NULL",
            params![status, awaits, run],
        ),
        Change::Request(request) => execute(
            db,
            "UPDATE runs SET request = ?, status = ?, awaits = NULL WHERE seq = ?",
            params![request, request.status(), run],
        ),
        Change::Overrides(overrides) => {
            execute(db, "UPDATE run_data SET overrides = ? WHERE run = ?", params![overrides, run])
        }
        Change::Output(output) => {
            execute(db, "UPDATE run_data SET output = ? WHERE run = ?", params![output, run])
        }
        Change::Plan(plan, plugins) => replace_plan(db, run, plan, plugins),
        Change::Undoing(undoing) => {
            execute(db, "UPDATE runs SET undo = ? WHERE seq = ?", params![undoing, run])
        }
        Change::Leases(leases) => execute(
            db,
            "INSERT INTO leases VALUES (?1, ?2, ?3)
             ON CONFLICT DO UPDATE SET version = ?2, json = ?3 WHERE version < ?2",
            params![run, leases.version, leases],
        ),
        Change::Step(step) | Change::Begin { step, .. } => put_step(db, run, step),
        Change::Input { step, input } => {
            execute(db, "INSERT INTO step_inputs VALUES (?, ?, ?)", params![run, step, input])
        }
        Change::Supersede { step, round } => {
            let sql = "INSERT OR IGNORE INTO past_inputs
                       SELECT run, step, ?, input FROM step_inputs WHERE run = ? AND step = ?";
            execute(db, sql, params![round, run, step])?;
            execute(db, "DELETE FROM step_inputs WHERE run = ? AND step = ?", params![run, step])
        }
        Change::Round(round) => put_round(db, run, round),
        Change::Retire(numbers) => execute(
            db,
            "UPDATE steps SET spent = TRUE WHERE run = ? AND number >= ? AND number < ?",
            params![run, numbers.start, numbers.end],
        ),
        // `commit` deals with these, since they reach other runs.
        Change::Claim { .. } | Change::Settle { .. } => Ok(()),
        Change::Metered { grant, amount, at } => meters::add(db, run, grant, *amount, *at),
        Change::Reset(step) => {
            execute(db, "DELETE FROM step_inputs WHERE run = ? AND step = ?", params![run, step])?;
            execute(db, "DELETE FROM past_inputs WHERE run = ? AND step = ?", params![run, step])?;
            execute(db, "DELETE FROM rounds WHERE run = ? AND step = ?", params![run, step])
        }
        Change::SetAside { step, from_round } => execute(
            db,
            "UPDATE effects SET aside = TRUE, open = FALSE WHERE run = ? AND step = ? AND round >= ?",
            params![run, step, from_round],
        ),
        Change::Effect(effect) => put_effect(db, run, effect),
        Change::Continued(EffectId { step, round, ordinal, generation }) => execute(
            db,
            "UPDATE effects SET continued = TRUE, open = FALSE
             WHERE (run, step, round, ordinal, generation) = (?, ?, ?, ?, ?)",
            params![run, step, round, ordinal, generation],
        ),
        Change::DoubtStarted(note) => execute(
            db,
            "UPDATE effects INDEXED BY effects_unsettled SET status = 'in-doubt', note = ?
             WHERE run = ? AND unsettled AND status = 'started'",
            params![note, run],
        ),
        Change::Proof { run, effect } => put_proof(db, *run, effect),
        Change::Post { letter, id } => mail::post(db, run, letter, id.as_deref()),
        Change::MailRead(number) => {
            execute(db, "UPDATE runs SET mail_read = ? WHERE seq = ?", params![number, run])
        }
        Change::Consume(number) => {
            execute(db, "DELETE FROM mail WHERE run = ? AND number = ?", params![run, number])
        }
        Change::Log(line) => execute(
            db,
            "INSERT INTO logs (run, at, step, round, level, message) VALUES (?, ?, ?, ?, ?, ?)",
            params![run, line.at, line.step, line.round, line.level, line.message],
        ),
        Change::Act(act) => put_act(db, Some(run), act),
    }
}

fn transfer(db: &Connection, run: RunSeq, standing: &Standing) -> Result<()> {
    let Standing { owner, status, awaits, reason, message, request, due_at, ended_at, pause } =
        standing;
    execute(
        db,
        "UPDATE runs SET epoch = epoch + 1, worker = ?, status = ?, awaits = ?, reason = ?, message = ?,
             request = ?, due_at = ?, ended_at = ?, pause = coalesce(?, pause)
         WHERE seq = ?",
        params![owner, status, awaits, reason, message, request, due_at, ended_at, pause, run],
    )
}

fn replace_plan(
    db: &Connection,
    run: RunSeq,
    plan: &Plan,
    plugins: &[(Digest, Bytes)],
) -> Result<()> {
    execute(
        db,
        "INSERT OR IGNORE INTO past_plans SELECT run, plan FROM run_data WHERE run = ?",
        [run],
    )?;
    execute(
        db,
        "UPDATE run_data SET plan = ? WHERE run = ?",
        params![keep_plan(db, plan, plugins)?, run],
    )?;
    execute(db, "UPDATE runs SET steps = ? WHERE seq = ?", params![plan.steps.len(), run])
}

pub fn put_act(db: &Connection, run: Option<RunSeq>, act: &Act) -> Result<()> {
    let sql = "INSERT INTO acts (run, at, actor, action, reason) VALUES (?, ?, ?, ?, ?)";
    execute(db, sql, params![run, act.at, act.actor, act.action, act.reason])
}
