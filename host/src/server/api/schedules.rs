//! Schedules. Like a lane, one is named in the body, since a name may hold a `/`.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Deserialize;
use stepwell_engine::operator::{NewSchedule, Overlap, ScheduleReport, Timing};
use stepwell_engine::os::clock;
use stepwell_engine::{Report, Stepwell};
use stepwell_rules::base;

use super::select::report;
use crate::server::app::Shared;
use crate::server::error::{Answer, ApiError};
use crate::server::extract::{Body, Caller};
use crate::server::fields::{Name, Reason, Span};

pub async fn list(stepwell: Stepwell) -> Answer<Vec<ScheduleReport>> {
    Ok(Json(stepwell.schedules(clock::now()).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "NewSchedule")]
pub struct Set {
    name: Name,
    /// One that `/api/plans` lists. The store keeps it as it is now.
    plan: Name,
    /// Give this or `every`.
    cron: Option<String>,
    /// The time zone of `cron`. It is UTC by default.
    tz: Option<String>,
    every: Option<Span>,
    /// It is `skip` by default.
    overlap: Option<Overlap>,
    /// It is `1h` by default.
    catch_up: Option<Span>,
    #[serde(default = "base::Json::empty_object")]
    input: base::Json,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    /// Kept in the history.
    reason: Option<Reason>,
}

pub async fn set(
    State(Shared { app, .. }): State<Shared>,
    caller: Caller,
    Body(body): Body<Set>,
) -> Answer<ScheduleReport> {
    let timing = match (body.cron, body.tz, body.every) {
        (Some(expression), zone, None) => {
            Timing::Cron { expression, zone: zone.unwrap_or_else(|| "UTC".to_owned()) }
        }
        (None, None, Some(Span(period))) => Timing::Every(period),
        _ => return Err(ApiError::malformed("give `cron`, with or without `tz`, or else `every`")),
    };
    let stepwell = caller.because(body.reason);
    let plan = app.plans.load(&body.plan, &stepwell).await?;
    let new = NewSchedule {
        name: body.name.0,
        timing,
        overlap: body.overlap.unwrap_or(Overlap::Skip),
        catch_up: body.catch_up.map_or(Duration::from_secs(3600), |span| span.0),
        run: plan.admit_within_caps(&body.input, None)?.labelled(&Vec::from_iter(body.labels))?,
    };
    Ok(Json(stepwell.set_schedule(&plan, new).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ScheduleOrder")]
pub struct Order {
    name: Name,
    /// Kept in the history.
    reason: Option<Reason>,
}

pub async fn pause(caller: Caller, Body(order): Body<Order>) -> Answer<ScheduleReport> {
    Ok(Json(caller.because(order.reason).pause_schedule(&order.name, true).await?))
}

pub async fn resume(caller: Caller, Body(order): Body<Order>) -> Answer<ScheduleReport> {
    Ok(Json(caller.because(order.reason).pause_schedule(&order.name, false).await?))
}

pub async fn remove(caller: Caller, Body(order): Body<Order>) -> Answer<ScheduleReport> {
    Ok(Json(caller.because(order.reason).remove_schedule(&order.name).await?))
}

pub async fn run(caller: Caller, Body(order): Body<Order>) -> Answer<Report> {
    let stepwell = caller.because(order.reason);
    report(&stepwell, stepwell.run_schedule(&order.name).await?).await
}
