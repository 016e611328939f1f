//! HTTP calls.

mod clients;
mod compression;

use std::fmt::Display;
use std::sync::Arc;

use async_trait::async_trait;
use reqwest::header::{
    ACCEPT_ENCODING, CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, HeaderMap, HeaderName,
    HeaderValue,
};
use reqwest::{RequestBuilder, Response, StatusCode};
use stepwell_rules::base::caps::Cap;
use stepwell_rules::base::units::Span;
use stepwell_rules::effect::http::{HttpCall, HttpGrant, parse_grant_url, wildcard_of};
use stepwell_rules::effect::{ErrorCode, Head, Impact, Refusal};
use stepwell_rules::run::Effect;

pub use self::clients::Clients;
pub(super) use self::clients::{Connections, root_cause};
use self::clients::{causes, read_authorities};
use self::compression::Compression;
use super::oauth::Token;
use super::secrets::SecretValues;
use super::{Channel, Sent, Unopened};
use crate::Settings;
use crate::os::threads::blocking;

pub async fn open(
    clients: &Clients,
    call: &HttpCall,
    effect: &Effect,
    secrets: &SecretValues,
    token: Option<Arc<Token>>,
    cap: Cap,
) -> Result<Box<dyn Channel>, Unopened> {
    let grant = &call.grant;
    let base = grant.url.fill(|name| secrets.get(name)).map_err(Unopened::Secret)?;
    let (is_plain, unusable) = (grant.url.plain().is_some(), |why: &str| {
        Unopened::Secret(format!("with its secret, the grant's URL {why}"))
    });
    let base = parse_grant_url(&base).map_err(|why| unusable(&why))?;
    let is_wild = wildcard_of(&base).is_some();
    if is_wild && !is_plain {
        return Err(unusable("has a wildcard host, which a secret URL cannot have"));
    }
    let (url, headers) = (call.destination(&base), headers(call, secrets)?);
    let peer =
        if is_plain { url.origin().ascii_serialization() } else { "the grant's URL".to_owned() };

    // A target may close an idle connection at any moment. A write into it would be in doubt, and a
    // read that was lost once should not be lost that way again.
    let connections =
        if effect.write || effect.sends > 0 { Connections::Fresh } else { Connections::Pooled };
    let client = clients
        .get(&url, is_wild, grant.ca_file.as_deref(), connections)
        .await
        .map_err(Unopened::Refused)?;
    let mut request = client.request(call.method.clone(), url).headers(headers);
    if let Some(token) = &token {
        request = request.bearer_auth(token.value());
    }
    if connections == Connections::Fresh {
        // The side that closes first keeps the port reserved, and ours would run out.
        request = request.header(CONNECTION, "close");
    }
    if call.carries_key() {
        // Some servers insist on a length, which the client leaves out for an empty body.
        request = request
            .header(&grant.key_header, effect.key.to_string())
            .header(CONTENT_LENGTH, call.body.len());
    }
    if !call.body.is_empty() {
        request = request.body(call.body.clone());
    }
    Ok(Box::new(Exchange {
        request: Some(request),
        grant: grant.clone(),
        peer,
        cap,
        token,
        is_unauthorized: false,
    }))
}

pub fn check_grant(grant: &HttpGrant, settings: &Settings) -> Result<(), String> {
    grant.ca_file.iter().try_for_each(|file| read_authorities(file, settings.caps.plan).map(drop))
}

/// The step's headers and the grant's.
fn headers(call: &HttpCall, secrets: &SecretValues) -> Result<HeaderMap, Unopened> {
    let mut headers = call.headers.clone();
    for (name, value) in &call.grant.headers {
        let value = value.fill(|name| secrets.get(name)).map_err(Unopened::Secret)?;
        let (Ok(name), Ok(mut value)) =
            (HeaderName::try_from(name), HeaderValue::from_bytes(value.as_bytes()))
        else {
            return Err(Unopened::Secret(format!(
                "a secret in the header `{name}` holds a line break or control character"
            )));
        };
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    if !secrets.is_empty() {
        // A step must not ask for a coding that the host cannot look into.
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    }
    Ok(headers)
}

struct Exchange {
    request: Option<RequestBuilder>,
    grant: HttpGrant,
    /// What to call the target in an error.
    peer: String,
    cap: Cap,
    token: Option<Arc<Token>>,
    is_unauthorized: bool,
}

#[async_trait]
impl Channel for Exchange {
    async fn send(&mut self) -> Sent {
        let Some(request) = self.request.take() else {
            return Sent::Never(Refusal::new(ErrorCode::Failed, "the request was already sent"));
        };
        let timeout = self.grant.delivery.timeout;
        let exchange = async {
            let response = request.send().await?;
            self.is_unauthorized = response.status() == StatusCode::UNAUTHORIZED;
            self.token.iter().for_each(|token| token.note_answer(self.is_unauthorized));
            self.receive(response).await
        };
        match tokio::time::timeout(timeout, exchange).await {
            Ok(answered) => answered.unwrap_or_else(|error| self.unanswered(error.without_url())),
            Err(_) => Sent::Lost(format!(
                "no answer came within the grant's timeout of {}",
                Span(timeout)
            )),
        }
    }

    fn wants_new_token(&self, renewals: u32) -> bool {
        self.is_unauthorized
            && self.token.as_ref().is_some_and(|token| token.is_worth_renewing(renewals))
    }
}

impl Exchange {
    async fn receive(&self, mut response: Response) -> reqwest::Result<Sent> {
        let status = response.status().as_u16();
        let impact = Impact::of_status(status, &self.grant.no_effect);
        let unreadable = |why: &dyn Display| {
            Ok(Sent::unreadable(&format!("the request was answered {status}"), why, impact))
        };
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            if let Err(over) = self.cap.check("its body", body.len() + chunk.len()) {
                return unreadable(&over);
            }
            body.extend_from_slice(&chunk);
        }
        let (headers, most) = (response.headers_mut(), self.cap.amount);
        if let Some(compression) = Compression::of(headers).filter(|_| !body.is_empty()) {
            body = match blocking(move || compression.undo(body, most)).await {
                Ok(content) if content.len() <= most => content,
                Ok(_) => return unreadable(&self.cap.passed_by("its decompressed body")),
                Err(error) => {
                    return unreadable(&format!("its body cannot be decompressed: {error}"));
                }
            };
            headers.remove(CONTENT_ENCODING);
            headers.remove(CONTENT_LENGTH);
        }
        let header = |(name, value): (&HeaderName, &HeaderValue)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
        };
        let head = Head::Http { status, headers: headers.iter().map(header).collect() };
        Ok(Sent::Answered { head, body: body.into(), impact })
    }

    fn unanswered(&self, error: reqwest::Error) -> Sent {
        let why = root_cause(&error);
        match causes(&error).find_map(|cause| cause.downcast_ref::<Refusal>()) {
            Some(by_address_rule) => Sent::Never(by_address_rule.clone()),
            None if error.is_connect() => Sent::Never(
                Refusal::new(
                    ErrorCode::Unreachable,
                    format!("cannot connect to {}: {why}", self.peer),
                )
                .caused_by(&error),
            ),
            None if error.is_builder() => Sent::Never(Refusal::new(ErrorCode::Invalid, why)),
            None => Sent::Lost(format!("the connection was lost before the answer: {why}")),
        }
    }
}
