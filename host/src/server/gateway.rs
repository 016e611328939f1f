//! `/mcp/PLAN`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use axum::extract::{FromRequestParts, Path, Request, State};
use axum::response::Response;
use parking_lot::Mutex;
use stepwell_engine::Stepwell;
use stepwell_engine::os::threads::blocking_here;
use stepwell_rules::base::text;
use stepwell_rules::plan::Plan;

use super::access::Access;
use super::acts::receive;
use super::app::Shared;
use super::connection::AfterFlush;
use super::error::ApiError;
use super::extract::{Caller, access_of};
use super::plans::Plans;
use crate::mcp::{self, Calls, HttpFront, Offers};

/// When each of a plan's files was last changed.
type Stamps = Vec<Option<SystemTime>>;

pub struct Gateway {
    front: HttpFront,
    /// By the plan's name. Loading one lists the tools of its servers, which is too slow for a call.
    loaded: Mutex<HashMap<String, (Stamps, Arc<Offers>)>>,
}

impl Gateway {
    pub fn new(calls: Arc<Calls>) -> Self {
        Self { front: HttpFront::new(calls), loaded: Mutex::default() }
    }

    /// A plan is loaded again once one of its files has changed, and for each list of its tools.
    async fn offers(
        &self,
        plans: &Plans,
        caller: &Stepwell,
        name: &str,
        is_for_list: bool,
    ) -> Result<Arc<Offers>> {
        let known = self.loaded.lock().get(name).cloned();
        let known = known
            .filter(|(_, offers)| caller.reaches(name) && caller.reaches(&offers.plan.plan().name));
        let stamps = known.as_ref().map(|(_, offers)| stamps_of(offers.plan.plan()));
        if let Some((_, offers)) =
            known.as_ref().filter(|(then, _)| !is_for_list && Some(then) == stamps.as_ref())
        {
            return Ok(offers.clone());
        }
        let began = SystemTime::now();
        let plan = plans.load(name, caller).await?;
        if known.is_none_or(|(_, offers)| offers.plan.warnings != plan.warnings) {
            plan.warnings.iter().for_each(|warning| tracing::warn!("{}", text::escape(warning)));
        }
        // A file that has changed during the load may have been read as it was before.
        let stamps = stamps_of(plan.plan())
            .into_iter()
            .map(|stamp| stamp.filter(|at| *at < began))
            .collect();
        let offers = Arc::new(Offers::new(plan)?);
        self.loaded.lock().insert(name.to_owned(), (stamps, offers.clone()));
        Ok(offers)
    }
}

fn stamps_of(plan: &Plan) -> Stamps {
    let files = plan.plugin_files.values().chain([&plan.file]);
    let stamp = |file| std::fs::metadata(file).and_then(|file| file.modified()).ok();
    blocking_here(|| files.map(stamp).collect())
}

pub async fn post(
    State(shared): State<Shared>,
    Path(plan): Path<String>,
    request: Request,
) -> Result<Response, ApiError> {
    let (mut head, body) = request.into_parts();
    let caller = Caller::from_request_parts(&mut head, &shared).await?;
    let body = receive(body, *caller.caps()).await?;
    let Access { identity, stepwell, .. } = access_of(&head)?.clone();
    let after_flush: AfterFlush =
        head.extensions.remove().context("the request has no connection")?;
    let caller = mcp::Caller { identity, stepwell: caller.because(None) };
    let offers = async |is_for_list| {
        shared.gateway.offers(&shared.app.plans, &stepwell, &plan, is_for_list).await
    };
    Ok(shared
        .gateway
        .front
        .post((head, body), caller, offers, move |after| after_flush.add(after))
        .await?)
}
