//! Selecting runs for an act, and answering with the runs that it has reached.

use axum::Json;
use schemars::JsonSchema;
use serde::Deserialize;
use stepwell_engine::operator::{RunFilter, Selection};
use stepwell_engine::{Report, Stepwell, Summary};
use stepwell_rules::run::RunId;

use crate::server::error::{Answer, ApiError};
use crate::server::fields::{Labels, Name, Statuses};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Selectors {
    /// Select runs whatever their plan or status.
    all: bool,
    /// Only runs with one of these statuses, with commas between them.
    status: Option<Statuses>,
    /// Only those of the plan with this name.
    plan: Option<Name>,
    /// Only runs that this user has paused.
    paused_by: Option<Name>,
    /// Only runs that have all of these labels, like `customer=acme,region=eu`.
    label: Option<Labels>,
}

impl Selectors {
    /// A query that got lost must not select everything.
    pub fn selection(self) -> Result<Selection, ApiError> {
        let Self { all, status, plan, paused_by, label } = self;
        if !all && status.is_none() && plan.is_none() && paused_by.is_none() && label.is_none() {
            let why = "select runs in the query, with all=true, status, plan, paused_by or label";
            return Err(ApiError::malformed(why));
        }
        Ok(selection(status, plan, paused_by, label))
    }
}

pub fn selection(
    status: Option<Statuses>,
    plan: Option<Name>,
    paused_by: Option<Name>,
    label: Option<Labels>,
) -> Selection {
    Selection {
        statuses: status.map(|statuses| statuses.0),
        plan: plan.map(|plan| plan.0),
        paused_by: paused_by.map(|who| who.0),
        labels: label.map(|labels| labels.0).unwrap_or_default(),
        ..Selection::default()
    }
}

/// The runs that an act on a selection reached.
pub async fn reached(stepwell: &Stepwell, ids: Vec<RunId>) -> Answer<Vec<Summary>> {
    Ok(Json(stepwell.list(RunFilter::Ids(ids), usize::MAX).await?))
}

/// What `show` prints, which is also the answer to an act on a run.
pub async fn report(stepwell: &Stepwell, id: RunId) -> Answer<Report> {
    Ok(Json(stepwell.report(id, false).await?))
}
