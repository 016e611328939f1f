//! `effects` and `history`.

use http::Uri;
use serde::Deserialize;

use crate::base::Timestamp;
use crate::control::{Control, ListedAct, ListedEffect};
use crate::server::extract::Query;
use crate::server::failure::Failure;
use crate::server::fields::{LaneName, Name, Span};
use crate::server::page::{Limit, Offset, Page};
use crate::store::EffectFilter;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Effects {
    run: Option<Name>,
    plan: Option<Name>,
    lane: Option<LaneName>,
    since: Option<Span>,
    writes: bool,
    offset: Offset,
    limit: Limit,
}

pub async fn effects(
    control: Control,
    uri: Uri,
    Query(Effects { run, plan, lane, since, writes, offset, limit }): Query<Effects>,
) -> Result<Page<ListedEffect>, Failure> {
    if let Some(lane) = &lane {
        control.find_lane(&lane.0, None, false).await?;
    }
    let filter = EffectFilter {
        run: control.find_optional(run.as_deref()).await?,
        plan: plan.map(|plan| plan.0),
        lane: lane.map(|lane| lane.0),
        since: since.map(|age| Timestamp::now().earlier_by(age.0)),
        writes_only: writes,
        ..EffectFilter::default()
    };
    Ok(Page::at(control.effects(filter, offset.reach(limit)).await?, offset, limit, &uri))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct History {
    run: Option<Name>,
    offset: Offset,
    limit: Limit,
}

pub async fn history(
    control: Control,
    uri: Uri,
    Query(History { run, offset, limit }): Query<History>,
) -> Result<Page<ListedAct>, Failure> {
    let run = control.find_optional(run.as_deref()).await?;
    Ok(Page::at(control.history(run, offset.reach(limit)).await?, offset, limit, &uri))
}
