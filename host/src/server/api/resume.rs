//! `resume`, with those of its ways out that name no file. Any worker may take the run.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;

use super::select::{Selectors, reached};
use crate::control::{Control, ResumeReport, Summary, WaysOut};
use crate::plan::Budget;
use crate::run::NewLimits;
use crate::server::Shared;
use crate::server::extract::{Body, Caller, NamedRun, Query};
use crate::server::failure::Answer;
use crate::server::fields::{Count, Fuel, Memory, Reason, Timeout};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Resume {
    force: bool,
    fuel: Option<Fuel>,
    memory: Option<Memory>,
    timeout: Option<Timeout>,
    run_budget: RunBudget,
    restart: Vec<String>,
    dry_run: bool,
    reason: Option<Reason>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct RunBudget {
    rounds: Option<Count>,
    effects: Option<Count>,
    fuel: Option<Count>,
}

pub async fn one(
    State(Shared { app, .. }): State<Shared>,
    caller: Caller,
    NamedRun(id): NamedRun,
    Body(resume): Body<Resume>,
) -> Answer<ResumeReport> {
    let (control, ways) = resume.by(caller);
    let may_repeat = control.resume(id, &ways, app.worker.sandbox(), None).await??.may_repeat;
    if !ways.is_dry_run {
        control.confirm_resumed(id).await??;
    }
    Ok(Json(control.report_resume(id, may_repeat).await?))
}

/// A run that is refused does not keep the others from going on. It is left out of the answer.
pub async fn selected(
    State(Shared { app, .. }): State<Shared>,
    caller: Caller,
    Query(selectors): Query<Selectors>,
    Body(resume): Body<Resume>,
) -> Answer<Vec<Summary>> {
    let (control, ways) = resume.by(caller);
    let ids = control.resumable(selectors.selection()?).await?;
    let resumed = control.resume_each(ids, &ways, app.worker.sandbox(), None).await?;
    reached(
        &control,
        resumed.into_iter().filter_map(|(id, resumed)| resumed.ok().map(|_| id)).collect(),
    )
    .await
}

impl Resume {
    fn by(self, caller: Caller) -> (Control, WaysOut) {
        let Self { force, fuel, memory, timeout, run_budget: total, restart, dry_run, reason } =
            self;
        let bound = |count: Option<Count>| count.map(|count| count.0);
        let limits = NewLimits {
            fuel: fuel.map(|fuel| fuel.0),
            memory: memory.map(|memory| memory.0),
            timeout: timeout.map(|timeout| timeout.0),
            budget: Budget {
                rounds: bound(total.rounds),
                effects: bound(total.effects),
                fuel: bound(total.fuel),
            },
        };
        (
            caller.because(reason),
            WaysOut { limits, force, restart, is_dry_run: dry_run, ..WaysOut::default() },
        )
    }
}
