//! The methods of the protocol.

use std::sync::Arc;

use http::request::Parts;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, CustomRequest, CustomResult,
    ErrorCode, Implementation, ListToolsResult, PaginatedRequestParams, ServerCapabilities,
    ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;
use stepwell_rules::effect::mcp::KEY_IN_META;

use super::Calls;
use super::calls::Request;
use super::exchange::{Exchange, Reply};

pub struct Handler(pub Arc<Calls>);

fn exchange_of(context: &RequestContext<RoleServer>) -> Result<Arc<Exchange>, ErrorData> {
    let exchange =
        context.extensions.get().or_else(|| context.extensions.get::<Parts>()?.extensions.get());
    exchange
        .cloned()
        .ok_or_else(|| ErrorData::internal_error("the request has lost its text", None))
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("stepwell", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let exchange = exchange_of(&context)?;
        exchange.reply(Reply { members: exchange.offers.listing(), receipt: None });
        Ok(ListToolsResult::with_all_items(Vec::new()))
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
        let exchange = exchange_of(&context)?;
        let offer =
            exchange.offers.find(&name).map_err(|why| ErrorData::invalid_params(why, None))?;
        let key = match context.meta.get(KEY_IN_META) {
            Some(Value::String(key)) => Some(key.clone()),
            Some(Value::Null) | None => exchange.header_key.clone(),
            Some(_) => {
                return Err(ErrorData::invalid_params(
                    format!("`{KEY_IN_META}` must be a string"),
                    None,
                ));
            }
        };
        let request = Request {
            exchange: exchange.clone(),
            offer,
            key: key.filter(|key| !key.is_empty()),
            context,
        };
        let reply = self.0.answer(request).await;
        exchange
            .reply(reply.map_err(|error| ErrorData::internal_error(format!("{error:#}"), None))?);
        Ok(CallToolResult::success(Vec::new()).into())
    }
}
