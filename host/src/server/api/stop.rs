//! `pause` and `cancel`. Each answers once it has taken hold.

use schemars::JsonSchema;
use serde::Deserialize;
use stepwell_engine::{Report, Summary};
use stepwell_rules::run::{Goal, RunId};

use super::select::{Selectors, reached, report};
use crate::server::error::Answer;
use crate::server::extract::{Body, Caller, NamedRun, Query};
use crate::server::fields::{Reason, Span, stop_request};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Stop {
    /// Cut rounds in flight at once.
    now: bool,
    /// The longest that this may take, like `10s`. It is 30 s by default.
    budget: Option<Span>,
    /// Kept in the history.
    reason: Option<Reason>,
}

pub async fn pause(
    caller: Caller,
    NamedRun(id): NamedRun,
    Body(stop): Body<Stop>,
) -> Answer<Report> {
    stop.one(Goal::Pause, caller, id).await
}

pub async fn cancel(
    caller: Caller,
    NamedRun(id): NamedRun,
    Body(stop): Body<Stop>,
) -> Answer<Report> {
    stop.one(Goal::Cancel, caller, id).await
}

pub async fn pause_selected(
    caller: Caller,
    Query(selectors): Query<Selectors>,
    Body(stop): Body<Stop>,
) -> Answer<Vec<Summary>> {
    stop.many(Goal::Pause, caller, selectors).await
}

pub async fn cancel_selected(
    caller: Caller,
    Query(selectors): Query<Selectors>,
    Body(stop): Body<Stop>,
) -> Answer<Vec<Summary>> {
    stop.many(Goal::Cancel, caller, selectors).await
}

impl Stop {
    async fn one(self, goal: Goal, caller: Caller, id: RunId) -> Answer<Report> {
        let request = stop_request(goal, self.budget, self.now);
        let stepwell = caller.because(self.reason);
        stepwell.stop(id, request).await??;
        report(&stepwell, id).await
    }

    async fn many(self, goal: Goal, caller: Caller, selectors: Selectors) -> Answer<Vec<Summary>> {
        let request = stop_request(goal, self.budget, self.now);
        let (stepwell, selection) = (caller.because(self.reason), selectors.selection()?);
        reached(&stepwell, stepwell.stop_selected(selection, request).await?).await
    }
}
