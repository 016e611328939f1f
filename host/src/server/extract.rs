//! The parts of a request, as handlers take them. Each refuses with a [`ApiError`].

use anyhow::Context;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use http::StatusCode;
use http::request::Parts;
use serde::de::DeserializeOwned;
use stepwell_engine::Stepwell;
use stepwell_rules::base::caps::HostCaps;
use stepwell_rules::base::names;
use stepwell_rules::run::{Actor, RunId};

use super::access::{Access, Holder};
use super::app::Shared;
use super::connection::Peer;
use super::error::ApiError;
use super::fields::Reason;

pub const ACTOR_HEADER: &str = "X-Stepwell-Actor";

pub fn access_of(parts: &Parts) -> Result<&Access, ApiError> {
    Ok(parts.extensions.get().context("the request has no token")?)
}

/// For a handler that only looks.
impl FromRequestParts<Shared> for Stepwell {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &Shared) -> Result<Self, ApiError> {
        Ok(access_of(parts)?.stepwell.clone())
    }
}

/// Whoever sent the request, for a handler that acts.
pub struct Caller(Stepwell);

impl Caller {
    pub fn caps(&self) -> &HostCaps {
        &self.0.loader().settings().caps
    }

    pub fn because(self, reason: Option<Reason>) -> Stepwell {
        self.0.because(reason.map(|reason| reason.0))
    }
}

impl FromRequestParts<Shared> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &Shared) -> Result<Self, ApiError> {
        let &Peer(address) = parts.extensions.get().context("the request has no peer")?;
        let access = access_of(parts)?;
        let actor = match &access.holder {
            Holder::Named(name) => Actor::Token(name, address),
            Holder::SignedIn(name) => Actor::Person(name, address),
            Holder::Unnamed => Actor::Shared(given_name(parts)?, address),
        };
        let traceparent = parts.headers.get("traceparent").and_then(|value| value.to_str().ok());
        Ok(Self(access.stepwell.clone().acting_as(actor.to_string()).under_span(traceparent)))
    }
}

fn given_name(parts: &Parts) -> Result<&str, ApiError> {
    let refused = |why: &str| ApiError::malformed(format!("{ACTOR_HEADER} is refused: {why}"));
    let Some(name) = parts.headers.get(ACTOR_HEADER).filter(|name| !name.is_empty()) else {
        return Ok("anonymous");
    };
    let name = str::from_utf8(name.as_bytes()).map_err(|_| refused("it is not UTF-8"))?;
    names::check_label(name).map(|()| name).map_err(|why| refused(&why))
}

/// The run that the path names.
pub struct NamedRun(pub RunId);

impl FromRequestParts<Shared> for NamedRun {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, shared: &Shared) -> Result<Self, ApiError> {
        let unknown =
            |why| ApiError::new(StatusCode::NOT_FOUND, format!("no run has such a name: {why}"));
        let typed = Path::<String>::from_request_parts(parts, shared).await;
        let Path(typed) = typed.map_err(|_| unknown("it is not UTF-8".to_owned()))?;
        if typed.contains('\0') {
            return Err(unknown("it has a NUL".to_owned()));
        }
        Ok(Self(access_of(parts)?.stepwell.find(&typed).await?))
    }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<Shared> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &Shared) -> Result<Self, ApiError> {
        match axum::extract::Query::try_from_uri(&parts.uri) {
            Ok(query) => Ok(Self(query.0)),
            Err(rejection) => Err(ApiError::malformed(reword("the query", &rejection.body_text()))),
        }
    }
}

/// A JSON object, whatever the content type says. No body at all counts as `{}`.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Shared> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &Shared) -> Result<Self, ApiError> {
        // It has been received already, within its caps.
        let bytes = axum::body::to_bytes(request.into_body(), usize::MAX).await;
        let bytes = bytes.context("cannot read the body")?;
        let object = match bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&bytes).trim_ascii()
        {
            [] => b"{}",
            object @ [b'{', ..] => object,
            _ => return Err(ApiError::malformed("the body must be a JSON object")),
        };
        match axum::Json::from_bytes(object) {
            Ok(body) => Ok(Self(body.0)),
            Err(why) => Err(ApiError::new(why.status(), reword("the body", &why.body_text()))),
        }
    }
}

/// Keeps the field and the cause from one of axum's rejections, and drops its preamble.
fn reword(part: &str, rejection: &str) -> String {
    let cause = rejection.split_once(": ").map_or(rejection, |(_, cause)| cause);
    format!("{part} is refused: {cause}")
}
