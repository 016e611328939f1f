//! The statements that change the database. Each function runs inside the writer's transaction.

use anyhow::{Context, Result};
use bytes::Bytes;
use rusqlite::{Connection, OptionalExtension, Params, params};

use super::read::{RunSeq, rows};
use crate::base::{Digest, Timestamp};
use crate::run::{Act, Change, Effect, EffectId, RunId, Standing, Step, Totals, WorkerId};
use crate::store::{Commit, FIRST_EPOCH, NewRun, Receipt};

fn execute(db: &Connection, sql: &str, params: impl Params) -> Result<()> {
    db.prepare_cached(sql)?.execute(params)?;
    Ok(())
}

/// A plan as it is stored.
pub struct StoredPlan {
    pub name: String,
    pub steps: usize,
    pub json: String,
    pub plugins: Vec<(Digest, Bytes)>,
}

fn keep_plan(db: &Connection, plan: &StoredPlan) -> Result<Digest> {
    let hash = Digest::of(&plan.json);
    if !db.prepare_cached("SELECT 1 FROM plans WHERE hash = ?")?.exists([hash])? {
        execute(db, "INSERT INTO plans VALUES (?, ?)", params![hash, plan.json])?;
        for (plugin, bytes) in &plan.plugins {
            execute(
                db,
                "INSERT OR IGNORE INTO plugins VALUES (?, ?)",
                params![plugin, &bytes[..]],
            )?;
            execute(db, "INSERT OR IGNORE INTO plan_plugins VALUES (?, ?)", params![hash, plugin])?;
        }
    }
    Ok(hash)
}

pub fn create(db: &Connection, plan: &StoredPlan, runs: &[NewRun]) -> Result<bool> {
    let mut taken = db.prepare_cached("SELECT 1 FROM runs WHERE name = ?")?;
    for name in runs.iter().filter_map(|run| run.name.as_ref()) {
        if taken.exists([name])? {
            return Ok(false);
        }
    }
    let (plan_name, steps, plan) = (&plan.name, plan.steps, keep_plan(db, plan)?);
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

pub fn commit(db: &Connection, commit: &Commit) -> Result<Receipt> {
    let (run, epoch, request, rounds, effects, fuel) = db
        .prepare_cached("SELECT seq, epoch, request, rounds, effects, fuel FROM runs WHERE id = ?")?
        .query_row([commit.run], |row| row.try_into())
        .optional()?
        .with_context(|| format!("run {} is not there", commit.run))?;
    if !commit.guard.holds(epoch, request) {
        return Ok(Receipt { applied: false, epoch, request });
    }
    if commit.spent != Totals::default() {
        let mut totals = Totals { rounds, effects, fuel };
        totals += commit.spent;
        let sql = "UPDATE runs SET rounds = ?, effects = ?, fuel = ? WHERE seq = ?";
        execute(db, sql, params![totals.rounds, totals.effects, totals.fuel, run])?;
    }
    commit.changes.iter().try_for_each(|change| apply(db, run, change))?;
    Ok(Receipt { applied: true, epoch, request })
}

fn apply(db: &Connection, run: RunSeq, change: &Change) -> Result<()> {
    match change {
        Change::Transfer(Standing {
            owner,
            status,
            reason,
            message,
            request,
            due_at,
            ended_at,
            pause,
        }) => execute(
            db,
            "UPDATE runs SET epoch = epoch + 1, worker = ?, status = ?, reason = ?, message = ?,
                 request = ?, due_at = ?, ended_at = ?, pause = coalesce(?, pause)
             WHERE seq = ?",
            params![owner, status, reason, message, request, due_at, ended_at, pause, run],
        ),
        Change::Activity(status) => execute(
            db,
            "UPDATE runs SET status = ? WHERE seq = ? AND request IS NULL",
            params![status, run],
        ),
        Change::Request(request) => execute(
            db,
            "UPDATE runs SET request = ?, status = ? WHERE seq = ?",
            params![request, request.status(), run],
        ),
        Change::Overrides(overrides) => {
            execute(db, "UPDATE run_data SET overrides = ? WHERE run = ?", params![overrides, run])
        }
        Change::Output(output) => {
            execute(db, "UPDATE run_data SET output = ? WHERE run = ?", params![output, run])
        }
        Change::Step(step) => put_step(db, run, step),
        Change::Input { step, input } => {
            execute(db, "INSERT INTO step_inputs VALUES (?, ?, ?)", params![run, step, input])
        }
        Change::Round(round) => execute(
            db,
            "INSERT INTO rounds VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![
                run,
                round.step,
                round.round,
                round.plugin,
                round.clock,
                round.fuel,
                round.outcome
            ],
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
        Change::Log(line) => execute(
            db,
            "INSERT INTO logs (run, at, step, round, level, message) VALUES (?, ?, ?, ?, ?, ?)",
            params![run, line.at, line.step, line.round, line.level, line.message],
        ),
        Change::Act(act) => put_act(db, Some(run), act),
    }
}

fn put_step(db: &Connection, run: RunSeq, step: &Step) -> Result<()> {
    let trouble = step.trouble.as_ref();
    execute(
        db,
        "INSERT INTO steps VALUES (?, ?, ?, ?, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18)
         ON CONFLICT (run, number) DO UPDATE SET
             status = ?5, round = ?6, clock = ?7, take = ?8, retries = ?9, crashes = ?10,
             wake_at = ?11, has_open_writes = ?12, fuel = ?13, reason = ?14, message = ?15,
             data = ?16, state = ?17, output = ?18",
        params![
            run,
            step.number,
            step.path,
            step.lane,
            step.status,
            step.round,
            step.clock,
            step.take,
            step.retries,
            step.crashes,
            step.wake_at,
            step.has_open_writes,
            step.fuel,
            trouble.map(|trouble| trouble.reason),
            trouble.map(|trouble| &trouble.message),
            trouble.map(|trouble| &trouble.data),
            step.state,
            step.output,
        ],
    )
}

fn put_effect(db: &Connection, run: RunSeq, effect: &Effect) -> Result<()> {
    let answer = effect.answer.as_ref();
    execute(
        db,
        "INSERT INTO effects VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?,
             ?13, ?14, ?15, ?16, ?17, ?18, ?19, ?20, ?21, ?22, ?23, ?24, ?25, ?26, ?27)
         ON CONFLICT (run, step, round, ordinal, generation) DO UPDATE SET
             status = ?13, impact = ?14, sends = ?15, take = ?16, at = ?17, note = ?18,
             target = ?19, witness = ?20, continued = ?21, unsettled = ?22, open = ?23,
             answered_at = ?24, answer = ?25, answer_body = ?27",
        params![
            run,
            effect.id.step,
            effect.id.round,
            effect.id.ordinal,
            effect.id.generation,
            effect.path,
            effect.key,
            effect.kind,
            effect.grant,
            effect.write,
            effect.request,
            effect.summary,
            effect.status,
            effect.impact,
            effect.sends,
            effect.take,
            effect.at,
            effect.note,
            effect.target,
            effect.witness,
            effect.continued,
            effect.is_unsettled(),
            effect.is_open(),
            answer.map(|answer| answer.at),
            answer.map(|answer| &answer.head),
            effect.body.as_deref(),
            answer.map(|answer| &answer.body[..]),
        ],
    )
}

fn put_proof(db: &Connection, run: RunId, effect: &Effect) -> Result<()> {
    let EffectId { step, round, ordinal, generation } = effect.id;
    let sql = "SELECT run FROM effects
               WHERE run = (SELECT seq FROM runs WHERE id = ?)
                 AND (step, round, ordinal, generation) = (?, ?, ?, ?) AND unsettled";
    let unsettled =
        rows(db, sql, params![run, step, round, ordinal, generation], |row| row.get(0))?;
    unsettled.into_iter().try_for_each(|run| put_effect(db, run, effect))
}

pub fn put_act(db: &Connection, run: Option<RunSeq>, act: &Act) -> Result<()> {
    let sql = "INSERT INTO acts (run, at, actor, action, reason) VALUES (?, ?, ?, ?, ?)";
    execute(db, sql, params![run, act.at, act.actor, act.action, act.reason])
}
