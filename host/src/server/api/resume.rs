//! `resume`, with those of its ways out that name no file. Any worker may take the run.

use axum::Json;
use schemars::JsonSchema;
use serde::Deserialize;
use stepwell_engine::operator::ResumeReport;
use stepwell_engine::{ResumeOptions, Stepwell, Summary};
use stepwell_rules::plan::Budget;
use stepwell_rules::run::NewLimits;

use super::select::{Selectors, reached};
use crate::server::error::Answer;
use crate::server::extract::{Body, Caller, NamedRun, Query};
use crate::server::fields::{Count, Fuel, Memory, Reason, Timeout};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Resume {
    /// Go on despite checks and leases.
    force: bool,
    fuel: Option<Fuel>,
    /// Like `1GiB`.
    memory: Option<Memory>,
    /// Like `10m`.
    timeout: Option<Timeout>,
    run_budget: RunBudget,
    /// The paths of steps to begin again.
    restart: Vec<String>,
    /// Change nothing, and only list the writes that may repeat.
    dry_run: bool,
    /// Kept in the history.
    reason: Option<Reason>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RunBudget {
    rounds: Option<Count>,
    effects: Option<Count>,
    fuel: Option<Count>,
}

pub async fn one(
    caller: Caller,
    NamedRun(id): NamedRun,
    Body(resume): Body<Resume>,
) -> Answer<ResumeReport> {
    let (stepwell, options) = resume.by(caller);
    let may_repeat = stepwell.resume_with(id, &options, None).await??.may_repeat;
    if !options.is_dry_run {
        stepwell.confirm_resumed(id).await??;
    }
    Ok(Json(stepwell.report_resume(id, may_repeat).await?))
}

/// A run that is refused does not keep the others from going on. It is left out of the answer.
pub async fn selected(
    caller: Caller,
    Query(selectors): Query<Selectors>,
    Body(resume): Body<Resume>,
) -> Answer<Vec<Summary>> {
    let (stepwell, options) = resume.by(caller);
    let resumed = stepwell.resume_selected(selectors.selection()?, &options, None).await?;
    reached(
        &stepwell,
        resumed.into_iter().filter_map(|(id, resumed)| resumed.ok().map(|_| id)).collect(),
    )
    .await
}

impl Resume {
    fn by(self, caller: Caller) -> (Stepwell, ResumeOptions) {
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
            ResumeOptions {
                limits,
                force,
                restart,
                is_dry_run: dry_run,
                ..ResumeOptions::default()
            },
        )
    }
}
