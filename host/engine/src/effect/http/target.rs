//! Where a request goes under a grant, with the grant's secrets filled in.

use std::sync::Arc;

use reqwest::header::{ACCEPT_ENCODING, CONNECTION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, RequestBuilder};
use stepwell_rules::base::Digest;
use stepwell_rules::effect::http::{HttpGrant, parse_grant_url, wildcard_of};
use stepwell_rules::effect::{ErrorCode, Impact, Refusal};
use url::Url;

use super::clients::{Clients, Connections, causes, root_cause};
use crate::effect::Unopened;
use crate::effect::oauth::Token;
use crate::effect::secrets::SecretValues;

/// The HTTP client takes no longer one.
const LONGEST_URL: usize = 65_534;

pub struct Target {
    pub url: Url,
    grant: HttpGrant,
    client: Client,
    headers: HeaderMap,
    token: Option<Arc<Token>>,
}

/// Why a request has no answer.
pub enum Unanswered {
    Never(Refusal),
    Lost(String),
}

impl Target {
    /// `destination` makes the URL from the grant's.
    pub async fn new(
        clients: &Clients,
        grant: &HttpGrant,
        destination: impl FnOnce(&Url) -> Url,
        secrets: &SecretValues,
        token: Option<Arc<Token>>,
        connections: Connections,
    ) -> Result<Self, Unopened> {
        let unusable =
            |why: &str| Unopened::Secret(format!("with its secret, the grant's URL {why}"));
        let base = grant.url.fill(|name| secrets.get(name)).map_err(Unopened::Secret)?;
        let base = parse_grant_url(&base).map_err(|why| unusable(&why))?;
        let is_wild = wildcard_of(&base).is_some();
        if is_wild && grant.url.plain().is_none() {
            return Err(unusable("has a wildcard host, which a secret URL cannot have"));
        }
        let (url, mut headers) = (destination(&base), headers(grant, secrets)?);
        if url.as_str().len() > LONGEST_URL {
            let why = format!(
                "with its grant's prefix the URL has over {LONGEST_URL} bytes; put its data in the body"
            );
            return Err(Unopened::Refused(Refusal::new(ErrorCode::Limit, why)));
        }
        if connections == Connections::Fresh {
            // The side that closes first keeps the port reserved, and ours would run out.
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        let client = clients
            .get(&url, is_wild, grant.ca_file.as_deref(), connections)
            .await
            .map_err(Unopened::Refused)?;
        Ok(Self { url, grant: grant.clone(), client, headers, token })
    }

    /// The grant's headers take the place of those in `own`.
    pub fn request(&self, method: Method, own: HeaderMap, key: Option<Digest>) -> RequestBuilder {
        let mut request = self
            .client
            .request(method, self.url.clone())
            .headers(own)
            .headers(self.headers.clone());
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.value());
        }
        if let Some(key) = key {
            request = request.header(&self.grant.key_header, key.to_string());
        }
        request
    }

    pub fn note_answer(&self, status: u16) {
        self.token.iter().for_each(|token| token.note_answer(status == 401));
    }

    pub fn impact_of(&self, status: u16) -> Impact {
        Impact::of_status(status, &self.grant.no_effect)
    }

    /// Whether a new token may mend a 401, after so many `renewals` for this call.
    pub fn wants_new_token(&self, renewals: u32) -> bool {
        self.token.as_ref().is_some_and(|token| token.is_worth_renewing(renewals))
    }

    pub fn unanswered(&self, error: reqwest::Error) -> Unanswered {
        let error = error.without_url();
        let why = root_cause(&error);
        match causes(&error).find_map(|cause| cause.downcast_ref::<Refusal>()) {
            Some(by_address_rule) => Unanswered::Never(by_address_rule.clone()),
            None if error.is_connect() => {
                let peer = match self.grant.url.plain() {
                    Some(_) => self.url.origin().ascii_serialization(),
                    None => "the grant's URL".to_owned(),
                };
                let message = format!("cannot connect to {peer}: {why}");
                Unanswered::Never(Refusal::new(ErrorCode::Unreachable, message).caused_by(&error))
            }
            None if error.is_builder() => Unanswered::Never(Refusal::new(ErrorCode::Invalid, why)),
            None => Unanswered::Lost(format!("the connection was lost before the answer: {why}")),
        }
    }
}

fn headers(grant: &HttpGrant, secrets: &SecretValues) -> Result<HeaderMap, Unopened> {
    let mut headers = HeaderMap::new();
    for (name, value) in &grant.headers {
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
