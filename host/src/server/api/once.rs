//! The values that `once` has taken.

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stepwell_engine::Stepwell;
use stepwell_engine::operator::{OnceFilter, OnceReport};

use crate::server::error::{Answer, ApiError};
use crate::server::extract::{Body, Caller, Query};
use crate::server::fields::{Name, Reason};
use crate::server::page::Limit;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct List {
    /// Only the values of the plan with this name.
    plan: Option<Name>,
    /// Only those of the step with this id, or of the tool with this name.
    name: Option<Name>,
    /// Only this value, as text or as JSON.
    value: Option<String>,
    limit: Limit,
}

pub async fn list(
    stepwell: Stepwell,
    Query(List { plan, name, value, limit }): Query<List>,
) -> Answer<Vec<OnceReport>> {
    let filter = OnceFilter::new(None, plan.map(|it| it.0), name.map(|it| it.0), value.as_deref())?;
    Ok(Json(stepwell.once_values(filter, limit.and_one() - 1).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "OnceForgetting")]
pub struct Forget {
    /// A value's key, or 8 or more digits of its start.
    key: String,
    /// Kept in the history.
    reason: Option<Reason>,
}

#[derive(Serialize, JsonSchema)]
pub struct Freed {
    /// It is 0 if the value was free, or its step has not ended.
    freed: u64,
}

pub async fn forget(
    caller: Caller,
    Body(Forget { key, reason }): Body<Forget>,
) -> Result<Json<Freed>, ApiError> {
    let filter = OnceFilter::new(Some(&key), None, None, None)?;
    Ok(Json(Freed { freed: caller.because(reason).forget_once(filter).await? }))
}
