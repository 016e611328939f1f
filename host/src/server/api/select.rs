//! The query that selects many runs for an act.

use axum::Json;
use serde::Deserialize;

use crate::control::{Control, Summary};
use crate::run::RunId;
use crate::server::failure::{Answer, Failure};
use crate::server::fields::{Name, Statuses};
use crate::store::{RunFilter, Selection};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Selectors {
    all: bool,
    status: Option<Statuses>,
    plan: Option<Name>,
    paused_by: Option<Name>,
}

impl Selectors {
    /// A query that got lost must not select everything.
    pub fn selection(self) -> Result<Selection, Failure> {
        let Self { all, status, plan, paused_by } = self;
        if !all && status.is_none() && plan.is_none() && paused_by.is_none() {
            let why = "select runs in the query, with all=true, status, plan or paused_by";
            return Err(Failure::malformed(why));
        }
        Ok(selection(status, plan, paused_by))
    }
}

pub fn selection(
    status: Option<Statuses>,
    plan: Option<Name>,
    paused_by: Option<Name>,
) -> Selection {
    Selection {
        statuses: status.map(|statuses| statuses.0),
        plan: plan.map(|plan| plan.0),
        paused_by: paused_by.map(|who| who.0),
        ..Selection::default()
    }
}

/// The runs that an act on a selection reached.
pub async fn reached(control: &Control, ids: Vec<RunId>) -> Answer<Vec<Summary>> {
    Ok(Json(control.list(RunFilter::Ids(ids), usize::MAX).await?))
}
