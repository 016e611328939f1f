//! From rows to the domain's records, by column name.

use anyhow::Result;
use stepwell_rules::effect::Answer;
use stepwell_rules::run::{
    Act, Effect, EffectId, Items, LogLine, Parent, Round, Run, Step, Totals, Trouble,
};

use super::value::{FromRow, Row};
use crate::store::{LaneEffect, Listed, RunLabel};

impl FromRow for Run {
    fn from_row(row: &dyn Row) -> Result<Self> {
        let output_items: Option<Items> = row.get("output_items")?;
        Ok(Self {
            id: row.get("id")?,
            name: row.get("name")?,
            plan_name: row.get("plan_name")?,
            created_at: row.get("created_at")?,
            status: row.get("status")?,
            awaits: row.get("awaits")?,
            reason: row.get("reason")?,
            message: row.get("message")?,
            output: row.get("output")?,
            output_bytes: row
                .get::<Option<_>>("output_bytes")?
                .or(output_items.map(|items| items.bytes)),
            output_items,
            labels: row.get::<Option<_>>("labels")?.unwrap_or_default(),
            revision: row.get("revision")?,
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
}

impl FromRow for Step {
    fn from_row(row: &dyn Row) -> Result<Self> {
        let trouble = match row.get("reason")? {
            Some(reason) => {
                Some(Trouble { reason, message: row.get("message")?, data: row.get("data")? })
            }
            None => None,
        };
        let parent = row.get::<Option<_>>("parent")?.zip(row.get::<Option<_>>("handover")?);
        Ok(Self {
            number: row.get("number")?,
            start: row.get("start")?,
            path: row.get("path")?,
            lane: row.get("lane")?,
            role: row.get::<Option<_>>("role")?.unwrap_or_default(),
            parent: parent.map(|(number, handover)| Parent { number, handover }),
            once: row.get("once")?,
            labels: row.get::<Option<_>>("labels")?.unwrap_or_default(),
            deltas: row.get::<Option<_>>("deltas")?.unwrap_or_default(),
            cursor: row.get("items")?,
            waits: row.get::<Option<_>>("waits")?.unwrap_or_default(),
            delays: row.get::<Option<_>>("delay")?.unwrap_or_default(),
            decisions: row.get::<Option<_>>("decisions")?.unwrap_or_default(),
            heap: Default::default(),
            ended_at: row.get("ended_at")?,
            began_at: row.get("began_at")?,
            stops: row.get("stops")?,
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
            cue: row.get::<Option<_>>("cue")?.unwrap_or_default(),
            wait: row.get("wait")?,
            wake_at: row.get("wake_at")?,
            clearance: row.get::<Option<_>>("clearance")?.unwrap_or_default(),
            has_open_writes: row.get("has_open_writes")?,
            fuel: row.get("fuel")?,
        })
    }
}

impl FromRow for Round {
    fn from_row(row: &dyn Row) -> Result<Self> {
        Ok(Self {
            former_input: row.get("former_input")?,
            step: row.get("step")?,
            round: row.get("round")?,
            restarts: row.get("restarts")?,
            plan: row.get("plan")?,
            clock: row.get("clock")?,
            cue: row.get::<Option<_>>("cue")?.unwrap_or_default(),
            fuel: row.get("fuel")?,
            took_ms: row.get("took_ms")?,
            outcome: row.get("outcome")?,
        })
    }
}

impl FromRow for Effect {
    fn from_row(row: &dyn Row) -> Result<Self> {
        let answer = match row.get("answer")? {
            Some(head) => {
                let body = row.get::<Option<_>>("answer_body")?.unwrap_or_default();
                Some(Answer { head, body, at: row.get("answered_at")? })
            }
            None => None,
        };
        Ok(Self {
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
            head: row.get("request_head")?,
            body: row.get("body")?,
            status: row.get("status")?,
            impact: row.get("impact")?,
            sends: row.get("sends")?,
            take: row.get("take")?,
            at: row.get("at")?,
            answer,
            note: row.get("note")?,
            target: row.get("target")?,
            witness: row.get("witness")?,
            not_before: row.get("not_before")?,
            sender: row.get("sender")?,
            continued: row.get("continued")?,
            is_aside: row.get("aside")?,
        })
    }
}

impl FromRow for Act {
    fn from_row(row: &dyn Row) -> Result<Self> {
        Ok(Self {
            at: row.get("at")?,
            actor: row.get("actor")?,
            verb: row.get("verb")?,
            action: row.get("action")?,
            reason: row.get("reason")?,
        })
    }
}

impl FromRow for LogLine {
    fn from_row(row: &dyn Row) -> Result<Self> {
        Ok(Self {
            at: row.get("at")?,
            step: row.get("step")?,
            round: row.get("round")?,
            level: row.get("level")?,
            message: row.get("message")?,
        })
    }
}

impl FromRow for LaneEffect {
    fn from_row(row: &dyn Row) -> Result<Self> {
        Ok(Self { lane: row.get("lane")?, effect: Effect::from_row(row)? })
    }
}

impl<T: FromRow> FromRow for Listed<T> {
    fn from_row(row: &dyn Row) -> Result<Self> {
        Ok(Self { run: label(row)?, item: T::from_row(row)? })
    }
}

/// The run that a row was joined to, if any.
pub fn label(row: &dyn Row) -> Result<Option<RunLabel>> {
    let label = |id| Ok(RunLabel { id, name: row.get("name")?, plan: row.get("plan_name")? });
    row.get::<Option<_>>("id")?.map(label).transpose()
}
