//! Starting runs, and looking at them.

use anyhow::Context;
use axum::Json;
use axum::extract::State;
use http::{StatusCode, Uri};
use serde::{Deserialize, Serialize};

use super::{report, select};
use crate::base;
use crate::control::{Control, Order, Report, Summary, Timeline};
use crate::run::LogLine;
use crate::server::Shared;
use crate::server::extract::{Body, Caller, NamedRun, Query};
use crate::server::failure::{Answer, Failure};
use crate::server::fields::{Count, Id, Name, Reason, Statuses};
use crate::server::page::{Limit, Page};
use crate::store::{RunFilter, Selection};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Start {
    plan: Name,
    #[serde(default = "base::Json::empty_object")]
    input: base::Json,
    name: Option<Name>,
    reason: Option<Reason>,
}

pub async fn start(
    State(Shared { app, .. }): State<Shared>,
    caller: Caller,
    Body(Start { plan, input, name, reason }): Body<Start>,
) -> Result<(StatusCode, Json<Report>), Failure> {
    let plan = app.plans.load(&plan, app.worker.sandbox()).await?;
    let caps = &plan.checked.plan.caps;
    let input = base::Json::parse_within(input.as_str(), caps.input, caps.json_depth)
        .map_err(|error| Failure::over_cap("input", &error))?;
    plan.checked.admit(&input).map_err(|error| Failure::invalid(error.to_string()))?;

    let (control, order) = (caller.because(reason), Order { name: name.map(|name| name.0), input });
    let started = control.start(&plan, &[order], None).await?.pop().context("no run started")?;
    let status = if started.is_new { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, report(&control, started.id).await?))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct List {
    status: Option<Statuses>,
    plan: Option<Name>,
    paused_by: Option<Name>,
    needs_person: bool,
    before: Option<Id>,
    limit: Limit,
}

pub async fn list(
    control: Control,
    uri: Uri,
    Query(List { status, plan, paused_by, needs_person, before, limit }): Query<List>,
) -> Result<Page<Summary>, Failure> {
    let before = before.map(|id| id.0);
    let selection =
        Selection { needs_person, before, ..select::selection(status, plan, paused_by) };
    let runs = control.list(RunFilter::Matching(selection), limit.and_one()).await?;
    Ok(Page::new(runs, limit, &uri, "before", |run| run.id))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Show {
    full: bool,
}

pub async fn show(
    control: Control,
    NamedRun(id): NamedRun,
    Query(show): Query<Show>,
) -> Answer<Report> {
    Ok(Json(control.report(id, show.full).await?))
}

pub async fn timeline(control: Control, NamedRun(id): NamedRun) -> Answer<Timeline> {
    Ok(Json(control.timeline(id).await?))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Logs {
    after: Option<Count>,
    limit: Limit,
}

#[derive(Serialize)]
pub struct Line {
    #[serde(flatten)]
    line: LogLine,
    cursor: u64,
}

pub async fn logs(
    control: Control,
    uri: Uri,
    NamedRun(id): NamedRun,
    Query(Logs { after, limit }): Query<Logs>,
) -> Result<Page<Line>, Failure> {
    let lines = control.store.logs(id, after.map_or(0, |after| after.0), limit.and_one()).await?;
    let lines = lines.into_iter().map(|(cursor, line)| Line { line, cursor }).collect();
    Ok(Page::new(lines, limit, &uri, "after", |line| line.cursor))
}
