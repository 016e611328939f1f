//! Lists that span runs.

use stepwell_engine::operator::{ListedAct, ListedEffect, Resolved, RunLabel, WorkerReport};
use stepwell_rules::base::text;

use super::run::act_row;
use super::table::headed;

/// How many of its runs are named beside a worker.
const NAMED_RUNS: usize = 5;

pub fn effects(effects: &[ListedEffect]) -> String {
    let row = |ListedEffect { run, lane, effect }: &ListedEffect| {
        let (at, key, status) =
            (effect.at.to_string(), effect.key.short(), effect.status.to_string());
        let answer = effect.answer.clone().unwrap_or_default();
        [at, handle(run.as_ref()), lane.clone(), key, status, answer, effect.summary.clone()]
    };
    headed(["AT", "RUN", "LANE", "EFFECT", "STATUS", "ANSWER", "CALL"], effects.iter().map(row))
}

/// Effects, each with its request.
pub fn requests(effects: &[ListedEffect]) -> String {
    let item = |ListedEffect { run, effect, .. }: &ListedEffect| {
        let about = format!(
            "{}  run {}  step {}  {}  {}",
            effect.key.short(),
            handle(run.as_ref()),
            effect.step,
            effect.status,
            effect.at
        );
        format!(
            "{}\n{}",
            text::escape(&about),
            effect.request.as_ref().map(super::request).unwrap_or_default()
        )
    };
    effects.iter().map(item).collect::<Vec<_>>().join("\n\n")
}

pub fn resolved(writes: &[Resolved]) -> String {
    let row =
        |Resolved { write: ListedEffect { run, effect, .. }, verdict, refusal }: &Resolved| {
            let verdict =
                refusal.as_ref().map_or((*verdict).to_owned(), |why| format!("refused: {why}"));
            [handle(run.as_ref()), effect.key.short(), effect.summary.clone(), verdict]
        };
    headed(["RUN", "EFFECT", "CALL", "VERDICT"], writes.iter().map(row))
}

pub fn history(acts: &[ListedAct]) -> String {
    let row = |ListedAct { run, act }: &ListedAct| {
        let [when, who, what, why] = act_row(act);
        [when, who, handle(run.as_ref()), what, why]
    };
    headed(["WHEN", "WHO", "RUN", "WHAT", "WHY"], acts.iter().map(row))
}

pub fn workers(workers: &[WorkerReport]) -> String {
    let row = |WorkerReport { id, alive, heartbeat_age_ms, runs }: &WorkerReport| {
        let state = if *alive { "alive" } else { "dead" }.to_owned();
        let beat = heartbeat_age_ms.map(|age| format!("{:.1}s ago", age as f64 / 1000.0));
        let named = runs.iter().take(NAMED_RUNS).map(|run| handle(Some(run)));
        let more =
            (runs.len() > NAMED_RUNS).then(|| format!("and {} more", runs.len() - NAMED_RUNS));
        let held = named.chain(more).collect::<Vec<_>>().join(", ");
        [id.0.clone(), state, beat.unwrap_or_default(), runs.len().to_string(), held]
    };
    headed(["WORKER", "STATE", "HEARTBEAT", "RUNS", "WHICH"], workers.iter().map(row))
}

pub(super) fn handle(run: Option<&RunLabel>) -> String {
    run.map(|run| run.id.handle(run.name.as_deref())).unwrap_or_default()
}
