//! A plan's tools over the Model Context Protocol. Each call is a run.

mod answer;
mod calls;
mod lines;
mod offer;
mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CustomRequest, CustomResult, ErrorCode,
    Implementation, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use stepwell_rules::base::{names, text};
use stepwell_rules::plan::Plan;

pub use self::calls::Calls;
use self::lines::Lines;
use self::offer::Offer;
use self::wire::{Arguments, Wire};

/// What a line may hold besides a call's input.
const ENVELOPE_BYTES: usize = 1 << 20;

pub struct Server {
    longest_line: usize,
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
        Ok(Self {
            longest_line: plan.caps.input.amount.saturating_add(ENVELOPE_BYTES),
            offers,
            calls,
        })
    }

    /// Serves one client until it leaves. `print` writes a line to stdout, without waiting.
    pub async fn serve_stdio(self, print: fn(String) -> Result<()>) -> Result<()> {
        let wire = Wire { lines: Lines::new(self.longest_line), print };
        match self.serve(wire).await {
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

    /// rmcp takes a request whose parameters do not fit its method for one of an unknown method.
    async fn on_custom_request(
        &self,
        CustomRequest { method, .. }: CustomRequest,
        _: RequestContext<RoleServer>,
    ) -> Result<CustomResult, ErrorData> {
        Err(match &*method {
            "tools/call" => ErrorData::invalid_params("a call needs the tool's `name`", None),
            _ => ErrorData::new(ErrorCode::METHOD_NOT_FOUND, method, None),
        })
    }

    async fn call_tool(
        &self,
        CallToolRequestParams { name, .. }: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(offer) = self.offers.get(&*name) else {
            let help = names::suggest(&name, self.offers.keys().map(String::as_str));
            return Err(ErrorData::invalid_params(
                format!("there is no tool `{name}`; {help}"),
                None,
            ));
        };
        let arguments = context.extensions.get::<Arguments>().map(|text| &*text.0);
        // The model can mend its arguments, so this is a result and no error of the protocol.
        let input = match offer.input(arguments) {
            Ok(input) => input,
            Err(why) => return Ok(answer::refusal(why).into()),
        };
        match self.calls.make(offer, input, context.ct.cancelled()).await {
            Ok(result) => Ok(result.into()),
            Err(error) => Err(ErrorData::internal_error(format!("{error:#}"), None)),
        }
    }
}
