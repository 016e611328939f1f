//! The statements that apply commits.

use anyhow::Result;

use super::db::{ALL_RUNS, Db, Params, RunSeq, params};
use super::progress::{put_effect, put_proof, put_round, put_step};
use super::tx::{Held, Tx};
use super::{lanes, mail, meters, once, plans};
use crate::base::Timestamp;
use crate::run::{Act, Change, EffectId, Standing, Status, StopRequest};
use crate::store::{Commit, Mark, Receipt};

pub fn commit(tx: &mut Tx<'_>, commit: &Commit) -> Result<Receipt> {
    let db = tx.db;
    let Held { seq: run, mark: found, status, ref mut revision, ref mut totals } =
        *tx.hold(commit.run)?;
    if !commit.guard.holds(found, *revision, status) {
        return Ok(Receipt { applied: false, found, held: Vec::new(), claims: Vec::new() });
    }
    if commit.changes.iter().any(Change::revises) || commit.spent != Default::default() {
        *revision += 1;
        *totals += commit.spent;
        let sql =
            "UPDATE runs SET revision = ?2, rounds = ?3, effects = ?4, fuel = ?5 WHERE seq = ?1";
        db.defer(run, sql, params![run, *revision, totals.rounds, totals.effects, totals.fuel])?;
    }
    let (mut held, mut claims) = (Vec::new(), Vec::new());
    for change in &commit.changes {
        match change {
            Change::Begin { step, is_first } if !lanes::admit(tx, run, step)? => {
                put_step(db, run, &step.clone().held(*is_first))?;
                held.push(step.number);
            }
            &Change::Claim { step, ref path, key } => {
                claims.push((step, once::claim(db, run, step, path, key)?))
            }
            &Change::Request(request) => add_request(tx, run, request, found)?,
            change => apply(tx, run, change)?,
        }
    }
    let vacated = commit.changes.iter().filter_map(|change| match change {
        Change::Step(step) => Some(step.lane.as_str()),
        _ => None,
    });
    lanes::refill(tx, vacated)?;
    Ok(Receipt { applied: true, found, held, claims })
}

fn apply(tx: &mut Tx<'_>, run: RunSeq, change: &Change) -> Result<()> {
    let db = tx.db;
    let write = |sql: &str, params: Params<'_>| db.defer(run, sql, params);
    match change {
        Change::Transfer(standing) => transfer(tx, run, standing),
        Change::Activity(status, awaits) => write(
            "UPDATE runs SET status = ?2, awaits = ?3, changed_at = ?4 WHERE seq = ?1 AND request IS NULL",
            params![run, status, awaits, Timestamp::now()],
        ),

        Change::Overrides(overrides) => {
            write("UPDATE run_data SET overrides = ?2 WHERE run = ?1", params![run, overrides])
        }
        Change::Output(output) => {
            write("UPDATE run_data SET output = ?2 WHERE run = ?1", params![run, output])
        }
        Change::Plan(plan, plugins) => {
            let hash = plans::keep(db, plan, plugins)?;
            write(
                "INSERT INTO past_plans SELECT run, plan FROM run_data WHERE run = ? ON CONFLICT DO NOTHING",
                params![run],
            )?;
            write("UPDATE run_data SET plan = ?2 WHERE run = ?1", params![run, hash])?;
            write("UPDATE runs SET steps = ?2 WHERE seq = ?1", params![run, plan.steps.len()])
        }
        Change::Undoing(undoing) => {
            write("UPDATE runs SET undo = ?2 WHERE seq = ?1", params![run, undoing])
        }
        Change::Leases(leases) => write(
            "INSERT INTO leases VALUES (?, ?, ?) ON CONFLICT (run) DO UPDATE
             SET version = excluded.version, json = excluded.json WHERE leases.version < excluded.version",
            params![run, leases.version, leases],
        ),
        Change::Step(step) | Change::Begin { step, .. } => put_step(db, run, step),
        Change::Input { step, input } => {
            write("INSERT INTO step_inputs VALUES (?, ?, ?)", params![run, step, input])
        }
        Change::Supersede { step, round } => {
            write(
                "INSERT INTO past_inputs SELECT run, step, CAST(? AS BIGINT), input FROM step_inputs
                 WHERE run = ? AND step = ? ON CONFLICT DO NOTHING",
                params![round, run, step],
            )?;
            write("DELETE FROM step_inputs WHERE run = ? AND step = ?", params![run, step])
        }
        Change::Round(round) => put_round(db, run, round),
        Change::Retire(numbers) => write(
            "UPDATE steps SET spent = TRUE WHERE run = ? AND number >= ? AND number < ?",
            params![run, numbers.start, numbers.end],
        ),
        // `commit` deals with these.
Change::Claim { .. } | Change::Request(_) => Ok(()),
        Change::Settle { step, key, result } => once::settle(tx, (run, *step), *key, result),
        Change::Metered { grant, amount, at } => meters::add(db, run, grant, *amount, *at),
        Change::Reset(step) => ["step_inputs", "past_inputs", "rounds"].iter().try_for_each(|table| {
            db.defer(run, &format!("DELETE FROM {table} WHERE run = ? AND step = ?"), params![run, step])
        }),
        Change::Rewind { step, round } => {
            tx.forget(run);
            write("DELETE FROM rounds WHERE (run, step, round) = (?, ?, ?)", params![run, step, round])?;
            write("UPDATE runs SET rounds = rounds - 1 WHERE seq = ?1", params![run])
        }
        Change::SetAside { step, from_round } => write(
            "UPDATE effects SET aside = TRUE, open = FALSE WHERE run = ? AND step = ? AND round >= ?",
            params![run, step, from_round],
        ),
        Change::Effect(effect) => put_effect(db, run, effect),
        Change::Continued(EffectId { step, round, ordinal, generation }) => write(
            "UPDATE effects SET continued = TRUE, open = FALSE, unsettled = FALSE, status = 'done', note = NULL
             WHERE (run, step, round, ordinal, generation) = (?, ?, ?, ?, ?)",
            params![run, step, round, ordinal, generation],
        ),
        Change::DoubtStarted(note) => write(
            "UPDATE effects INDEXED BY effects_unsettled SET status = 'in-doubt', note = ?
             WHERE run = ? AND unsettled AND status = 'started'",
            params![note, run],
        ),
        Change::DoubtOpen { step } => write(
            "UPDATE effects INDEXED BY effects_open SET status = 'in-doubt', unsettled = TRUE, note = ?
             WHERE run = ? AND step = ? AND open",
            params!["its answer does not say whether it took effect", run, step],
        ),
        Change::Proof { run, effect } => put_proof(tx, *run, effect),
        Change::Post { letter, id } => mail::post(tx, run, letter, id.as_deref()),
        Change::MailRead(number) => {
            write("UPDATE runs SET mail_read = ?2 WHERE seq = ?1", params![run, number])
        }
        Change::Consume(number) => {
            write("DELETE FROM mail WHERE run = ? AND number = ?", params![run, number])
        }
        Change::Log(line) => write(
            "INSERT INTO logs (run, at, step, round, level, message) VALUES (?, ?, ?, ?, ?, ?)",
            params![run, line.at, line.step, line.round, line.level, line.message],
        ),
        Change::Act(act) => put_act(db, Some(run), act),
    }
}

fn add_request(tx: &mut Tx<'_>, run: RunSeq, request: StopRequest, found: Mark) -> Result<()> {
    let now = Timestamp::now();
    let request = request.for_store(now, Timestamp::steady()).added_to(found.request, found.epoch);
    tx.forget(run);
    tx.db.summon();
    let sql = "UPDATE runs SET request = ?2, status = ?3, awaits = NULL, changed_at = ?4,
                               due_at = CASE WHEN worker IS NULL THEN ?4 ELSE due_at END WHERE seq = ?1";
    tx.db.defer(run, sql, params![run, request, request.status(), now])
}

fn transfer(tx: &mut Tx<'_>, run: RunSeq, standing: &Standing) -> Result<()> {
    let Standing { owner, status, awaits, reason, message, request, due_at, ended_at, pause } =
        standing;
    let now = Timestamp::now();
    tx.forget(run);
    due_at.inspect(|_| tx.db.summon());
    tx.db.defer(
        run,
        "UPDATE runs SET epoch = epoch + 1, worker = ?2, status = ?3, awaits = ?4, reason = ?5,
             message = ?6, request = ?7, due_at = ?8, ended_at = ?9, pause = coalesce(?10, pause),
             changed_at = ?11
         WHERE seq = ?1",
        params![run, owner, status, awaits, reason, message, request, due_at, ended_at, pause, now],
    )?;
    if owner.is_none() && *status == Status::Waiting {
        // A letter that came after this was decided must still wake the run.
        let sql = "UPDATE runs SET due_at = ?2 WHERE seq = ?1 AND mail > mail_read";
        tx.db.defer(run, sql, params![run, now])?;
    }
    Ok(())
}

pub fn put_act(db: &dyn Db, run: Option<RunSeq>, act: &Act) -> Result<()> {
    let sql = "INSERT INTO acts (run, at, actor, action, reason) VALUES (?, ?, ?, ?, ?)";
    db.defer(run.unwrap_or(ALL_RUNS), sql, params![run, act.at, act.actor, act.action, act.reason])
}
