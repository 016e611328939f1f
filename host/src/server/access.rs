//! Who has sent a request, going by its token.

use std::env;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use futures_util::future::{BoxFuture, pending};
use futures_util::{FutureExt, StreamExt};
use http::header::AUTHORIZATION;
use stepwell_engine::Stepwell;
use stepwell_engine::operator::{Role, Token};
use stepwell_engine::os::clock;
use stepwell_rules::base::Digest;
use subtle::ConstantTimeEq;

use super::app::App;
use super::error::ApiError;
use super::oidc::{Person, expired};

const FULL: &str = "STEPWELL_TOKEN";
const READ_ONLY: &str = "STEPWELL_READ_TOKEN";

/// How often a request that stays open looks whether its token still works.
const RECHECK: Duration = Duration::from_millis(400);

/// What a request's token gives it.
#[derive(Clone)]
pub struct Access {
    pub holder: Holder,
    /// At least one, and the widest last.
    pub roles: Vec<Role>,
    /// Limited to the token's plans.
    pub stepwell: Stepwell,
    /// What tells one token's MCP calls from another's. It is the same after a restart.
    pub identity: String,
}

/// Whose a token is.
#[derive(Clone)]
pub enum Holder {
    /// Anyone's who has one of the server's own two.
    Unnamed,
    Named(String),
    /// The provider of sign-in vouches for the name.
    SignedIn(String),
}

/// The server's own tokens. Only their hashes are compared, so that the time it takes does not even
/// tell their length.
pub struct Tokens {
    full: Digest,
    read_only: Option<Digest>,
    is_made_up: bool,
}

impl Tokens {
    /// Also gives the full token, if the environment has none and it is made up.
    pub fn from_env() -> Result<(Self, Option<String>)> {
        let (full, made_up) = match token_in(FULL)? {
            Some(token) => (token, None),
            None => {
                let mut random = [0; 24];
                getrandom::fill(&mut random)?;
                let token = hex::encode(random);
                (Digest::of(&token), Some(token))
            }
        };
        let read_only = token_in(READ_ONLY)?;
        ensure!(
            read_only != Some(full),
            "{READ_ONLY} is the same as {FULL}; give it another value"
        );
        Ok((Self { full, read_only, is_made_up: made_up.is_some() }, made_up))
    }

    fn role_of(&self, given: Digest) -> Option<Role> {
        let is = |known: Digest| bool::from(known.0.ct_eq(&given.0));
        match (is(self.full), self.read_only.is_some_and(is)) {
            (true, _) => Some(Role::Operator),
            (false, true) => Some(Role::Viewer),
            (false, false) => None,
        }
    }
}

/// A token that comes from a file often brings its line end along.
fn token_in(variable: &str) -> Result<Option<Digest>> {
    let value = env::var_os(variable).unwrap_or_default();
    let token = value.as_encoded_bytes().trim_ascii();
    ensure!(
        token.iter().all(u8::is_ascii_graphic),
        "{variable} cannot be sent in a header; use ASCII letters, digits and punctuation"
    );
    Ok((!token.is_empty()).then(|| Digest::of(token)))
}

/// Lets a request pass with its [`Access`] attached, for as long as its token works.
pub async fn guard(
    State(app): State<Arc<App>>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let secret = bearer(&request).ok_or_else(|| {
        ApiError::unauthorized("a token is needed; send `Authorization: Bearer TOKEN`")
    })?;
    let (access, mut lapse) = identify(&app, secret).await?;
    request.extensions_mut().insert(access);
    let response = tokio::select! {
        response = next.run(request) => response,
        refusal = &mut lapse => return Err(refusal.adding("what this request had begun goes on")),
    };
    Ok(response.map(|body| match body.size_hint().exact() {
        Some(_) => body,
        None => Body::from_stream(body.into_data_stream().take_until(lapse)),
    }))
}

/// Ends once a token does not work any more, with the cause.
type Lapse = BoxFuture<'static, ApiError>;

async fn identify(app: &App, secret: &str) -> Result<(Access, Lapse), ApiError> {
    let (hash, stepwell) = (Digest::of(secret), app.stepwell.clone());
    if let Some(role) = app.tokens.role_of(hash) {
        let which = if app.tokens.is_made_up { "made up".to_owned() } else { hash.to_string() };
        let identity = format!("token {which}");
        Ok((
            Access { holder: Holder::Unnamed, roles: vec![role], stepwell, identity },
            pending().boxed(),
        ))
    } else if secret.starts_with(Token::PREFIX) {
        let Token { name, role, plans, .. } = working_token(&stepwell, hash).await?;
        let access = Access {
            identity: format!("named token {name}"),
            holder: Holder::Named(name),
            roles: vec![role],
            stepwell: stepwell.clone().limited_to(plans),
        };
        Ok((access, lapse(stepwell, hash).boxed()))
    } else if let (Some(oidc), Ok(header)) = (&app.oidc, jsonwebtoken::decode_header(secret)) {
        let Person { name, subject, roles, expires_at } = oidc.person(secret, header).await?;
        // The check of a JWT allows for clocks that differ, and an expiry must not.
        if expires_at <= clock::now() {
            return Err(expired());
        }
        let access = Access {
            holder: Holder::SignedIn(name),
            roles,
            stepwell,
            identity: format!("subject {subject}"),
        };
        Ok((access, clock::sleep_until(expires_at).map(|()| expired()).boxed()))
    } else {
        Err(ApiError::unauthorized(match app.tokens.is_made_up {
            true => {
                "the token is wrong; this server makes up a new one each time it starts, so use the file that its log names, or set STEPWELL_TOKEN"
            }
            false => "the token is wrong; use STEPWELL_TOKEN, or one from `stepwell token add`",
        }))
    }
}

async fn working_token(stepwell: &Stepwell, hash: Digest) -> Result<Token, ApiError> {
    let why = match stepwell.token(hash).await? {
        Some(token) if token.has_expired(clock::now()) => "has expired",
        Some(token) => return Ok(token),
        None => "is wrong, or has been revoked",
    };
    Err(ApiError::unauthorized(format!("the token {why}; get another from `stepwell token add`")))
}

/// A named token also lapses if the store cannot say that it works.
async fn lapse(stepwell: Stepwell, hash: Digest) -> ApiError {
    loop {
        tokio::time::sleep(RECHECK).await;
        if let Err(refusal) = working_token(&stepwell, hash).await {
            return refusal;
        }
    }
}

fn bearer(request: &Request) -> Option<&str> {
    let (scheme, token) = request.headers().get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
