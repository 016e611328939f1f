//! A server over Streamable HTTP. One message is one POST, and none is posted twice.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{io, pin};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, RequestBuilder, Response};
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, JsonRpcMessage, ProtocolVersion, RequestId,
};
use sse_stream::SseStream;
use stepwell_rules::base::Digest;
use stepwell_rules::effect::Impact;

use super::link::{Fault, Inbox, Outgoing, take_text};

use crate::effect::http::{Target, Unanswered, header_pairs};
use crate::json_rpc::text_of;

const SESSION: &str = "mcp-session-id";
const EVENTS: &str = "text/event-stream";

/// So much is kept of the body of an answer that is an error of HTTP.
const ERROR_BYTES: usize = 16 << 10;

/// For a message that is no call, and so has no timeout of its own.
const CONTROL_TIMEOUT: Duration = Duration::from_secs(10);

/// Where a request goes, and with which headers.
#[derive(Clone)]
pub struct Route {
    target: Arc<Target>,
    key: Option<Digest>,
    mirrored: Vec<(String, String)>,
}

impl Route {
    pub fn new(target: Target) -> Self {
        Self { target: target.into(), key: None, mirrored: Vec::new() }
    }

    pub fn for_call(&self, key: Option<Digest>, mirrored: &[(String, String)]) -> Self {
        Self { target: self.target.clone(), key, mirrored: mirrored.to_vec() }
    }

    pub fn wants_new_token(&self, renewals: u32) -> bool {
        self.target.wants_new_token(renewals)
    }
}

pub struct Remote {
    inbox: Arc<Inbox>,
    /// That of the latest call, for the messages that rmcp sends by itself.
    route: Mutex<Route>,
    session_id: OnceLock<HeaderValue>,
}

/// How far a stream of events has come.
struct Position {
    last_event: Option<String>,
    retry: Duration,
}

impl Remote {
    pub fn new(route: Route, inbox: Arc<Inbox>) -> Self {
        Self { inbox, route: route.into(), session_id: OnceLock::new() }
    }

    /// For a request, this returns once its answer is in the inbox.
    pub async fn send(&self, message: &ClientJsonRpcMessage) -> Result<(), Fault> {
        let outgoing = Outgoing::of(message);
        if let Some(route) = outgoing.and_then(|outgoing| outgoing.route.as_ref()) {
            *self.route.lock() = route.for_call(None, &[]);
        }
        let route =
            outgoing.and_then(|it| it.route.clone()).unwrap_or_else(|| self.route.lock().clone());
        let JsonRpcMessage::Request(request) = message else {
            // Without a session there is nobody to tell: a request ends with its connection.
            if self.inbox.agreed_version.get().is_some() {
                let post = self.request(Method::POST, &route).timeout(CONTROL_TIMEOUT);
                self.post(post, message, &route).await?;
            }
            return Ok(());
        };
        let post = self
            .request(Method::POST, &route)
            .headers(self.mirrored_headers(&request.request, &route));
        let exchange = async {
            self.receive(self.post(post, message, &route).await?, &request.id, &route).await
        };
        match outgoing {
            Some(outgoing) => {
                outgoing.abandoned.run_until_cancelled(exchange).await.unwrap_or(Ok(()))
            }
            None => exchange.await,
        }
    }

    pub async fn end_session(&self) {
        if self.session_id.get().is_some() {
            let route = self.route.lock().clone();
            self.request(Method::DELETE, &route).timeout(CONTROL_TIMEOUT).send().await.ok();
        }
    }

    fn request(&self, method: Method, route: &Route) -> RequestBuilder {
        let own =
            [(ACCEPT, "application/json, text/event-stream"), (CONTENT_TYPE, "application/json")];
        let own = own.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value)));
        let mut request = route.target.request(method, own.collect(), route.key);
        if let Some(version) = self.inbox.agreed_version.get() {
            request = request.header("mcp-protocol-version", version);
        }
        if let Some(id) = self.session_id.get() {
            request = request.header(SESSION, id);
        }
        request
    }

    /// From 2026-07-28 on, a request repeats in its headers what a proxy may route it by.
    fn mirrored_headers(&self, request: &ClientRequest, route: &Route) -> HeaderMap {
        if self.inbox.agreed_version.get().is_some()
            || matches!(request, ClientRequest::InitializeRequest(_))
        {
            return HeaderMap::new();
        }
        let version = ProtocolVersion::V_2026_07_28;
        let tool = if let ClientRequest::CallToolRequest(call) = request {
            Some(("name", &*call.params.name))
        } else {
            None
        };
        let own = [("protocol-version", version.as_str()), ("method", request.method())]
            .into_iter()
            .chain(tool);
        let arguments =
            route.mirrored.iter().map(|(name, value)| (format!("param-{name}"), value.as_str()));
        let header = |(name, value): (String, &str)| {
            Some((HeaderName::try_from(format!("mcp-{name}")).ok()?, header_value(value)?))
        };
        own.map(|(name, value)| (name.to_owned(), value))
            .chain(arguments)
            .filter_map(header)
            .collect()
    }

    async fn post(
        &self,
        post: RequestBuilder,
        message: &ClientJsonRpcMessage,
        route: &Route,
    ) -> Result<Response, Fault> {
        let sent = post.body(take_text(message)?).send().await;
        let mut response = sent.map_err(|error| unanswered(route, error))?;
        let status = response.status().as_u16();
        route.target.note_answer(status);
        if response.status().is_success() {
            let is_initialize = matches!(message, JsonRpcMessage::Request(it) if matches!(it.request, ClientRequest::InitializeRequest(_)));
            if let Some(id) = response.headers().get(SESSION).filter(|_| is_initialize) {
                self.session_id.get_or_init(|| id.clone());
            }
            return Ok(response);
        }
        // The protocol has 404 for a session that is gone, and many servers answer 400.
        if matches!(status, 400 | 404) && self.session_id.get().is_some() {
            self.inbox.is_retired.store(true, Relaxed);
        }
        let impact = if status < 400 { Impact::None } else { route.target.impact_of(status) };
        let body = read_within(&mut response, ERROR_BYTES).await.ok().flatten().unwrap_or_default();
        Err(Fault::Http { status, headers: header_pairs(response.headers()), body, impact })
    }

    async fn receive(
        &self,
        mut response: Response,
        id: &RequestId,
        route: &Route,
    ) -> Result<(), Fault> {
        let lost = |why: &str| Err(Fault::Lost(why.to_owned()));
        if !response
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(EVENTS.as_bytes()))
        {
            let body = read_within(&mut response, self.inbox.longest_message()).await;
            match body.map_err(|error| unanswered(route, error))? {
                None => self.inbox.take_too_long(id.clone()).await,
                Some(body) if self.inbox.take(&body).await.as_ref() == Some(id) => {}
                Some(_) => return lost("the server's answer is no MCP message for this request"),
            }
            return Ok(());
        }
        let mut position = Position { last_event: None, retry: Duration::from_secs(1) };
        while !self.read_events(response, id, &mut position).await {
            // This asks for the rest of the stream, and does not make the call again.
            let Some(last_event) = &position.last_event else {
                return lost("the server's stream has ended before the answer");
            };
            tokio::time::sleep(position.retry).await;
            let rest = self
                .request(Method::GET, &route.for_call(None, &[]))
                .header("last-event-id", last_event);
            match rest.send().await.and_then(Response::error_for_status) {
                Ok(rest) => response = rest,
                Err(_) => {
                    return lost(
                        "the server's stream has ended before the answer, and cannot be resumed",
                    );
                }
            }
        }
        Ok(())
    }

    /// Says whether the request has been answered.
    async fn read_events(
        &self,
        response: Response,
        id: &RequestId,
        position: &mut Position,
    ) -> bool {
        let (bytes_of_event, longest) = (&AtomicUsize::new(0), self.inbox.longest_message());
        let chunks = stream::try_unfold(response, |mut response| async move {
            let Some(chunk) = response.chunk().await.map_err(io::Error::other)? else {
                return Ok(None);
            };
            match bytes_of_event.fetch_add(chunk.len(), Relaxed) + chunk.len() <= longest {
                true => Ok(Some((chunk, response))),
                false => Err(io::Error::from(io::ErrorKind::FileTooLarge)),
            }
        });
        let mut events = pin::pin!(SseStream::from_bytes_stream(chunks));
        while let Some(Ok(event)) = events.next().await {
            bytes_of_event.store(0, Relaxed);
            position.last_event = event.id.or(position.last_event.take());
            position.retry = event.retry.map_or(position.retry, Duration::from_millis);
            if let Some(data) = event.data.filter(|data| !data.trim().is_empty())
                && self.inbox.take(&text_of(data.as_bytes())).await.as_ref() == Some(id)
            {
                return true;
            }
        }
        let is_too_long = bytes_of_event.load(Relaxed) > longest;
        if is_too_long {
            self.inbox.take_too_long(id.clone()).await;
        }
        is_too_long
    }
}

fn unanswered(route: &Route, error: reqwest::Error) -> Fault {
    match route.target.unanswered(error) {
        Unanswered::Never(refusal) => Fault::Unsent(refusal),
        Unanswered::Lost(why) => Fault::Lost(why),
    }
}

/// There is none if it is longer.
async fn read_within(response: &mut Response, most: usize) -> reqwest::Result<Option<String>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > most {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(text_of(&body)))
}

/// MCP's own encoding, for text that a header could not carry as it is.
fn header_value(text: &str) -> Option<HeaderValue> {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && !text.starts_with("=?base64?");
    match is_plain {
        true => text.try_into().ok(),
        false => format!("=?base64?{}?=", BASE64_STANDARD.encode(text)).try_into().ok(),
    }
}
