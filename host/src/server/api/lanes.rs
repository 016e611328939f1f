//! `lane`. Names hold slashes, so they come in the body.

use std::num::NonZeroU32;

use axum::Json;
use schemars::JsonSchema;
use serde::Deserialize;
use stepwell_engine::Stepwell;
use stepwell_engine::operator::{LaneReport, LaneStop};
use stepwell_rules::run::Goal;

use crate::server::error::Answer;
use crate::server::extract::{Body, Caller};
use crate::server::fields::{LaneName, Name, Reason, Span, stop_request};

pub async fn list(stepwell: Stepwell) -> Answer<Vec<LaneReport>> {
    Ok(Json(stepwell.lanes().await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "LanePauseOrder")]
pub struct Pause {
    lane: LaneName,
    /// For this run only.
    run: Option<Name>,
    /// The name is meant as given, although no plan has it yet.
    #[serde(default)]
    new: bool,
    /// Cut rounds in flight at once.
    #[serde(default)]
    now: bool,
    /// The longest that this may take, like `10s`. It is 30 s by default.
    budget: Option<Span>,
    /// Kept in the history.
    reason: Option<Reason>,
}

pub async fn pause(caller: Caller, Body(body): Body<Pause>) -> Answer<LaneStop> {
    let request = stop_request(Goal::Pause, body.budget, body.now);
    let (stepwell, LaneName(lane)) = (caller.because(body.reason), body.lane);
    let run = stepwell.find_optional(body.run.as_deref()).await?;
    if !body.new {
        stepwell.find_lane(&lane, run, true).await?;
    }
    Ok(Json(stepwell.pause_lane(&lane, run, request).await??))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "LaneResumeOrder")]
pub struct Resume {
    lane: LaneName,
    /// For this run only.
    run: Option<Name>,
    /// Kept in the history.
    reason: Option<Reason>,
}

pub async fn resume(caller: Caller, Body(body): Body<Resume>) -> Answer<LaneReport> {
    let (stepwell, LaneName(lane)) = (caller.because(body.reason), body.lane);
    let run = stepwell.find_optional(body.run.as_deref()).await?;
    stepwell.find_lane(&lane, run, false).await?;
    Ok(Json(stepwell.resume_lane(&lane, run).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "LaneLimitOrder", extend("required" = ["lane", "limit"]))]
pub struct Limit {
    lane: LaneName,
    /// Null lifts the limit, and so it must be said.
    #[serde(deserialize_with = "Option::deserialize")]
    limit: Option<NonZeroU32>,
    /// The name is meant as given, although no plan has it yet.
    #[serde(default)]
    new: bool,
    /// Kept in the history.
    reason: Option<Reason>,
}

pub async fn limit(caller: Caller, Body(body): Body<Limit>) -> Answer<LaneReport> {
    let (stepwell, LaneName(lane)) = (caller.because(body.reason), body.lane);
    if !body.new {
        stepwell.find_lane(&lane, None, true).await?;
    }
    Ok(Json(stepwell.limit_lane(&lane, body.limit.map(NonZeroU32::get)).await?))
}
