//! Finding runs: lists, counts and the inbox.

use axum::Json;
use http::Uri;
use schemars::JsonSchema;
use serde::Deserialize;
use stepwell_engine::operator::{Count, RunFilter, Selection};
use stepwell_engine::{Report, Stepwell, Summary};

use super::select;
use crate::server::error::{Answer, ApiError};
use crate::server::extract::Query;
use crate::server::fields::{Id, Labels, Name, SearchText, Statuses, Time};
use crate::server::page::{Limit, Page};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Search {
    /// Only runs with one of these statuses, with commas between them.
    status: Option<Statuses>,
    /// Only those of the plan with this name.
    plan: Option<Name>,
    /// Only runs that this user has paused.
    paused_by: Option<Name>,
    /// Only runs that have all of these labels, like `customer=acme,region=eu`.
    label: Option<Labels>,
    /// Only runs with this text in their name or id, whatever its case.
    search: Option<SearchText>,
    /// Only runs that were created from this time on, like `2027-03-27T09:00:00Z`.
    since: Option<Time>,
    /// Only runs that were created before this time.
    until: Option<Time>,
    /// Only runs that are blocked or failed, or have a step that is, or that waits for approval.
    needs_person: bool,
    /// Only runs that were created before the one with this id.
    before: Option<Id>,
    limit: Limit,
}

impl Search {
    fn selection(self) -> Selection {
        let Self {
            status,
            plan,
            paused_by,
            label,
            search,
            since,
            until,
            needs_person,
            before,
            limit: _,
        } = self;
        Selection {
            needs_person,
            before: before.map(|id| id.0),
            text: search.map(|text| text.0).filter(|text| !text.is_empty()),
            since: since.map(|time| time.0),
            until: until.map(|time| time.0),
            ..select::selection(status, plan, paused_by, label)
        }
    }
}

pub async fn list(
    stepwell: Stepwell,
    uri: Uri,
    Query(search): Query<Search>,
) -> Result<Page<Summary>, ApiError> {
    let limit = search.limit;
    let runs = stepwell.list(RunFilter::Matching(search.selection()), limit.and_one()).await?;
    Ok(Page::new(runs, limit, &uri, "before", |run| run.id))
}

pub async fn inbox(
    stepwell: Stepwell,
    uri: Uri,
    Query(search): Query<Search>,
) -> Result<Page<Report>, ApiError> {
    let limit = search.limit;
    let runs = stepwell.inbox(search.selection(), limit.and_one()).await?;
    Ok(Page::new(runs, limit, &uri, "before", |run| run.summary.id))
}

pub async fn count(stepwell: Stepwell, Query(search): Query<Search>) -> Answer<Count> {
    Ok(Json(stepwell.count(search.selection()).await?))
}
