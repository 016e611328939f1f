//! The statements that apply commits.

use anyhow::Result;
use stepwell_rules::run::{Change, EffectId, Output, Ruling, Standing, Status, StopRequest};
use stepwell_sandbox::clock;

use super::acts::put_act;
use super::db::{Params, RunSeq, params};
use super::progress::{put_effect, put_proof, put_round, put_step};
use super::row_write::{RowWrite, built_once, insert};
use super::tx::{Held, Tx};
use super::{children, deltas, doubts, labels, lanes, mail, meters, once, plans, rates, sends};
use crate::store::{Commit, Mark, Receipt};

/// Sets one column of a run's row, in a table that has the run under `key`.
macro_rules! set {
    ($db:expr, $run:expr, $table:literal, $key:literal, $column:literal, $value:expr) => {
        $db.write_row(
            $run,
            built_once!(RowWrite::update($table, $key, $column)),
            params![$run, $value],
        )
    };
}

pub fn commit(tx: &mut Tx<'_>, commit: &Commit) -> Result<Receipt> {
    let db = tx.db;
    let verdict = sends::ask(tx, commit)?;
    let (Held { seq: run, mark: found, status, .. }, applied) =
        if verdict.may_go() { tx.enter(commit)? } else { (tx.hold(commit.run)?, false) };
    let (held, rulings, notifications) = Default::default();
    let mut receipt = Receipt { applied, found, status, verdict, held, rulings, notifications };
    if !applied {
        return Ok(receipt);
    }
    let Receipt { held, rulings, notifications, .. } = &mut receipt;
    for change in &commit.changes {
        match change {
            Change::Begin { step, is_first } if !lanes::admit(tx, run, step)? => {
                apply(tx, run, &Change::Step(step.clone().held(*is_first)))?;
                held.push(step.number);
            }
            Change::Claim { step, parent, name, value } => {
                let claim = once::claim(tx, (run, *step), *parent, name, value)?;
                rulings.push((*step, Ruling::Claim(claim)));
            }
            Change::Gather(items) => {
                rulings.push((items.parent, Ruling::Gathered(children::gather(db, run, *items)?)))
            }
            &Change::FindDoubt { step } => {
                rulings.push((step, Ruling::Doubt(doubts::first(db, run, step)?)))
            }
            Change::Notify(notification) => {
                notifications.push(super::notifications::add(db, notification)?)
            }
            &Change::Request(request) => add_request(tx, run, request, found)?,
            Change::Transfer(standing) => {
                if status.is_outcome() && !standing.status.is_outcome() {
                    set!(db, run, "runs", "seq", "resumed_at", clock::now())?;
                }
                transfer(tx, run, standing)?
            }
            change => apply(tx, run, change)?,
        }
    }
    let vacated = commit.changes.iter().filter_map(|change| match change {
        Change::Step(step) => Some(step.lane.as_str()),
        _ => None,
    });
    lanes::refill(tx, vacated)?;
    Ok(receipt)
}

fn apply(tx: &mut Tx<'_>, run: RunSeq, change: &Change) -> Result<()> {
    let db = tx.db;
    let write = |sql: &str, params: Params<'_>| db.defer(run, sql, params);
    match change {
        Change::Activity(status, awaits) => {
            tx.forget(run);
            let update = built_once!(
                RowWrite::update("runs", "seq", "status, awaits, changed_at")
                    .only_if("request IS NULL")
            );
            db.write_row(run, update, params![run, status, awaits, clock::now()])
        }
        Change::Overrides(overrides) => set!(db, run, "run_data", "run", "overrides", overrides),
        Change::Output(Output::Whole(output)) => set!(db, run, "run_data", "run", "output", output),
        Change::Output(Output::ByItem(items)) => {
            set!(db, run, "run_data", "run", "output_items", items)
        }
        Change::Plan(plan, plugins) => {
            let hash = plans::keep(db, plan, plugins)?;
            let sql = "INSERT INTO past_plans SELECT run, plan FROM run_data WHERE run = $1
                ON CONFLICT DO NOTHING";
            write(sql, params![run])?;
            set!(db, run, "run_data", "run", "plan", hash)?;
            set!(db, run, "runs", "seq", "steps", plan.steps.len())
        }
        Change::Undoing(undoing) => set!(db, run, "runs", "seq", "undo", undoing),
        Change::Leases(leases) => write(
            "INSERT INTO leases VALUES ($1, $2, $3) ON CONFLICT (run) DO UPDATE
             SET version = excluded.version, json = excluded.json
             WHERE leases.version < excluded.version",
            params![run, leases.version, leases],
        ),
        Change::Step(step) | Change::Begin { step, .. } => {
            tx.rules.note(step);
            put_step(db, run, step)
        }
        Change::Input { step, input } => {
            insert!(db, run, "step_inputs", params![run, step, input])
        }
        Change::Supersede { step, round } => {
            let sql = "INSERT INTO past_inputs SELECT run, step, CAST($1 AS BIGINT), input
                FROM step_inputs WHERE run = $2 AND step = $3 ON CONFLICT DO NOTHING";
            write(sql, params![round, run, step])?;
            write("DELETE FROM step_inputs WHERE run = $1 AND step = $2", params![run, step])
        }
        Change::Round(round) => put_round(db, run, round),
        Change::Retire(numbers) => write(
            "UPDATE steps SET spent = TRUE WHERE run = $1 AND number >= $2 AND number < $3",
            params![run, numbers.start, numbers.end],
        ),
        // `commit` deals with these.
        Change::Claim { .. } | Change::Gather(_) | Change::FindDoubt { .. } => Ok(()),
        Change::Notify(_) | Change::Request(_) | Change::Transfer(_) => Ok(()),
        Change::Confirmed { write, take, found } => {
            doubts::confirm(db, run, *write, *take, found.clone())
        }
        Change::DropHeld { step } => {
            let sql = format!(
                "UPDATE effects {} SET status = 'failed'
                 WHERE run = $1 AND status = 'held' AND step = $2",
                db.indexed_by("effects_held")
            );
            write(&sql, params![run, step])
        }
        Change::Settle { step, value, result } => once::settle(tx, (run, *step), value, result),
        Change::Free { step, key } => once::end_claim(tx, (run, *step), *key, None),
        Change::Delta { step, index, bytes } => deltas::put(db, run, *step, *index, bytes),
        Change::DropDeltas(step) => deltas::remove(db, run, *step),
        Change::Label(labels) => labels::add(db, run, labels),
        Change::Hold { key, until } => rates::hold(db, run, *key, *until),
        Change::Metered { grant, amount, is_reported, reservation, at } => {
            let meter = meters::of(tx, run, grant)?;
            reservation.iter().try_for_each(|&key| meter.release(db, run, key))?;
            meter.add(db, Some(run), *amount, is_reported.then_some(*amount), *at)
        }
        Change::Reset(step) => {
            ["step_inputs", "past_inputs", "rounds", "deltas"].iter().try_for_each(|table| {
                write(
                    &format!("DELETE FROM {table} WHERE run = $1 AND step = $2"),
                    params![run, step],
                )
            })
        }
        Change::Rewind { step, round } => {
            tx.forget(run);
            let sql = "DELETE FROM rounds WHERE (run, step, round) = ($1, $2, $3)";
            write(sql, params![run, step, round])?;
            write("UPDATE runs SET rounds = rounds - 1 WHERE seq = $1", params![run])
        }
        Change::SetAside { step, from_round } => write(
            "UPDATE effects SET aside = TRUE, open = FALSE,
                 status = CASE WHEN status = 'held' THEN 'failed' ELSE status END
             WHERE run = $1 AND step = $2 AND round >= $3",
            params![run, step, from_round],
        ),
        Change::Effect(effect) => put_effect(db, run, effect),
        Change::Continued(EffectId { step, round, ordinal, generation }) => write(
            "UPDATE effects SET continued = TRUE, open = FALSE, unsettled = FALSE,
                 status = 'done', note = NULL
             WHERE (run, step, round, ordinal, generation) = ($1, $2, $3, $4, $5)",
            params![run, step, round, ordinal, generation],
        ),
        Change::DoubtStarted(note) => {
            let sql = format!(
                "UPDATE effects {} SET status = 'in-doubt', note = $1
                 WHERE run = $2 AND unsettled AND status = 'started'",
                db.indexed_by("effects_unsettled")
            );
            write(&sql, params![note, run])
        }
        Change::DoubtOpen { step } => {
            let sql = format!(
                "UPDATE effects {} SET status = 'in-doubt', unsettled = TRUE, note = $1
                 WHERE run = $2 AND step = $3 AND open",
                db.indexed_by("effects_open")
            );
            write(&sql, params!["its answer does not say whether it took effect", run, step])
        }
        Change::Proof { run, effect } => put_proof(tx, *run, effect),
        Change::Post { message, id } => mail::post(tx, run, message, id.as_deref()),
        Change::MailRead(number) => set!(db, run, "runs", "seq", "mail_read", number),
        Change::Consume(number) => {
            write("DELETE FROM mail WHERE run = $1 AND number = $2", params![run, number])
        }
        Change::Log(line) => insert!(
            db,
            run,
            "logs (run, at, step, round, level, message)",
            params![run, line.at, line.step, line.round, line.level, line.message],
        ),
        Change::Act(act) => put_act(db, Some(run), act),
    }
}

fn add_request(tx: &mut Tx<'_>, run: RunSeq, request: StopRequest, found: Mark) -> Result<()> {
    let now = clock::now();
    let request = request.for_store(now, clock::steady()).added_to(found.request, found.epoch);
    tx.forget(run);
    tx.db.notify_workers();
    let sql = "UPDATE runs SET request = $2, status = $3, awaits = NULL, changed_at = $4,
                               due_at = CASE WHEN worker IS NULL THEN $4 ELSE due_at END WHERE seq = $1";
    tx.db.defer(run, sql, params![run, request, request.status(), now])
}

fn transfer(tx: &mut Tx<'_>, run: RunSeq, standing: &Standing) -> Result<()> {
    let Standing { owner, status, awaits, reason, message, request, due_at, ended_at, pause } =
        standing;
    let now = clock::now();
    tx.forget(run);
    due_at.inspect(|_| tx.db.notify_workers());
    const COLUMNS: &str =
        "worker, status, awaits, reason, message, request, due_at, ended_at, changed_at";
    let update = built_once!(RowWrite::update("runs", "seq", COLUMNS).also("epoch = epoch + 1"));
    tx.db.write_row(
        run,
        update,
        params![run, owner, status, awaits, reason, message, request, due_at, ended_at, now],
    )?;
    if pause.is_some() {
        set!(tx.db, run, "runs", "seq", "pause", pause)?;
    }
    if owner.is_none() && *status == Status::Waiting {
        // A message that came after this was decided must still wake the run.
        let update =
            built_once!(RowWrite::update("runs", "seq", "due_at").only_if("mail > mail_read"));
        tx.db.write_row(run, update, params![run, now])?;
    }
    Ok(())
}
