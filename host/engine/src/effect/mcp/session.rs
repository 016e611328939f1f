//! One session with a server, from its handshake on.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rmcp::model::{
    CancelledNotificationParam, ClientCapabilities, ClientJsonRpcMessage, ClientRequest,
    ClientResult, CustomResult, ErrorCode, Implementation, InitializeRequestParams,
    ProtocolVersion, RequestId, ServerJsonRpcMessage, ServerNotification, ServerRequest,
    ServerResult,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, NotificationContext, PeerRequestOptions,
    RequestContext, RunningService, serve_client_with_lifecycle,
};
use rmcp::transport::{DynamicTransportError, Transport};
use rmcp::{ErrorData, Peer, RoleClient, Service, ServiceError};
use serde_json::Value;
use stepwell_rules::base::Json;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, mpsc};

use super::link::{Fault, Inbox, Notice, Outgoing};
use super::local::Process;
use super::remote::Remote;

pub enum Server {
    Local(Process),
    Remote(Remote),
}

/// rmcp's way to a server.
#[derive(Clone)]
pub struct Wire {
    pub server: Arc<Server>,
    pub inbox: Arc<Inbox>,
    pub received: Arc<Mutex<mpsc::Receiver<Option<ServerJsonRpcMessage>>>>,
}

impl Wire {
    /// Ends a sentence about trouble with what a local server has said last.
    pub fn explain(&self, why: &str) -> String {
        match &*self.server {
            Server::Local(process) => format!("{why}{}", process.last_words()),
            Server::Remote(_) => why.to_owned(),
        }
    }

    fn ending(&self) -> String {
        self.explain(self.inbox.ending.get().map_or("the server has ended", String::as_str))
    }
}

impl Transport<RoleClient> for Wire {
    type Error = Fault;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Fault>> + Send + 'static {
        let server = self.server.clone();
        async move {
            match &*server {
                Server::Local(process) => process.send(&message).await,
                Server::Remote(remote) => remote.send(&message).await,
            }
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.received.lock().await.recv().await?
    }

    async fn close(&mut self) -> Result<(), Fault> {
        if let Server::Remote(remote) = &*self.server {
            remote.end_session().await;
        }
        Ok(())
    }
}

/// It ends when it is dropped, and a local server with it.
pub struct Session {
    service: RunningService<RoleClient, Unattended>,
    wire: Wire,
}

impl Session {
    /// A local server gets `initialize` first, since some of 2025 exit or fall silent on a method that
    /// they do not know. A remote one is asked for 2026-07-28 first, which needs no session.
    pub async fn begin(wire: Wire) -> Result<Self, Fault> {
        let shake = async |mode| {
            let service =
                serve_client_with_lifecycle(Unattended(wire.inbox.clone()), wire.clone(), mode)
                    .await;
            service.map_err(|error| match error {
                ClientInitializeError::JsonRpcError(error) => of_rpc(error),
                ClientInitializeError::TransportError { error, .. } => of_transport(error),
                ClientInitializeError::ConnectionClosed(_) => Fault::Lost(wire.ending()),
                error => Fault::Lost(error.to_string()),
            })
        };
        let discover = || {
            shake(ClientLifecycleMode::Discover {
                preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            })
        };
        let service = match &*wire.server {
            Server::Local(_) => match shake(ClientLifecycleMode::Initialize).await {
                Err(first @ Fault::Rpc { .. }) => discover().await.map_err(|_| first),
                service => service,
            },
            Server::Remote(_) => match discover().await {
                service @ (Ok(_)
                | Err(Fault::Unsent(_) | Fault::Http { status: 401 | 403 | 429, .. })) => service,
                Err(_) => shake(ClientLifecycleMode::Initialize).await,
            },
        }?;
        wire.inbox.is_established.store(true, Relaxed);
        Ok(Self { service, wire })
    }

    pub fn has_tools(&self) -> bool {
        self.service.peer_info().is_some_and(|server| server.capabilities.tools.is_some())
    }

    pub fn is_open(&self) -> bool {
        !self.wire.inbox.is_retired.load(Relaxed) && !self.service.is_transport_closed()
    }

    /// Lets its calls in flight end, while new ones get another session.
    pub fn retire(&self) {
        self.wire.inbox.is_retired.store(true, Relaxed);
    }

    /// Sends a request once. Dropping this withdraws or cancels it.
    pub async fn ask(
        &self,
        mut request: ClientRequest,
        outgoing: &Outgoing,
    ) -> Result<Json, Fault> {
        let over_cap = || Fault::Unreadable(outgoing.cap.passed_by("its result").to_string());
        self.wire.inbox.expect_results_within(outgoing.cap);
        rmcp::model::GetExtensions::extensions_mut(&mut request).insert(outgoing.clone());
        let mut waiting = Waiting { peer: self.service.peer(), outgoing, id: None };
        let answer = async {
            let handle = self
                .service
                .send_request_with_option(request, PeerRequestOptions::no_options())
                .await?;
            waiting.id = Some(handle.id.clone());
            handle.await_response().await
        };
        let answer = answer.await;
        waiting.id = None;
        match answer {
            Ok(ServerResult::CustomResult(CustomResult(Value::String(text))))
                if text.len() <= outgoing.cap.amount =>
            {
                Json::parse(&text)
                    .map_err(|why| Fault::Unreadable(format!("its result is refused: {why}")))
            }
            Ok(_) => Err(over_cap()),
            Err(ServiceError::McpError(error)) => Err(of_rpc(error)),
            Err(ServiceError::TransportSend(error)) => Err(of_transport(error)),
            Err(_) => Err(outgoing.unanswered(self.wire.ending())),
        }
    }
}

/// Tells the server if its answer is no longer waited for.
struct Waiting<'a> {
    peer: &'a Peer<RoleClient>,
    outgoing: &'a Outgoing,
    id: Option<RequestId>,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.outgoing.withdraw();
        if let (Some(id), Ok(runtime)) = (self.id.take(), Handle::try_current()) {
            self.outgoing.abandoned.cancel();
            let peer = self.peer.clone();
            runtime.spawn(async move {
                peer.notify_cancelled(CancelledNotificationParam::new(Some(id), None)).await
            });
        }
    }
}

fn of_rpc(ErrorData { code, message, .. }: ErrorData) -> Fault {
    Fault::Rpc { code: code.0, message: message.into_owned() }
}

fn of_transport(DynamicTransportError { error, .. }: DynamicTransportError) -> Fault {
    error.downcast().map_or_else(|error| Fault::Lost(error.to_string()), |fault| *fault)
}

/// Why a server does not get what it has asked for.
pub fn refusal_of(wanted: &str) -> String {
    format!("the tool asks for {wanted}, and a run has no person or model to give it")
}

/// A client that offers a server nothing.
struct Unattended(Arc<Inbox>);

impl Service<RoleClient> for Unattended {
    async fn handle_request(
        &self,
        request: ServerRequest,
        _: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        if let ServerRequest::PingRequest(_) = request {
            return Ok(ClientResult::empty(()));
        }
        self.0.warn(Notice::Request);
        let method = serde_json::to_value(&request).unwrap_or_default()["method"].take();
        Err(ErrorData::new(
            ErrorCode::METHOD_NOT_FOUND,
            refusal_of(method.as_str().unwrap_or_default()),
            None,
        ))
    }

    async fn handle_notification(
        &self,
        _: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }

    fn get_info(&self) -> InitializeRequestParams {
        let stepwell = Implementation::new("stepwell", env!("CARGO_PKG_VERSION"));
        InitializeRequestParams::new(ClientCapabilities::default(), stepwell)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }
}
