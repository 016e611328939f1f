//! The statements that record what steps do: their state, their rounds and their effects.

use anyhow::Result;
use rusqlite::{Connection, params};

use super::columns::unless_default;
use super::read::{RunSeq, rows};
use super::write::execute;
use crate::run::{Effect, EffectId, Round, RunId, Step, StepStatus};

pub fn put_step(db: &Connection, run: RunSeq, step: &Step) -> Result<()> {
    let trouble = step.trouble.as_ref();
    let values = params![
        run,
        step.number,
        step.round,
        step.clock,
        step.take,
        step.retries,
        step.crashes,
        step.restarts,
        step.has_open_writes,
        step.fuel,
        unless_default(&step.clearance),
        unless_default(&step.cue),
        step.state,
        step.lane,
        step.path,
        step.start,
        step.status,
        step.seat(),
        step.is_spent(),
        step.wait,
        step.wake_at,
        trouble.map(|trouble| trouble.reason),
        trouble.map(|trouble| &trouble.message),
        trouble.map(|trouble| &trouble.data),
        step.output,
        step.call,
    ];
    // To set a column rewrites its indexes, even if the value is the same. So a step that goes
    // from one round straight to the next sets only what a round can change.
    let onward = "UPDATE steps SET round = ?3, clock = ?4, take = ?5, retries = ?6, crashes = ?7,
                      restarts = ?8, has_open_writes = ?9, fuel = ?10, clearance = ?11, cue = ?12, state = ?13
                  WHERE run = ?1 AND number = ?2 AND lane = ?14 AND status = 'running'";
    if step.status == StepStatus::Running && db.prepare_cached(onward)?.execute(&values[..14])? > 0
    {
        return Ok(());
    }
    let whole = "INSERT OR REPLACE INTO steps (
                     run, number, round, clock, take, retries, crashes, restarts, has_open_writes, fuel,
                     clearance, cue, state, lane, path, start, status, seat, spent, wait, wake_at,
                     reason, message, data, output, call
                 ) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    execute(db, whole, values)
}

pub fn put_round(db: &Connection, run: RunSeq, round: &Round) -> Result<()> {
    let Round { step, round, restarts, plan, clock, cue, fuel, took_ms, outcome, .. } = round;
    let values = params![
        run,
        step,
        round,
        restarts,
        plan,
        clock,
        fuel,
        took_ms,
        outcome,
        unless_default(cue)
    ];
    execute(db, "INSERT INTO rounds VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values)
}

pub fn put_effect(db: &Connection, run: RunSeq, effect: &Effect) -> Result<()> {
    let answer = effect.answer.as_ref();
    execute(
        db,
        "INSERT INTO effects VALUES (NULL, FALSE, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?,
             ?13, ?14, ?15, ?16, ?17, ?18, ?19, ?20, ?21, ?22, ?23, ?24, ?25, ?26, ?27)
         ON CONFLICT (run, step, round, ordinal, generation) DO UPDATE SET
             status = ?13, impact = ?14, sends = ?15, take = ?16, at = ?17, note = ?18,
             target = ?19, witness = ?20, continued = ?21, unsettled = ?22, open = ?23 AND NOT aside,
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

pub fn put_proof(db: &Connection, run: RunId, effect: &Effect) -> Result<()> {
    let EffectId { step, round, ordinal, generation } = effect.id;
    let sql = "SELECT run FROM effects
               WHERE run = (SELECT seq FROM runs WHERE id = ?)
                 AND (step, round, ordinal, generation) = (?, ?, ?, ?) AND unsettled";
    let unsettled =
        rows(db, sql, params![run, step, round, ordinal, generation], |row| row.get(0))?;
    unsettled.into_iter().try_for_each(|run| put_effect(db, run, effect))
}
