//! A plan's tools over the Model Context Protocol. Each call is a run.

mod answer;
mod calls;
mod offer;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

pub use self::calls::Calls;
use self::offer::Offer;
use crate::base::{names, text};
use crate::plan::Plan;

pub struct Server {
    offers: BTreeMap<String, Offer>,
    calls: Arc<Calls>,
}

impl Server {
    /// Leaves out, with a warning, the tools that cannot be called on their own.
    pub fn new(plan: &Plan, calls: Arc<Calls>) -> Result<Self> {
        let mut offers = BTreeMap::new();
        for (name, tool) in &plan.tools {
            match plan.calling(name) {
                Ok(plan) => drop(offers.insert(name.clone(), Offer::new(plan, tool.clone()))),
                Err(why) => tracing::warn!("{}", text::escape(&why)),
            }
        }
        ensure!(!offers.is_empty(), "the plan has no tool to serve; add one under [tools.NAME]");
        Ok(Self { offers, calls })
    }

    /// Serves one client on stdin and stdout, until it leaves.
    pub async fn serve_stdio(self) -> Result<()> {
        match self.serve(rmcp::transport::stdio()).await {
            Ok(session) => session.waiting().await.map(drop).context("the MCP session has failed"),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(error).context("the client has not begun an MCP session"),
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("stepwell", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.offers.values().map(Offer::listing).collect()))
    }

    async fn call_tool(
        &self,
        CallToolRequestParams { name, arguments, .. }: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(offer) = self.offers.get(&*name) else {
            let help = names::suggest(&name, self.offers.keys().map(String::as_str));
            return Err(ErrorData::invalid_params(
                format!("there is no tool `{name}`; {help}"),
                None,
            ));
        };
        // The model can mend its arguments, so this is a result and no error of the protocol.
        let input = match offer.input(arguments.unwrap_or_default()) {
            Ok(input) => input,
            Err(why) => return Ok(answer::refusal(why).into()),
        };
        match self.calls.make(offer, input, context.ct.cancelled()).await {
            Ok(result) => Ok(result.into()),
            Err(error) => Err(ErrorData::internal_error(format!("{error:#}"), None)),
        }
    }
}
