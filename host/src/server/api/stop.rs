//! `pause` and `cancel`. Each answers once it has taken hold.

use serde::Deserialize;

use super::report;
use super::select::{Selectors, reached};
use crate::control::{Report, Summary};
use crate::run::{Goal, RunId};
use crate::server::extract::{Body, Caller, NamedRun, Query};
use crate::server::failure::Answer;
use crate::server::fields::{Reason, Span, stop_request};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stop {
    now: bool,
    budget: Option<Span>,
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
        let control = caller.because(self.reason);
        control.stop(id, request, &request.command()).await??;
        report(&control, id).await
    }

    async fn many(self, goal: Goal, caller: Caller, selectors: Selectors) -> Answer<Vec<Summary>> {
        let request = stop_request(goal, self.budget, self.now);
        let (control, selection) = (caller.because(self.reason), selectors.selection()?);
        reached(&control, control.stop_selected(selection, request, &request.command()).await?)
            .await
    }
}
