//! HTTP calls. The client never retries or redirects by itself, so one send is one request.

use std::error::Error;
use std::sync::OnceLock;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use reqwest::header::{ACCEPT_ENCODING, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder, Response, redirect, retry};

use super::secrets::Secrets;
use super::{Channel, Sent, Unopened};
use crate::base::units::Span;
use crate::base::{Digest, caps};
use crate::ledger::call::{HttpCall, Refusal};
use crate::plan::{self, HttpGrant};
use crate::run::{ErrorCode, Head, Impact};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Shorter than any usual server's keep-alive. A write on a connection that the server is just
/// closing would be in doubt for no good reason.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

/// Made on first use. The two are apart because loading the system's certificates is slow, and
/// fails on a machine that has none.
#[derive(Default)]
pub struct Clients {
    plain: OnceLock<Client>,
    secure: OnceLock<Client>,
}

impl Clients {
    pub fn open(&self, call: &HttpCall, key: Digest) -> Result<Box<dyn Channel>, Unopened> {
        let grant = &call.grant;
        let secrets = Secrets::fetch(&call.secrets);
        let base = grant.url.fill(|name| secrets.get(name)).map_err(Unopened::Secret)?;
        let base = plan::parse_grant_url(&base)
            .map_err(|why| Unopened::Secret(format!("with its secret, the grant's URL {why}")))?;

        let mut headers = call.headers.clone();
        for (name, value) in &grant.headers {
            let value = value.fill(|name| secrets.get(name)).map_err(Unopened::Secret)?;
            let (Ok(name), Ok(mut value)) =
                (HeaderName::try_from(name), HeaderValue::try_from(value))
            else {
                let why = format!(
                    "a secret in the header `{name}` holds a line break or control character"
                );
                return Err(Unopened::Secret(why));
            };
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        if !secrets.is_empty() {
            // A compressed echo of a secret could not be redacted.
            headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }

        let client = self.client(base.scheme() == "https").map_err(|error| {
            let why = format!("cannot set up HTTPS: {}", root_cause(&error));
            Unopened::Refused(Refusal::new(ErrorCode::Unreachable, why))
        })?;
        let mut request =
            client.request(call.method.clone(), call.destination(&base)).headers(headers);
        if call.carries_key() {
            request = request.header(&grant.key_header, key.to_string());
            // Some servers insist on a length, which the client leaves out for an empty body.
            request = request.header(reqwest::header::CONTENT_LENGTH, call.body.len());
        }
        if !call.body.is_empty() {
            request = request.body(call.body.clone());
        }
        let peer = secrets.redact_text(match grant.url.plain() {
            Some(_) => base.origin().ascii_serialization(),
            None => "the grant's URL".to_owned(),
        });
        Ok(Box::new(Exchange { request: Some(request), grant: grant.clone(), peer, secrets }))
    }

    fn client(&self, secure: bool) -> reqwest::Result<&Client> {
        let slot = if secure { &self.secure } else { &self.plain };
        if let Some(client) = slot.get() {
            return Ok(client);
        }
        let builder = Client::builder()
            .user_agent(concat!("stepwell/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            .no_proxy()
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT);
        let client = if secure { builder } else { builder.tls_certs_only([]) }.build()?;
        Ok(slot.get_or_init(|| client))
    }
}

struct Exchange {
    request: Option<RequestBuilder>,
    grant: HttpGrant,
    /// What to call the target in an error.
    peer: String,
    secrets: Secrets,
}

#[async_trait]
impl Channel for Exchange {
    async fn send(&mut self) -> Sent {
        let Some(request) = self.request.take() else {
            return Sent::Never(Refusal::new(ErrorCode::Failed, "the request was already sent"));
        };
        let exchange = async { self.receive(request.send().await?).await };
        let Ok(result) = tokio::time::timeout(self.grant.timeout, exchange).await else {
            let timeout = Span(self.grant.timeout);
            return Sent::Lost(format!("no answer came within the grant's timeout of {timeout}"));
        };
        result.unwrap_or_else(|error| {
            let (unconnected, unbuilt) = (error.is_connect(), error.is_builder());
            let why = self.secrets.redact_text(root_cause(&error.without_url()));
            match (unconnected, unbuilt) {
                (true, _) => {
                    let why = format!("cannot connect to {}: {why}", self.peer);
                    Sent::Never(Refusal::new(ErrorCode::Unreachable, why))
                }
                (_, true) => Sent::Never(Refusal::new(ErrorCode::Invalid, why)),
                _ => Sent::Lost(format!("the connection was lost before the answer: {why}")),
            }
        })
    }
}

impl Exchange {
    async fn receive(&self, mut response: Response) -> reqwest::Result<Sent> {
        let status = response.status().as_u16();
        let impact = Impact::of_status(status, &self.grant.no_effect);
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            if let Err(over) = caps::BODY.check("its body", body.len() + chunk.len()) {
                let why = format!("the request was answered {status}, but {over}");
                let head = Refusal::new(ErrorCode::Unreadable, why).into_head();
                return Ok(Sent::Answered { head, body: Bytes::new(), impact });
            }
            body.extend_from_slice(&chunk);
        }
        let header = |(name, value): (&HeaderName, &HeaderValue)| {
            (self.secrets.redact_text(name.as_str()), self.secrets.redact_text(value.as_bytes()))
        };
        let head = Head::Http { status, headers: response.headers().iter().map(header).collect() };
        Ok(Sent::Answered { head, body: self.secrets.redact(body).into(), impact })
    }
}

/// The innermost cause. The layers above it only say that a request failed.
fn root_cause(error: &reqwest::Error) -> String {
    let chain = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}
