//! What an OpenID Connect provider publishes, and the exchange of a code for a token.

use std::env;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use http_body_util::{BodyExt, Limited};
use jsonwebtoken::jwk::Jwk;
use parking_lot::Mutex;
use reqwest::{Client, RequestBuilder, redirect};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use stepwell_rules::base::text;
use tokio::time::{Instant, sleep, sleep_until};
use url::{Host, Url, form_urlencoded};

use crate::server::error::ApiError;

const TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_BYTES: usize = 1 << 20;
/// A key that the provider has withdrawn works for no longer than this.
const REFRESH: Duration = Duration::from_secs(300);
/// Anyone can send a token with an unknown key, so the provider is asked no more often than this.
const LEAST_GAP: Duration = Duration::from_secs(1);

pub struct Provider {
    issuer: String,
    pub client_id: String,
    client_secret: Option<String>,
    client: Client,
    /// It stays in use while the provider is down.
    published: Mutex<Option<Arc<Published>>>,
    /// When the provider was last asked, and what came of it.
    asked: tokio::sync::Mutex<Option<(Instant, Fetched)>>,
}

type Fetched = Result<Arc<Published>, String>;

pub struct Published {
    pub endpoints: Endpoints,
    keys: Vec<Jwk>,
}

#[derive(Deserialize)]
pub struct Endpoints {
    pub issuer: String,
    pub authorization_endpoint: String,
    token_endpoint: String,
    jwks_uri: String,
}

/// What a browser has come back from the provider with.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Code {
    code: String,
    /// That of PKCE.
    code_verifier: String,
    redirect_uri: String,
}

impl Published {
    /// A token that names no key may be signed with any.
    pub fn keys_for(&self, id: Option<&str>) -> impl Iterator<Item = &Jwk> {
        self.keys.iter().filter(move |key| id.is_none() || key.common.key_id.as_deref() == id)
    }
}

impl Provider {
    /// A provider that is down keeps no server from starting, since other tokens still work.
    pub fn start(issuer: &str, client_id: String) -> Result<Arc<Self>> {
        let client = Client::builder().redirect(redirect::Policy::none()).timeout(TIMEOUT);
        let client = match protected_url(issuer).context("--oidc-issuer is refused")?.scheme() {
            "http" => client.no_proxy().tls_certs_only([]),
            _ => client,
        };
        let secret = env::var("STEPWELL_OIDC_CLIENT_SECRET").unwrap_or_default();
        let provider = Arc::new(Self {
            issuer: issuer.trim_end_matches('/').to_owned(),
            client_id,
            client_secret: Some(secret.trim().to_owned()).filter(|secret| !secret.is_empty()),
            client: client.build()?,
            published: Mutex::default(),
            asked: Default::default(),
        });
        tokio::spawn(provider.clone().refresh_for_ever());
        Ok(provider)
    }

    async fn refresh_for_ever(self: Arc<Self>) {
        loop {
            if let Err(why) = self.refresh().await {
                tracing::warn!("{}", text::escape(&why));
            }
            sleep(REFRESH).await;
        }
    }

    /// What the provider publishes, asked for again if that lacks the key.
    pub async fn with_key(&self, id: Option<&str>) -> Result<Arc<Published>, ApiError> {
        let known = self.published.lock().clone();
        match known.filter(|known| known.keys_for(id).next().is_some()) {
            Some(known) => Ok(known),
            None => self.refresh().await.map_err(|why| ApiError::new(StatusCode::BAD_GATEWAY, why)),
        }
    }

    /// All who wait for the same turn share its answer.
    async fn refresh(&self) -> Fetched {
        let (since, mut asked) = (Instant::now(), self.asked.lock().await);
        match &*asked {
            Some((at, fetched)) if *at > since => return fetched.clone(),
            Some((at, _)) => sleep_until(*at + LEAST_GAP).await,
            None => {}
        }
        let (at, _) =
            asked.insert((Instant::now(), Err("the provider has not answered".to_owned())));
        let (at, fetched) = (*at, self.fetch().await.map(Arc::new));
        let fetched =
            fetched.map_err(|why| format!("cannot use the provider {}: {why:#}", self.issuer));
        fetched.iter().for_each(|published| *self.published.lock() = Some(published.clone()));
        asked.insert((at, fetched)).1.clone()
    }

    async fn fetch(&self) -> Result<Published> {
        let discovery =
            self.client.get(format!("{}/.well-known/openid-configuration", self.issuer));
        let endpoints: Endpoints = serde_json::from_value(answer_to(discovery).await?)?;
        let Endpoints { issuer, authorization_endpoint, token_endpoint, jwks_uri } = &endpoints;
        ensure!(
            issuer.trim_end_matches('/') == self.issuer,
            "it calls itself {issuer}; give that as --oidc-issuer"
        );
        protected_url(authorization_endpoint).and(protected_url(token_endpoint))?;
        let set = answer_to(self.client.get(protected_url(jwks_uri)?)).await?;
        // A key of an unknown kind does not spoil the others.
        let keys =
            set["keys"].as_array().into_iter().flatten().flat_map(Jwk::deserialize).collect();
        Ok(Published { endpoints, keys })
    }

    /// Gives the ID token.
    pub async fn exchange(
        &self,
        Code { code, code_verifier, redirect_uri }: Code,
    ) -> Result<String, ApiError> {
        let mut request = self.client.post(&self.with_key(None).await?.endpoints.token_endpoint);
        if let Some(secret) = &self.client_secret {
            let encoded =
                |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
            request = request.basic_auth(encoded(&self.client_id), Some(encoded(secret)));
        }
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "authorization_code")
            .append_pair("client_id", &self.client_id)
            .extend_pairs([
                ("code", code),
                ("code_verifier", code_verifier),
                ("redirect_uri", redirect_uri),
            ])
            .finish();
        let answer =
            answer_to(request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form));
        let token = answer.await.and_then(|answer| {
            Ok(answer["id_token"].as_str().context("--oidc-scope must have `openid`")?.to_owned())
        });
        token.map_err(|why| {
            ApiError::unauthorized(format!("the provider has given no token: {why:#}"))
        })
    }
}

async fn answer_to(request: RequestBuilder) -> Result<Value> {
    let response = request.send().await?;
    let (status, url) = (response.status(), response.url().clone());
    let body = Limited::new(reqwest::Body::from(response), ANSWER_BYTES).collect().await;
    match serde_json::from_slice::<Value>(&body.map_err(anyhow::Error::from_boxed)?.to_bytes()) {
        Ok(answer) if status.is_success() => Ok(answer),
        Ok(answer) => {
            let why = answer["error_description"].as_str().or(answer["error"].as_str());
            bail!("{url} has answered {status}: {}", why.unwrap_or("no cause is given"))
        }
        Err(_) => bail!("{url} has answered {status}, with no JSON"),
    }
}

/// Whoever could change what comes from it could sign in as anyone.
fn protected_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).with_context(|| format!("`{text}` is not a URL"))?;
    let is_local = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    ensure!(
        url.scheme() == "https" || (url.scheme() == "http" && is_local),
        "`{text}` must use https"
    );
    Ok(url)
}
