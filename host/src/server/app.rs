//! What all requests have in common.

use std::sync::Arc;

use stepwell_engine::{Stepwell, Worker};

use super::access::Tokens;
use super::acts::Acts;
use super::events::Feed;
use super::gateway::Gateway;
use super::metrics::Metrics;
use super::oidc::Oidc;
use super::plans::Plans;
use crate::mcp::Calls;

/// What a server is made of.
pub struct App {
    /// Of all plans. A request has its own, which is limited to those of its token.
    pub stepwell: Stepwell,
    pub worker: Arc<Worker>,
    pub plans: Plans,
    pub calls: Arc<Calls>,
    pub tokens: Tokens,
    pub oidc: Option<Oidc>,
    pub metrics: Arc<Metrics>,
}

#[derive(Clone)]
pub struct Shared {
    pub app: Arc<App>,
    pub acts: Acts,
    pub feed: Feed,
    pub gateway: Arc<Gateway>,
}
