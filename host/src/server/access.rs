//! Who may look, and who may act.

use std::env;

use anyhow::{Result, ensure};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::StatusCode;
use http::header::AUTHORIZATION;
use stepwell_rules::base::Digest;
use subtle::ConstantTimeEq;

use super::error::ApiError;

const FULL: &str = "STEPWELL_TOKEN";
const READ_ONLY: &str = "STEPWELL_READ_TOKEN";

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    ReadOnly,
    Full,
}

/// What tells one token's calls from another's. It is the same after a restart.
#[derive(Clone)]
pub struct Bearer(pub String);

/// Only their hashes are compared, so that the time it takes does not even tell their length.
#[derive(Clone)]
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

    fn access_of(&self, token: &str) -> Option<Access> {
        let given = Digest::of(token);
        let is = |known: Digest| bool::from(known.0.ct_eq(&given.0));
        match (is(self.full), self.read_only.is_some_and(is)) {
            (true, _) => Some(Access::Full),
            (false, true) => Some(Access::ReadOnly),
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

/// Lets a request pass if its token allows it, with its [`Access`] attached.
pub async fn guard(
    State(tokens): State<Tokens>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let unauthorized = |why: &str| ApiError::new(StatusCode::UNAUTHORIZED, why);
    let token = bearer(&request)
        .ok_or_else(|| unauthorized("a token is needed; send `Authorization: Bearer TOKEN`"))?;
    let access = tokens.access_of(token).ok_or_else(|| {
        unauthorized(
            "the token is wrong; use STEPWELL_TOKEN, or the file that the server's log names",
        )
    })?;
    if access == Access::ReadOnly && !request.method().is_safe() {
        let why = format!("this token is read-only; to act, use {FULL}");
        return Err(ApiError::new(StatusCode::FORBIDDEN, why));
    }
    let bearer =
        if tokens.is_made_up { "made up".to_owned() } else { Digest::of(token).to_string() };
    request.extensions_mut().insert(Bearer(format!("token {bearer}")));
    request.extensions_mut().insert(access);
    Ok(next.run(request).await)
}

fn bearer(request: &Request) -> Option<&str> {
    let (scheme, token) = request.headers().get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
