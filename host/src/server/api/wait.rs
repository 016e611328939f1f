//! Waiting for a run, so that no client has to poll.

use std::time::Duration;

use axum::extract::State;
use schemars::JsonSchema;
use serde::Deserialize;
use stepwell_engine::{Report, Stepwell, Summary};
use stepwell_rules::run::{Awaited, RunId};
use tokio::time::timeout;

use super::select::report;
use crate::server::app::Shared;
use crate::server::error::{Answer, ApiError};
use crate::server::events::Feed;
use crate::server::extract::{NamedRun, Query};
use crate::server::fields::Span;

/// Less than proxies commonly allow a request.
const USUAL: Duration = Duration::from_secs(25);
const LONGEST: Duration = Duration::from_secs(300);
/// For so long a run is watched by itself, which is quicker than the feed that all waits share.
const KEEN: Duration = Duration::from_secs(1);

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Wait {
    /// When to answer with the run as it is, like `10s`. It is 25 s by default, and 5 minutes at most.
    timeout: Option<Span>,
    /// Also answer once a step or a write waits for approval or for an operator.
    needs_person: bool,
}

pub async fn wait(
    State(Shared { feed, .. }): State<Shared>,
    stepwell: Stepwell,
    NamedRun(id): NamedRun,
    Query(wait): Query<Wait>,
) -> Answer<Report> {
    let limit = wait.timeout.as_ref().map_or(USUAL, |span| span.0);
    if limit > LONGEST {
        return Err(ApiError::invalid("`timeout` is 5m at most; ask again when it has passed"));
    }
    timeout(limit, wait.until_over(&feed, &stepwell, id)).await.unwrap_or(Ok(()))?;
    report(&stepwell, id).await
}

impl Wait {
    fn is_over(&self, run: &Summary) -> bool {
        let needs_person = matches!(run.waits_for, Some(Awaited::Approval | Awaited::Operator));
        run.progress().is_stopped() || (self.needs_person && needs_person)
    }

    /// It also ends when the server closes.
    async fn until_over(
        &self,
        feed: &Feed,
        stepwell: &Stepwell,
        id: RunId,
    ) -> Result<(), ApiError> {
        if let Ok(run) = timeout(KEEN, stepwell.wait_until(id, |run| self.is_over(run))).await {
            return Ok(run.map(drop)?);
        }
        let mut changes = feed.follow(stepwell.clone(), id).await?;
        while !self.is_over(&stepwell.summary(id).await?) && changes.next().await {}
        Ok(())
    }
}
