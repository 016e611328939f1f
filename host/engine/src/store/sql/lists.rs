//! The queries that span runs.

use anyhow::Result;
use stepwell_rules::base::caps::LISTED_OUTPUT_BYTES;
use stepwell_rules::run::{Act, Effect, Run, RunId, Status};

use super::db::{Db, Params, params};
use super::ids::seq;
use super::labels;
use super::read::{EFFECT_HEAD, NO_EFFECT_TAIL};
use super::tables::VISIBLE;
use super::value::{FromRow, ToValue};
use crate::store::{EffectFilter, EffectSet, LaneEffect, Listed, RunFilter, Selection};

/// The order for a few runs that another index finds. With a plain `seq`, a planner that has seen
/// the table small may go on walking all of it.
const NEWEST_OF_FEW: &str = "seq + 0";

/// The plans that a query is limited to, if it is.
pub type Plans = Option<Vec<String>>;

/// The condition on `plan_name` for a limit. What it needs is added to `values`.
pub fn within<'a>(db: &dyn Db, plans: &'a Plans, values: &mut Vec<&'a dyn ToValue>) -> String {
    let Some(plans) = plans else { return "TRUE".to_owned() };
    values.push(plans);
    format!("plan_name {}", db.is_among(values.len()))
}

pub fn runs(db: &dyn Db, plans: &Plans, filter: &RunFilter, limit: usize) -> Result<Vec<Run>> {
    let select = |source: &str, condition: &str, values: Params<'_>, order: &str| {
        let mut values = values.to_vec();
        let within = within(db, plans, &mut values);
        let sql = format!(
            "SELECT runs.*, run_data.labels, output_items, octet_length(output) AS output_bytes,
                    CASE WHEN octet_length(output) <= {LISTED_OUTPUT_BYTES} THEN output END AS output
             FROM {source} JOIN run_data ON run_data.run = seq
             WHERE {condition} AND {within} AND {VISIBLE} ORDER BY {order} DESC LIMIT ${}",
            values.len() + 1
        );
        db.all(&sql, &[&values[..], params![limit]].concat())
    };
    let few =
        |condition: &str, values: Params<'_>| select("runs", condition, values, NEWEST_OF_FEW);
    match filter {
        RunFilter::Named(name) => few("name = $1", params![name]),
        // Ids are hex digits and hyphens, which all sort before `~`.
        RunFilter::IdPart(part) => few(
            "seq IN (SELECT seq FROM runs WHERE id >= $1 AND id < $1 || '~'
                     UNION SELECT seq FROM runs WHERE id_reversed >= $2 AND id_reversed < $2 || '~')",
            params![part, part.chars().rev().collect::<String>()],
        ),
        RunFilter::Ids(ids) => few(&format!("id {}", db.is_among(1)), params![ids]),
        RunFilter::RunningIn(lane) => {
            few("seq IN (SELECT run FROM steps WHERE seat = 'running' AND lane = $1)", params![lane])
        }
        RunFilter::LatelyChanged => select("runs", "TRUE", params![], "changed_at"),
        RunFilter::Matching(selection) => {
let Matching { source, condition, values, order } = matching(db, plans, selection)?;
select(&source, &condition, &values, order)
} }
}

pub fn count(db: &dyn Db, plans: &Plans, selection: &Selection) -> Result<Vec<(String, u64)>> {
    let Matching { source, condition, mut values, .. } = matching(db, plans, selection)?;
    let within = within(db, plans, &mut values);
    db.all(&format!("SELECT plan_name, count(*) FROM {source} WHERE {condition} AND {within} AND {VISIBLE} GROUP BY plan_name"), &values)
}

/// The gaps among the runs' numbers grow as a prune goes on. One that takes only the latest runs
/// leaves no gap, so its act counts too.
pub fn missing_runs(db: &dyn Db) -> Result<i64> {
    let sql = "SELECT coalesce((SELECT max(seq) FROM runs), 0) - (SELECT count(*) FROM runs)
                    + (SELECT coalesce(max(seq), 0) FROM acts WHERE run IS NULL AND verb = 'prune')";
    db.one(sql, params![])
}

/// The parts of a query for a selection.
struct Matching<'a> {
    source: String,
    condition: String,
    values: Vec<&'a dyn ToValue>,
    order: &'static str,
}

fn matching<'a>(db: &dyn Db, plans: &'a Plans, selection: &'a Selection) -> Result<Matching<'a>> {
    let leading = labels::rarest(db, &selection.labels)?.filter(|_| !selection.needs_person);
    let (condition, values) = condition_of(db, plans, selection, leading);
    let (source, order) = match leading {
        // The key of `labels` has the runs of each in order.
        Some(_) => ("labels AS leading_label CROSS JOIN runs".to_owned(), "leading_label.run"),
        None if selection.needs_person => (format!("runs {}", db.indexed_by("runs_stuck")), "seq"),
        None if selection.ids.is_some() => ("runs".to_owned(), NEWEST_OF_FEW),
        None => ("runs".to_owned(), "seq"),
    };
    Ok(Matching { source, condition, values, order })
}

fn condition_of<'a>(
    db: &dyn Db,
    plans: &'a Plans,
    selection: &'a Selection,
    leading: Option<&(String, String)>,
) -> (String, Vec<&'a dyn ToValue>) {
    let Selection {
        ids,
        plan,
        statuses,
        paused_by,
        labels,
        needs_person,
        before,
        text,
        since,
        until,
    } = selection;
    let (mut conditions, mut values) = (vec!["TRUE".to_owned()], Vec::new());
    let mut bind = |value: &'a dyn ToValue| {
        values.push(value);
        values.len()
    };
    conditions.extend(ids.as_ref().map(|ids| format!("id {}", db.is_among(bind(ids)))));
    conditions.extend(plan.as_ref().map(|plan| format!("plan_name = ${}", bind(plan))));
    conditions.extend(statuses.as_ref().map(|statuses| match &statuses[..] {
        // Its index then gives the order too.
        [one] => format!("status = ${}", bind(one)),
        _ => format!("status {}", db.is_among(bind(statuses))),
    }));
    conditions.extend(paused_by.as_ref().map(|actor| {
        format!(
            "status IN ('paused', 'pausing') AND (
                 SELECT substr(actor || '@', 1, length(${0}) + 1) = ${0} || '@' FROM acts
                 WHERE acts.run = runs.seq AND verb = 'pause' ORDER BY acts.seq DESC LIMIT 1)",
            bind(actor)
        )
    }));
    // Unlike LIKE, this gives no character a meaning, and both databases have it.
    conditions.extend(text.as_ref().map(|text| format!("(replace(lower(name), lower(${0}), '') != lower(name) OR replace(id, lower(${0}), '') != id)", bind(text))));
    conditions.extend(since.as_ref().map(|time| format!("created_at >= ${}", bind(time))));
    conditions.extend(until.as_ref().map(|time| format!("created_at < ${}", bind(time))));
    for label @ (key, value) in labels {
        let (key, value) = (bind(key), bind(value));
        conditions.push(match Some(label) == leading {
true => format!("leading_label.key = ${key} AND leading_label.value = ${value} AND seq = leading_label.run"),
false => format!("EXISTS (SELECT 1 FROM labels WHERE key = ${key} AND value = ${value} AND labels.run = seq)"),
});
    }
    if *needs_person {
        conditions
            .push("(status = 'blocked' OR status = 'failed' OR awaits = 'approval' OR awaits = 'operator')".to_owned());
    }
    if let Some(id) = before {
        let (id, within) = (bind(id), within(db, plans, &mut values));
        conditions.push(format!("seq < (SELECT seq FROM runs WHERE id = ${id} AND {within})"));
    }
    (conditions.join(" AND "), values)
}

pub fn census(db: &dyn Db) -> Result<Vec<(Status, u64)>> {
    let sql = "SELECT status, count(*) - CASE WHEN status = 'queued' THEN
                   (SELECT count(*) FROM runs WHERE batch IN (SELECT id FROM open_batches)) ELSE 0 END
               FROM runs GROUP BY status";
    db.all(sql, params![])
}

pub fn unsettled(db: &dyn Db, target: &str) -> Result<Vec<(RunId, Effect)>> {
    let sql = "SELECT runs.id AS run_id, effects.* FROM effects JOIN runs ON runs.seq = run
               WHERE target = $1 AND unsettled ORDER BY effects.seq + 0";
    db.rows(sql, params![target], |row| Ok((row.get("run_id")?, Effect::from_row(row)?)))
}

pub fn effects(
    db: &dyn Db,
    plans: &Plans,
    filter: &EffectFilter,
    limit: usize,
) -> Result<Vec<Listed<LaneEffect>>> {
    let EffectFilter { run, plan, lane, since, writes_only, among } = filter;
    let (index, condition) = match among {
        EffectSet::All => (None, "TRUE"),
        EffectSet::Unsettled => (Some("effects_unsettled"), "unsettled"),
        EffectSet::Held => (Some("effects_held"), "status = 'held'"),
        EffectSet::Done => (None, "status = 'done'"),
        EffectSet::Failed => (None, "status = 'failed'"),
        EffectSet::Noted => (Some("effects_noted"), "note IS NOT NULL"),
        EffectSet::AbandonedFiles => (
            Some("effects_staged"),
            "kind = 'file' AND witness IS NOT NULL AND status != 'done' AND target IS NULL
             AND (aside OR (SELECT ended_at FROM runs WHERE runs.seq = effects.run) IS NOT NULL)",
        ),
    };
    let of_run = if run.is_some() { "run = $1" } else { "CAST($1 AS BIGINT) IS NULL" };
    let index = index.map(|index| db.indexed_by(index)).unwrap_or_default();
    let source = format!("effects {index} WHERE {of_run} AND {condition}");
    let run = run.map(|id| seq(db, id)).transpose()?;
    let mut values: Vec<&dyn ToValue> = vec![&run, plan, lane, since, writes_only, &limit];
    let within = within(db, plans, &mut values);
    let sql = format!(
        "SELECT effect.*, lane, id, name, plan_name
         FROM (SELECT seq, run, {EFFECT_HEAD}, {NO_EFFECT_TAIL} FROM {source}) AS effect
         CROSS JOIN runs CROSS JOIN steps
         WHERE runs.seq = effect.run AND (steps.run, number) = (effect.run, step) AND NOT continued
           AND (plan_name = $2 OR $2 IS NULL) AND (lane = $3 OR $3 IS NULL)
           AND (at >= $4 OR answered_at >= $4 OR $4 IS NULL) AND (write OR NOT $5) AND {within}
         ORDER BY effect.seq DESC LIMIT $6"
    );
    db.all(&sql, &values)
}

/// An act on the store as a whole is of no plan.
pub fn acts(
    db: &dyn Db,
    plans: &Plans,
    run: Option<RunId>,
    limit: usize,
) -> Result<Vec<Listed<Act>>> {
    let mut values: Vec<&dyn ToValue> = vec![&limit];
    let condition = match &run {
        Some(id) => {
            values.push(id);
            "run = (SELECT seq FROM runs WHERE id = $2)".to_owned()
        }
        None => format!("(run IS NULL OR (id IS NOT NULL AND {VISIBLE}))"),
    };
    let sql = format!(
        "SELECT acts.*, id, name, plan_name FROM acts LEFT JOIN runs ON runs.seq = run
         WHERE {condition} AND {} ORDER BY acts.seq DESC LIMIT $1",
        within(db, plans, &mut values)
    );
    db.all(&sql, &values)
}
