//! The gateway over Streamable HTTP. It keeps no session, so any server can take any request.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use anyhow::Result;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::StreamExt;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderValue, Request, StatusCode};
use http_body_util::{BodyExt, Full};
use parking_lot::Mutex;
use rmcp::model::{ClientRequest, JsonRpcMessage, ProtocolVersion, RequestId};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use stepwell_engine::json_rpc::{Members, text_of};
use uuid::Uuid;

use super::calls::Receipt;
use super::exchange::{Caller, Decoded, Exchange, Refusal};
use super::handler::Handler;
use super::{AfterWrite, Calls, Offers};

const SESSION: &str = "mcp-session-id";

/// A page of another origin has no token, but the protocol wants it refused all the same.
const ORIGINS: [&str; 3] = ["http://localhost:*", "http://127.0.0.1:*", "http://[::1]:*"];

/// A request by its caller, its session and its id.
type Address = (String, HeaderValue, RequestId);

pub struct HttpFront {
    service: StreamableHttpService<Handler, NeverSessionManager>,
    /// A client of 2025 cancels a request with a message of its own. So it is given a session id,
    /// which does nothing but tell its requests from those of others.
    open: Mutex<HashMap<Address, Weak<Exchange>>>,
}

impl HttpFront {
    pub fn new(calls: Arc<Calls>) -> Self {
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .disable_allowed_hosts()
            .with_allowed_origins(ORIGINS);
        let service =
            StreamableHttpService::new(move || Ok(Handler(calls.clone())), Arc::default(), config);
        Self { service, open: Mutex::default() }
    }

    /// Answers a POST. `offers` is told whether the client asks for the list of tools, and
    /// `after_flush` takes what to do once all of the answer so far has been written.
    pub async fn post(
        &self,
        (mut head, body): (Parts, Bytes),
        caller: Caller,
        offers: impl AsyncFnOnce(bool) -> Result<Arc<Offers>>,
        after_flush: impl Fn(AfterWrite) + Send + 'static,
    ) -> Result<Response> {
        let decoded = match Decoded::from_text(&text_of(&body)) {
            Ok(Some(decoded)) => decoded,
            Ok(None) => return Ok(refuse(Refusal::invalid(None, "it is no MCP message"))),
            Err(refusal) => return Ok(refuse(refusal)),
        };
        let address = |id: &RequestId| {
            Some((caller.identity.clone(), head.headers.get(SESSION)?.clone(), id.clone()))
        };
        if let Some(exchange) =
            decoded.cancels().and_then(|id| self.open.lock().remove(&address(id)?)?.upgrade())
        {
            exchange.cancelled.cancel();
        }
        let (address, Decoded { message, arguments }) =
            (decoded.request_id().and_then(address), decoded);
        let request =
            if let JsonRpcMessage::Request(sent) = &message { Some(&sent.request) } else { None };
        let offers = offers(matches!(request, Some(ClientRequest::ListToolsRequest(_)))).await?;

        let header = |name| {
            head.headers
                .get(name)
                .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
        };
        let mut exchange = Exchange::new(caller, offers, arguments);
        exchange.header_key = header("idempotency-key").map(|key| key.trim_matches('"').to_owned());
        exchange.closing_cancels = header("mcp-protocol-version")
            .is_some_and(|version| *version >= *ProtocolVersion::NO_INITIALIZE.as_str());
        let exchange = Arc::new(exchange);
        if let Some(address) = address {
            let mut open = self.open.lock();
            open.retain(|_, exchange| exchange.strong_count() > 0);
            open.insert(address, Arc::downgrade(&exchange));
        }
        head.extensions.insert(exchange.clone());

        let rest = Full::new(Bytes::from(serde_json::to_vec(&message)?));
        let (mut head, frames) =
            self.service.handle(Request::from_parts(head, rest)).await.into_parts();
        if matches!(request, Some(ClientRequest::InitializeRequest(_))) {
            head.headers.insert(SESSION, Uuid::now_v7().simple().to_string().try_into()?);
        }
        let frames = frames.into_data_stream().map(move |frame| {
            let Ok(frame) = frame;
            let (frame, receipt) = complete(frame, &exchange)?;
            receipt.into_iter().for_each(|receipt| after_flush(Box::new(|| receipt.delivered())));
            serde_json::Result::Ok(frame)
        });
        Ok(Response::from_parts(head, Body::from_stream(frames)))
    }
}

/// A frame of rmcp's is a whole message, bare or as an event.
fn complete(frame: Bytes, exchange: &Exchange) -> serde_json::Result<(Bytes, Option<Receipt>)> {
    let text = String::from_utf8_lossy(&frame);
    let message = text.lines().find_map(|line| line.strip_prefix("data: ")).unwrap_or(&text);
    if !serde_json::from_str::<Members<'_>>(message)
        .is_ok_and(|members| members.contains_key("result"))
    {
        return Ok((frame, None));
    }
    let (whole, receipt) = exchange.complete(message.to_owned())?;
    Ok((text.replacen(message, &whole, 1).into(), receipt))
}

fn refuse(Refusal(answer): Refusal) -> Response {
    (StatusCode::BAD_REQUEST, [(CONTENT_TYPE, "application/json")], answer).into_response()
}
