//! The gateway on stdin and stdout.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use anyhow::{Context, Result};
use rmcp::model::{
    ClientJsonRpcMessage, GetExtensions, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
};
use rmcp::service::ServerInitializeError;
use rmcp::transport::Transport;
use rmcp::{RoleServer, ServiceExt};
use stepwell_engine::json_rpc::{Line, Lines, id_in_fragment};
use tokio::io::Stdin;

use super::exchange::{Caller, Decoded, Exchange, Refusal};
use super::handler::Handler;
use super::{Calls, ENVELOPE_BYTES, Offers};

/// Is called once all of a text has been written, and not if that fails.
pub type AfterWrite = Box<dyn FnOnce() + Send>;

/// Writes a line to stdout, and does not wait for the client to read it.
type Print = fn(String, AfterWrite) -> Result<()>;

/// Serves one client until it leaves.
pub async fn serve_stdio(
    offers: Offers,
    caller: Caller,
    calls: Arc<Calls>,
    print: Print,
) -> Result<()> {
    let lines = Lines::new(tokio::io::stdin());
    let wire = Wire { offers: offers.into(), caller, lines, print, open: HashMap::new() };
    match Handler(calls).serve(wire).await {
        Ok(session) => session.waiting().await.map(drop).context("the MCP session has failed"),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(error).context("the client has not begun an MCP session"),
    }
}

struct Wire {
    offers: Arc<Offers>,
    caller: Caller,
    lines: Lines<Stdin>,
    print: Print,
    /// The requests that the client is waiting for.
    open: HashMap<RequestId, Arc<Exchange>>,
}

impl Wire {
    fn write(&mut self, message: &ServerJsonRpcMessage) -> Result<()> {
        let text = serde_json::to_string(message)?;
        let (text, receipt) = match message {
            JsonRpcMessage::Response(response) => match self.open.remove(&response.id) {
                Some(exchange) => exchange.complete(text)?,
                None => return Ok(()),
            },
            JsonRpcMessage::Error(error) => {
                error.id.as_ref().map(|id| self.open.remove(id));
                (text, None)
            }
            JsonRpcMessage::Request(_) | JsonRpcMessage::Notification(_) => (text, None),
        };
        (self.print)(text, Box::new(|| receipt.into_iter().for_each(|receipt| receipt.delivered())))
    }

    fn take_in(
        &mut self,
        Line { text, is_too_long }: Line,
        longest: usize,
    ) -> Result<Option<ClientJsonRpcMessage>, Refusal> {
        if is_too_long {
            let why = format!("it is over {longest} bytes; raise `input` under [caps]");
            return Err(Refusal::invalid(id_in_fragment(&text), why));
        }
        let Some(decoded) = Decoded::from_text(&text)? else { return Ok(None) };
        if let Some(exchange) = decoded.cancels().and_then(|id| self.open.remove(id)) {
            exchange.cancelled.cancel();
        }
        let Decoded { mut message, arguments } = decoded;
        if let JsonRpcMessage::Request(sent) = &mut message {
            if self.open.contains_key(&sent.id) {
                let id = serde_json::json!(sent.id).to_string();
                return Err(Refusal::invalid(Some(&id), "a request that is still open has its id"));
            }
            let exchange =
                Arc::new(Exchange::new(self.caller.clone(), self.offers.clone(), arguments));
            GetExtensions::extensions_mut(&mut sent.request).insert(exchange.clone());
            self.open.insert(sent.id.clone(), exchange);
        }
        Ok(Some(message))
    }
}

impl Transport<RoleServer> for Wire {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        std::future::ready(self.write(&message).map_err(io::Error::other))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let longest = self.offers.plan.plan().caps.input.amount.saturating_add(ENVELOPE_BYTES);
        loop {
            let line = self.lines.next(|| longest).await?;
            match self.take_in(line, longest) {
                Ok(None) => {}
                Ok(message) => return message,
                Err(Refusal(answer)) => (self.print)(answer, Box::new(|| {})).ok()?,
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
