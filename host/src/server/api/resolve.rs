//! `resolve`.

use axum::Json;
use schemars::JsonSchema;
use serde::Deserialize;
use stepwell_engine::operator::{Fate, Finding, ResolveOptions, Resolved};
use stepwell_engine::os::clock;
use stepwell_engine::{Report, ResumeOptions};

use super::select::{Selectors, report};
use crate::server::error::{Answer, ApiError};
use crate::server::extract::{Body, Caller, NamedRun, Query};
use crate::server::fields::Reason;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resolve {
    /// The effect's key, or the start of it.
    key: String,
    #[serde(rename = "as")]
    fate: Fate,
    /// With `done`, the HTTP status or the exit status.
    status: Option<u16>,
    /// With `done`, the answer's body or the command's stdout.
    body: Option<String>,
    /// Overrule an earlier verdict, if its step has not gone on with it.
    #[serde(default)]
    correct: bool,
    /// Kept in the history.
    reason: Option<Reason>,
}

pub async fn one(
    caller: Caller,
    NamedRun(id): NamedRun,
    Body(Resolve { key, fate, status, body, correct, reason }): Body<Resolve>,
) -> Answer<Report> {
    let (stepwell, findings) = (caller.because(reason), [(key, fate.answered(status, body)?)]);
    let options = ResolveOptions { corrects_before: correct.then(clock::now), is_dry_run: false };
    stepwell.resolve_with(id, &findings, options).await?.remove(0)?;
    report(&stepwell, id).await
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ResolveMany {
    /// The verdict on each write in doubt of the runs that the query selects.
    #[serde(rename = "as")]
    fate: Option<Fate>,
    /// With `done`, the HTTP status or the exit status.
    status: Option<u16>,
    /// With `done`, the answer's body or the command's stdout.
    body: Option<String>,
    /// In place of those and of the query, a verdict for each of some writes.
    findings: Option<Vec<Finding>>,
    /// Change nothing, and only list what would be resolved or refused.
    dry_run: bool,
    /// Leave the runs that have no doubt left for any worker.
    resume: bool,
    /// Kept in the history.
    reason: Option<Reason>,
}

pub async fn many(
    caller: Caller,
    Query(selectors): Query<Selectors>,
    Body(ResolveMany { fate, status, body, findings, dry_run, resume, reason }): Body<ResolveMany>,
) -> Answer<Vec<Resolved>> {
    let stepwell = caller.because(reason);
    let verdicts = match (fate, findings, selectors.selection()) {
        (Some(fate), None, selection) => {
            stepwell.verdicts_on(selection?, &fate.answered(status, body)?).await?
        }
        (None, Some(findings), Err(_)) if status.is_none() && body.is_none() => {
            stepwell.verdicts_from(findings).await?
        }
        _ => {
            return Err(ApiError::invalid(
                "give `as` and select runs in the query, or else give `findings` alone",
            ));
        }
    };
    let resolved = stepwell
        .resolve_all(verdicts, ResolveOptions { is_dry_run: dry_run, corrects_before: None })
        .await?;
    if resume && !dry_run {
        stepwell
            .resume_selected(stepwell.cleared_by(&resolved).await?, &ResumeOptions::default(), None)
            .await?;
    }
    Ok(Json(resolved))
}
