//! `lane`. Names hold slashes, so they come in the body.

use std::num::NonZeroU32;

use axum::Json;
use serde::Deserialize;

use crate::control::{Control, LaneReport, LaneStop};
use crate::run::Goal;
use crate::server::extract::{Body, Caller};
use crate::server::failure::Answer;
use crate::server::fields::{LaneName, Name, Reason, Span, stop_request};

pub async fn list(control: Control) -> Answer<Vec<LaneReport>> {
    Ok(Json(control.lanes().await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pause {
    lane: LaneName,
    run: Option<Name>,
    #[serde(default)]
    new: bool,
    #[serde(default)]
    now: bool,
    budget: Option<Span>,
    reason: Option<Reason>,
}

pub async fn pause(caller: Caller, Body(body): Body<Pause>) -> Answer<LaneStop> {
    let request = stop_request(Goal::Pause, body.budget, body.now);
    let (control, LaneName(lane)) = (caller.because(body.reason), body.lane);
    let run = control.find_optional(body.run.as_deref()).await?;
    if !body.new {
        control.find_lane(&lane, run, true).await?;
    }
    Ok(Json(control.pause_lane(&lane, run, request).await??))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resume {
    lane: LaneName,
    run: Option<Name>,
    reason: Option<Reason>,
}

pub async fn resume(caller: Caller, Body(body): Body<Resume>) -> Answer<LaneReport> {
    let (control, LaneName(lane)) = (caller.because(body.reason), body.lane);
    let run = control.find_optional(body.run.as_deref()).await?;
    control.find_lane(&lane, run, false).await?;
    Ok(Json(control.resume_lane(&lane, run).await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limit {
    lane: LaneName,
    /// Null lifts the limit, and so it must be said.
    #[serde(deserialize_with = "Option::deserialize")]
    limit: Option<NonZeroU32>,
    #[serde(default)]
    new: bool,
    reason: Option<Reason>,
}

pub async fn limit(caller: Caller, Body(body): Body<Limit>) -> Answer<LaneReport> {
    let (control, LaneName(lane)) = (caller.because(body.reason), body.lane);
    if !body.new {
        control.find_lane(&lane, None, true).await?;
    }
    Ok(Json(control.limit_lane(&lane, body.limit.map(NonZeroU32::get)).await?))
}
