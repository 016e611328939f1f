//! The statements that record what steps do: their state, their rounds and their effects.

use anyhow::Result;
use stepwell_rules::run::{Effect, EffectId, Round, RunId, Step, StepStatus, WorkerId};

use super::columns::unless_default;
use super::db::{Db, Need, Params, RunSeq, params};
use super::row_write::{RowWrite, built_once, insert};
use super::tx::Tx;

pub fn put_step(db: &dyn Db, run: RunSeq, step: &Step) -> Result<()> {
    let trouble = step.trouble.as_ref();
    let values: Params<'_> = params![
        run,
        step.number,
        step.parent_number(),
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
        step.state.as_ref().filter(|_| step.deltas.count == 0),
        unless_default(&step.deltas),
        unless_default(&step.waits),
        unless_default(&step.delays),
        unless_default(&step.decisions),
        step.lane,
        step.path,
        step.start,
        step.status,
        step.lane_state(),
        step.is_spent(),
        step.wait,
        step.wake_at,
        trouble.map(|trouble| trouble.reason),
        trouble.map(|trouble| &trouble.message),
        trouble.map(|trouble| &trouble.data),
        step.output,
        unless_default(&step.role),
        step.once,
        step.cursor,
        unless_default(&step.labels),
        step.ended_at,
        step.parent.map(|parent| parent.handover),
        step.began_at,
        step.stops,
    ];
    // In SQLite, to set a column rewrites its indexes, even if the value is the same. So a step
    // that goes from one round straight to the next sets only what a round can change.
    let onward = "UPDATE steps SET round = $4, clock = $5, take = $6, retries = $7, crashes = $8,
            restarts = $9, has_open_writes = $10, fuel = $11, clearance = $12, cue = $13, state = $14,
            deltas = $15, waits = $16, delay = $17, decisions = $18
        WHERE run = $1 AND number = $2 AND lane = $19 AND status = 'running'";
    let goes_on = step.status == StepStatus::Running && step.round > 0;
    if goes_on && db.is_local() && db.execute(onward, &values[..19])? > 0 {
        return Ok(());
    }
    let whole = built_once!({
        RowWrite::upsert(
            "steps",
            "run, number",
            "parent",
            "round, clock, take, retries, crashes, restarts, has_open_writes, fuel, clearance, cue, state,
             deltas, waits, delay, decisions, lane, path, start, status, seat, spent, wait, wake_at, reason, message,
             data, output, role, once, items, labels, ended_at, handover, began_at, stops",
        )
    });
    db.write_row(run, whole, values)
}

pub fn put_round(db: &dyn Db, run: RunSeq, round: &Round) -> Result<()> {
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
    insert!(db, run, "rounds", values)
}

pub fn put_effect(db: &dyn Db, run: RunSeq, effect: &Effect) -> Result<()> {
    let answer = effect.answer.as_ref();
    let upsert = built_once!({
        let upsert = RowWrite::upsert(
            "effects",
            "run, step, round, ordinal, generation",
            "path, key, kind, grant_name, write, request, summary, body, request_head, open, sender",
            "status, impact, sends, take, at, note, target, witness, continued, unsettled, answered_at, answer, answer_body, not_before",
        );
        const BODY: &str =
            "body = CASE WHEN excluded.status = 'held' THEN excluded.body ELSE effects.body END";
        // A copy that was read before its sender withdrew must not bring that sender back.
        const SENDER: &str = "sender = CASE
            WHEN excluded.sends = effects.sends AND excluded.sender IS NOT NULL THEN effects.sender
            ELSE excluded.sender END";
        upsert
            .also("open = excluded.open AND NOT effects.aside")
            .also("request_head = COALESCE(excluded.request_head, effects.request_head)")
            .also(BODY)
            .also(SENDER)
    });
    db.write_row(
        run,
        upsert,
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
            effect.body,
            effect.head,
            effect.is_open(),
            effect.sender,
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
            answer.map(|answer| answer.at),
            answer.map(|answer| &answer.head),
            answer.map(|answer| &answer.body),
            effect.not_before,
        ],
    )
}

pub fn put_proof(tx: &mut Tx<'_>, run: RunId, effect: &Effect) -> Result<()> {
    let db = tx.db;
    db.require(Need::OnlyWriter)?;
    let EffectId { step, round, ordinal, generation } = effect.id;
    let sql = "SELECT run FROM effects
               WHERE run = (SELECT seq FROM runs WHERE id = $1)
                 AND (step, round, ordinal, generation) = ($2, $3, $4, $5) AND unsettled";
    let unsettled = db.optional(sql, params![run, step, round, ordinal, generation])?;
    let Some(run) = unsettled else { return Ok(()) };
    tx.forget(run);
    db.defer(run, "UPDATE runs SET revision = revision + 1 WHERE seq = $1", params![run])?;
    put_effect(db, run, effect)
}

/// Notes that a worker will send nothing more for the intents that it has committed in a run.
pub fn withdraw_sender(db: &dyn Db, run: RunId, worker: &WorkerId) -> Result<()> {
    let sql = "UPDATE effects SET sender = NULL WHERE run = (SELECT seq FROM runs WHERE id = $1) AND sender = $2";
    db.execute(sql, params![run, worker]).map(drop)
}
