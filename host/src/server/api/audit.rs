//! `effects` and `history`.

use http::Uri;
use schemars::JsonSchema;
use serde::Deserialize;
use stepwell_engine::Stepwell;
use stepwell_engine::operator::{EffectFilter, ListedAct, ListedEffect};
use stepwell_engine::os::clock;
use stepwell_rules::run::EffectStatus;

use crate::server::error::ApiError;
use crate::server::extract::Query;
use crate::server::fields::{LaneName, Name, Span};
use crate::server::page::{Limit, Offset, Page};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Effects {
    /// For this run only.
    run: Option<Name>,
    /// Only those of the plan with this name.
    plan: Option<Name>,
    /// Only those of this lane.
    lane: Option<LaneName>,
    /// Only those sent or answered within this time, like `2h`.
    since: Option<Span>,
    /// Only writes.
    writes: bool,
    /// Only those with this status.
    status: Option<EffectStatus>,
    /// With the request of each.
    bodies: bool,
    offset: Offset,
    limit: Limit,
}

pub async fn effects(
    stepwell: Stepwell,
    uri: Uri,
    Query(Effects { run, plan, lane, since, writes, status, bodies, offset, limit }): Query<
        Effects,
    >,
) -> Result<Page<ListedEffect>, ApiError> {
    // The lanes that this suggests may be those of any plan.
    if let (Some(lane), None) = (&lane, stepwell.plans()) {
        stepwell.find_lane(&lane.0, None, false).await?;
    }
    let filter = EffectFilter {
        run: stepwell.find_optional(run.as_deref()).await?,
        plan: plan.map(|plan| plan.0),
        lane: lane.map(|lane| lane.0),
        since: since.map(|age| clock::now().earlier_by(age.0)),
        writes_only: writes,
        ..EffectFilter::default()
    };
    let mut page = Page::at(
        stepwell.effects_with(status, filter, offset.reach(limit)).await?,
        offset,
        limit,
        &uri,
    );
    if bodies {
        stepwell.add_requests(&mut page.items).await?;
    }
    Ok(page)
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct History {
    /// For this run only.
    run: Option<Name>,
    offset: Offset,
    limit: Limit,
}

pub async fn history(
    stepwell: Stepwell,
    uri: Uri,
    Query(History { run, offset, limit }): Query<History>,
) -> Result<Page<ListedAct>, ApiError> {
    let run = stepwell.find_optional(run.as_deref()).await?;
    Ok(Page::at(stepwell.history(run, offset.reach(limit)).await?, offset, limit, &uri))
}
