//! Lists that span runs.

use super::headed;
use super::run::act_row;
use crate::control::{ListedAct, ListedEffect};
use crate::store::RunLabel;

pub fn effects(effects: &[ListedEffect]) -> String {
    let row = |ListedEffect { run, lane, effect }: &ListedEffect| {
        let (at, key, status) =
            (effect.at.to_string(), effect.key.short(), effect.status.to_string());
        let answer = effect.answer.clone().unwrap_or_default();
        [at, handle(run.as_ref()), lane.clone(), key, status, answer, effect.summary.clone()]
    };
    headed(["AT", "RUN", "LANE", "EFFECT", "STATUS", "ANSWER", "CALL"], effects.iter().map(row))
}

pub fn history(acts: &[ListedAct]) -> String {
    let row = |ListedAct { run, act }: &ListedAct| {
        let [when, who, what, why] = act_row(act);
        [when, who, handle(run.as_ref()), what, why]
    };
    headed(["WHEN", "WHO", "RUN", "WHAT", "WHY"], acts.iter().map(row))
}

pub(super) fn handle(run: Option<&RunLabel>) -> String {
    run.map(|run| run.id.handle(run.name.as_deref())).unwrap_or_default()
}
