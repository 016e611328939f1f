//! Asks an OAuth server for tokens.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use oauth2::basic::{BasicClient, BasicErrorResponse, BasicErrorResponseType, BasicTokenResponse};
use oauth2::{
    AsyncHttpClient, AuthType, ClientId, ClientSecret, EndpointNotSet, EndpointSet, HttpRequest,
    HttpResponse, RefreshToken, RequestTokenError, Scope, TokenResponse, TokenUrl,
};
use stepwell_rules::base::text;
use stepwell_rules::effect::http::HttpGrant;
use stepwell_rules::effect::{ClientAuth, ErrorCode, OAuth, Refusal};

use super::saved::{SavedToken, refresh_token};
use crate::Settings;
use crate::effect::Unopened;
use crate::effect::http::{Clients, Connections, root_cause};
use crate::effect::secrets::SecretValues;
use crate::os::threads::blocking;

const TIMEOUT: Duration = Duration::from_secs(30);
const ANSWER_BYTES: usize = 1 << 20;

type Client =
    BasicClient<EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;

/// The token URL of one grant.
pub struct Endpoint {
    grant: String,
    pub oauth: OAuth,
    ca_file: Option<PathBuf>,
    pub settings: Arc<Settings>,
    clients: Arc<Clients>,
}

/// What a server has given.
pub struct Issued {
    pub access: String,
    /// The one to use next.
    pub refresh: Option<String>,
    pub lifetime: Option<Duration>,
}

impl Endpoint {
    pub fn new(
        name: &str,
        grant: &HttpGrant,
        oauth: &OAuth,
        settings: Arc<Settings>,
        clients: Arc<Clients>,
    ) -> Self {
        let (ca_file, grant) = (grant.ca_file.clone(), name.to_owned());
        Self { grant, oauth: oauth.clone(), ca_file, settings, clients }
    }

    fn secrets(&self, tokens: &[String]) -> SecretValues {
        let names: Vec<_> = self.oauth.secrets().map(str::to_owned).collect();
        SecretValues::fetch(&names, &self.settings.secrets, tokens)
    }

    pub fn client(&self) -> Result<Client, String> {
        let (OAuth { token_url, client_id, client_secret, client_auth, .. }, secrets) =
            (&self.oauth, self.secrets(&[]));
        let mut client = BasicClient::new(ClientId::new(client_id.fill(|name| secrets.get(name))?))
            .set_token_uri(TokenUrl::new(token_url.clone()).map_err(|why| why.to_string())?)
            .set_auth_type(match client_auth {
                ClientAuth::Basic => AuthType::BasicAuth,
                ClientAuth::Body => AuthType::RequestBody,
            });
        if let Some(secret) = client_secret {
            client =
                client.set_client_secret(ClientSecret::new(secret.fill(|name| secrets.get(name))?));
        }
        Ok(client)
    }

    pub fn scopes(&self) -> impl Iterator<Item = Scope> {
        self.oauth.scopes.iter().cloned().map(Scope::new)
    }

    /// A new access token. `rotated` is the refresh token that came with the last one.
    pub async fn fetch(&self, rotated: Option<String>) -> Result<Issued, Unopened> {
        let client = self.client().map_err(Unopened::Secret)?;
        let Some(name) = self.oauth.refresh_token.clone() else {
            let request = client.exchange_client_credentials().add_scopes(self.scopes());
            let request = self
                .oauth
                .params
                .iter()
                .fold(request, |request, (key, value)| request.add_extra_param(key, value));
            return self.read(request.request_async(self).await, &[]);
        };

        let (settings, secret) = (self.settings.clone(), name.clone());
        let (saved, token) = blocking(move || {
            let lock = |folder: &PathBuf| SavedToken::lock(folder, &secret).ok();
            let saved = settings.saved_secrets.as_ref().and_then(lock);
            let token = rotated
                .filter(|_| saved.is_none())
                .map_or_else(|| refresh_token(&secret, &settings), Ok);
            Ok((saved, token))
        })
        .await
        .map_err(|error| Unopened::Secret(error.to_string()))?;
        let used = token.map_err(|why| Unopened::Secret(why.replace("GRANT", &self.grant)))?;
        let answer = client
            .exchange_refresh_token(&RefreshToken::new(used.clone()))
            .request_async(self)
            .await;
        let mut issued = self.read(answer, std::slice::from_ref(&used))?;
        let next = issued.refresh.get_or_insert(used.clone()).clone();
        if next != used {
            let no_folder = || io::Error::other("it has no folder that it can write to");
            let replace = move || saved.ok_or_else(no_folder)?.replace(&next);
            if let Err(why) = blocking(replace).await {
                tracing::warn!(
                    "the secret {name} has been renewed, and this process cannot save it: {why}"
                );
            }
        }
        Ok(issued)
    }

    /// `sent` has the secrets of the request, besides the client's.
    pub fn read(
        &self,
        answer: Result<BasicTokenResponse, RequestTokenError<Refusal, BasicErrorResponse>>,
        sent: &[String],
    ) -> Result<Issued, Unopened> {
        let (Self { grant, oauth, .. }, secrets) = (self, || self.secrets(sent));
        let explain = |why: &str| {
            let why = secrets().redact_text(why);
            format!(
                "{} gave the grant `{grant}` no token: {}",
                oauth.token_url,
                text::clip(&why, 500)
            )
        };
        let answer = answer.map_err(|error| match error {
            RequestTokenError::Request(refusal) => {
                Unopened::Refused(Refusal { message: explain(&refusal.message), ..refusal })
            }
            RequestTokenError::ServerResponse(refusal) => Unopened::Secret(match refusal.error() {
                BasicErrorResponseType::InvalidGrant if oauth.refresh_token.is_some() => {
                    format!("{}; run `stepwell login PLAN {grant}`", explain(&refusal.to_string()))
                }
                _ => format!("{}; check its `oauth` and its secret", explain(&refusal.to_string())),
            }),
            // The parser's message may quote a token.
            RequestTokenError::Parse(..) => {
                Unopened::Secret(explain("its answer is not one of OAuth; check `token-url`"))
            }
            RequestTokenError::Other(why) => Unopened::Secret(explain(&why)),
        })?;
        Ok(Issued {
            access: answer.access_token().secret().clone(),
            refresh: answer.refresh_token().map(|token| token.secret().clone()),
            lifetime: answer.expires_in(),
        })
    }

    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, Refusal> {
        let unreachable = |why: String| Refusal::new(ErrorCode::Unreachable, why);
        let lost = |error: reqwest::Error| unreachable(root_cause(&error)).caused_by(&error);
        let mut request = reqwest::Request::try_from(request).map_err(lost)?;
        *request.timeout_mut() = Some(TIMEOUT);
        let client = self
            .clients
            .get(request.url(), false, self.ca_file.as_deref(), Connections::Fresh)
            .await?;
        let mut response = client.execute(request).await.map_err(lost)?;
        let (status, mut answer) = (response.status(), HttpResponse::default());
        if status.is_server_error() || status.as_u16() == 429 {
            return Err(unreachable(format!("it answered {status}")));
        }
        while let Some(chunk) = response.chunk().await.map_err(lost)? {
            answer.body_mut().extend(chunk);
            if answer.body().len() > ANSWER_BYTES {
                return Err(Refusal::new(ErrorCode::Limit, "its answer is larger than 1MiB"));
            }
        }
        (*answer.status_mut(), *answer.headers_mut()) = (status, response.headers().clone());
        Ok(answer)
    }
}

impl<'c> AsyncHttpClient<'c> for Endpoint {
    type Error = Refusal;
    type Future = BoxFuture<'c, Result<HttpResponse, Refusal>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(self.send(request))
    }
}
