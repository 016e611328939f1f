//! From rows to the domain's records, by column name.

use bytes::Bytes;
use rusqlite::Row;

use crate::run::{Act, Answer, Effect, EffectId, Round, Run, Step, Totals, Trouble};
use crate::store::{Listed, RunLabel};

pub fn run_of(row: &Row<'_>) -> rusqlite::Result<Run> {
    Ok(Run {
        id: row.get("id")?,
        name: row.get("name")?,
        plan_name: row.get("plan_name")?,
        created_at: row.get("created_at")?,
        status: row.get("status")?,
        awaits: row.get("awaits")?,
        reason: row.get("reason")?,
        message: row.get("message")?,
        output: row.get("output")?,
        worker: row.get("worker")?,
        epoch: row.get("epoch")?,
        request: row.get("request")?,
        mail: row.get("mail")?,
        mail_read: row.get("mail_read")?,
        undo: row.get("undo")?,
        steps: row.get("steps")?,
        totals: Totals {
            rounds: row.get("rounds")?,
            effects: row.get("effects")?,
            fuel: row.get("fuel")?,
        },
        pause: row.get("pause")?,
    })
}

pub fn step_of(row: &Row<'_>) -> rusqlite::Result<Step> {
    let trouble = match row.get("reason")? {
        Some(reason) => {
            Some(Trouble { reason, message: row.get("message")?, data: row.get("data")? })
        }
        None => None,
    };
    Ok(Step {
        number: row.get("number")?,
        start: row.get("start")?,
        path: row.get("path")?,
        lane: row.get("lane")?,
        call: row.get("call")?,
        status: row.get("status")?,
        trouble,
        input: row.get("input")?,
        state: row.get("state")?,
        output: row.get("output")?,
        round: row.get("round")?,
        clock: row.get("clock")?,
        take: row.get("take")?,
        retries: row.get("retries")?,
        crashes: row.get("crashes")?,
        restarts: row.get("restarts")?,
        cue: row.get::<_, Option<_>>("cue")?.unwrap_or_default(),
        wait: row.get("wait")?,
        wake_at: row.get("wake_at")?,
        clearance: row.get::<_, Option<_>>("clearance")?.unwrap_or_default(),
        has_open_writes: row.get("has_open_writes")?,
        fuel: row.get("fuel")?,
    })
}

pub fn round_of(row: &Row<'_>) -> rusqlite::Result<Round> {
    Ok(Round {
        former_input: row.get("former_input")?,
        step: row.get("step")?,
        round: row.get("round")?,
        restarts: row.get("restarts")?,
        plan: row.get("plan")?,
        clock: row.get("clock")?,
        cue: row.get::<_, Option<_>>("cue")?.unwrap_or_default(),
        fuel: row.get("fuel")?,
        took_ms: row.get("took_ms")?,
        outcome: row.get("outcome")?,
    })
}

pub fn effect_of(row: &Row<'_>) -> rusqlite::Result<Effect> {
    let bytes = |column| row.get(column).map(|blob: Option<Vec<u8>>| blob.map(Bytes::from));
    let answer = match row.get("answer")? {
        Some(head) => {
            let body = bytes("answer_body")?.unwrap_or_default();
            Some(Answer { head, body, at: row.get("answered_at")? })
        }
        None => None,
    };
    Ok(Effect {
        id: EffectId {
            step: row.get("step")?,
            round: row.get("round")?,
            ordinal: row.get("ordinal")?,
            generation: row.get("generation")?,
        },
        path: row.get("path")?,
        key: row.get("key")?,
        kind: row.get("kind")?,
        grant: row.get("grant_name")?,
        write: row.get("write")?,
        request: row.get("request")?,
        summary: row.get("summary")?,
        body: bytes("body")?,
        status: row.get("status")?,
        impact: row.get("impact")?,
        sends: row.get("sends")?,
        take: row.get("take")?,
        at: row.get("at")?,
        answer,
        note: row.get("note")?,
        target: row.get("target")?,
        witness: row.get("witness")?,
        continued: row.get("continued")?,
        is_aside: row.get("aside")?,
    })
}

pub fn act_of(row: &Row<'_>) -> rusqlite::Result<Act> {
    Ok(Act {
        at: row.get("at")?,
        actor: row.get("actor")?,
        action: row.get("action")?,
        reason: row.get("reason")?,
    })
}

/// An item, with the run that its row was joined to.
pub fn listed<T>(row: &Row<'_>, item: T) -> rusqlite::Result<Listed<T>> {
    let run = match row.get("id")? {
        Some(id) => Some(RunLabel { id, name: row.get("name")?, plan: row.get("plan_name")? }),
        None => None,
    };
    Ok(Listed { run, item })
}
