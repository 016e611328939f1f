//! HTTP calls.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::header::{CONTENT_ENCODING, CONTENT_LENGTH, HeaderMap, HeaderName, HeaderValue};
use reqwest::{RequestBuilder, Response};
use stepwell_rules::base::caps::Cap;
use stepwell_rules::base::units::Span;
use stepwell_rules::effect::http::{HttpCall, HttpGrant};
use stepwell_rules::effect::{ErrorCode, Head, Refusal};
use stepwell_rules::run::Effect;
use url::Url;

use self::clients::read_authorities;
use self::compression::Compression;
use super::channel::{Channel, Sent, Unopened};
use super::oauth::Token;
use super::secrets::SecretValues;
use crate::Settings;
use crate::os::threads::blocking;

mod clients;
mod compression;
mod target;

pub use self::clients::Clients;
pub(super) use self::clients::{Connections, root_cause};
pub(super) use self::target::{Target, Unanswered};

pub async fn open(
    clients: &Clients,
    call: &HttpCall,
    effect: &Effect,
    secrets: &SecretValues,
    token: Option<Arc<Token>>,
    cap: Cap,
) -> Result<Box<dyn Channel>, Unopened> {
    let destination = |base: &Url| call.destination(base);
    let target =
        Target::new(clients, &call.grant, destination, secrets, token, Connections::of(effect))
            .await?;
    let key = call.carries_key().then_some(effect.key);
    let mut request = target.request(call.method.clone(), call.headers.clone(), key);
    if call.carries_key() {
        // Some servers insist on a length, which the client leaves out for an empty body.
        request = request.header(CONTENT_LENGTH, call.body.len());
    }
    if !call.body.is_empty() {
        request = request.body(call.body.clone());
    }
    let timeout = call.grant.delivery.timeout;
    Ok(Box::new(Exchange { request: Some(request), target, timeout, cap, is_unauthorized: false }))
}

pub fn check_grant(grant: &HttpGrant, settings: &Settings) -> Result<(), String> {
    grant.ca_file.iter().try_for_each(|file| read_authorities(file, settings.caps.plan).map(drop))
}

pub(super) fn header_pairs(headers: &HeaderMap) -> Vec<(String, String)> {
    let pair = |(name, value): (&HeaderName, &HeaderValue)| {
        (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
    };
    headers.iter().map(pair).collect()
}

struct Exchange {
    request: Option<RequestBuilder>,
    target: Target,
    timeout: Duration,
    cap: Cap,
    is_unauthorized: bool,
}

#[async_trait]
impl Channel for Exchange {
    async fn send(&mut self) -> Sent {
        let Some(request) = self.request.take() else {
            return Sent::Never(Refusal::new(ErrorCode::Failed, "the request was already sent"));
        };
        let timeout = self.timeout;
        let exchange = async {
            let response = request.send().await?;
            self.is_unauthorized = response.status() == 401;
            self.target.note_answer(response.status().as_u16());
            self.receive(response).await
        };
        match tokio::time::timeout(timeout, exchange).await {
            Ok(Ok(answered)) => answered,
            Ok(Err(error)) => match self.target.unanswered(error) {
                Unanswered::Never(refusal) => Sent::Never(refusal),
                Unanswered::Lost(why) => Sent::Lost(why),
            },
            Err(_) => Sent::Lost(format!(
                "no answer came within the grant's timeout of {}",
                Span(timeout)
            )),
        }
    }

    fn wants_new_credentials(&self, renewals: u32) -> bool {
        self.is_unauthorized && self.target.wants_new_token(renewals)
    }
}

impl Exchange {
    async fn receive(&self, mut response: Response) -> reqwest::Result<Sent> {
        let status = response.status().as_u16();
        let impact = self.target.impact_of(status);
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
        let head = Head::Http { status, headers: header_pairs(headers) };
        Ok(Sent::Answered { head, body: body.into(), impact })
    }
}
