//! Starting runs, and looking at them.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{StatusCode, Uri};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stepwell_engine::operator::{Conversation, Exchange, Graph, Timeline};
use stepwell_engine::{Report, Stepwell};
use stepwell_rules::base;
use stepwell_rules::run::LogLine;

use super::select::report;
use crate::server::app::Shared;
use crate::server::error::{Answer, ApiError};
use crate::server::extract::{Body, Caller, NamedRun, Query};
use crate::server::fields::{Count, Name, Reason};
use crate::server::page::{Limit, Page};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Start {
    /// One that `/api/plans` lists.
    plan: Name,
    #[serde(default = "base::Json::empty_object")]
    input: base::Json,
    /// Makes a repeated request start one run.
    name: Option<Name>,
    /// Besides those of the plan.
    #[serde(default)]
    labels: BTreeMap<String, String>,
    /// Kept in the history.
    reason: Option<Reason>,
}

pub async fn start(
    State(Shared { app, .. }): State<Shared>,
    caller: Caller,
    Body(Start { plan, input, name, labels, reason }): Body<Start>,
) -> Result<(StatusCode, Json<Report>), ApiError> {
    let stepwell = caller.because(reason);
    let plan = app.plans.load(&plan, &stepwell).await?;
    let started =
        stepwell.start_labelled(&plan, &input, name.as_deref(), &Vec::from_iter(labels)).await?;
    let status = if started.is_new { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, report(&stepwell, started.id).await?))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Show {
    /// All steps and effects, and not only the unsettled and the latest 100.
    full: bool,
}

pub async fn show(
    stepwell: Stepwell,
    NamedRun(id): NamedRun,
    Query(show): Query<Show>,
) -> Answer<Report> {
    Ok(Json(stepwell.report(id, show.full).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Transcript {
    /// The path of one agent's step.
    step: Option<String>,
    /// With every turn, and no text cut.
    #[serde(default)]
    full: bool,
}

pub async fn transcript(
    stepwell: Stepwell,
    NamedRun(id): NamedRun,
    Query(Transcript { step, full }): Query<Transcript>,
) -> Answer<Vec<Conversation>> {
    Ok(Json(stepwell.transcript(id, step.as_deref(), full).await?))
}

pub async fn output(stepwell: Stepwell, NamedRun(id): NamedRun) -> Result<Response, ApiError> {
    let absent =
        || ApiError::new(StatusCode::CONFLICT, "the run has no output, since it is not done");
    // With the length, a client can tell an output that was cut short.
    let length = stepwell.summary(id).await?.output_bytes.ok_or_else(absent)?.to_string();
    let body = axum::body::Body::from_stream(stepwell.output(id).await?.ok_or_else(absent)?);
    Ok(([(CONTENT_TYPE, "application/json"), (CONTENT_LENGTH, &length)], body).into_response())
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Stretch {
    /// The position of the first step. By default, the stretch is around the first that is unfinished.
    from: Option<usize>,
}

pub async fn graph(
    stepwell: Stepwell,
    NamedRun(id): NamedRun,
    Query(Stretch { from }): Query<Stretch>,
) -> Answer<Graph> {
    Ok(Json(stepwell.graph(id, from).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OneEffect {
    /// The effect's key, or the start of it.
    key: String,
}

pub async fn effect(
    stepwell: Stepwell,
    NamedRun(id): NamedRun,
    Query(OneEffect { key }): Query<OneEffect>,
) -> Answer<Exchange> {
    Ok(Json(stepwell.exchange(id, &key).await?))
}

pub async fn timeline(stepwell: Stepwell, NamedRun(id): NamedRun) -> Answer<Timeline> {
    Ok(Json(stepwell.timeline(id).await?))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Logs {
    /// The cursor of the last line that was read.
    after: Option<Count>,
    limit: Limit,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "LogLine")]
pub struct Line {
    #[serde(flatten)]
    line: LogLine,
    cursor: u64,
}

pub async fn logs(
    stepwell: Stepwell,
    uri: Uri,
    NamedRun(id): NamedRun,
    Query(Logs { after, limit }): Query<Logs>,
) -> Result<Page<Line>, ApiError> {
    let lines = stepwell.logs(id, after.map_or(0, |after| after.0), limit.and_one()).await?;
    let lines = lines.into_iter().map(|(cursor, line)| Line { line, cursor }).collect();
    Ok(Page::new(lines, limit, &uri, "after", |line| line.cursor))
}
