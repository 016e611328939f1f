//! The parts of a request, as handlers take them. Each refuses with a [`Failure`].

use anyhow::Context;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use http::StatusCode;
use http::request::Parts;
use serde::de::DeserializeOwned;

use super::Shared;
use super::connection::Peer;
use super::failure::Failure;
use super::fields::Reason;
use crate::base::names;
use crate::control::Control;
use crate::run::RunId;

pub const ACTOR_HEADER: &str = "X-Stepwell-Actor";

/// For a handler that only looks.
impl FromRequestParts<Shared> for Control {
    type Rejection = Failure;

    async fn from_request_parts(_: &mut Parts, shared: &Shared) -> Result<Self, Failure> {
        Ok(shared.app.control.clone())
    }
}

/// Whoever sent the request, as `NAME@api:ADDRESS`. The name is their own word.
pub struct Caller(Control);

impl Caller {
    pub fn because(self, reason: Option<Reason>) -> Control {
        Control { reason: reason.map(|reason| reason.0), ..self.0 }
    }
}

impl FromRequestParts<Shared> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, shared: &Shared) -> Result<Self, Failure> {
        let refused = |why: &str| Failure::malformed(format!("{ACTOR_HEADER} is refused: {why}"));
        let name = match parts.headers.get(ACTOR_HEADER).filter(|name| !name.is_empty()) {
            Some(name) => {
                str::from_utf8(name.as_bytes()).map_err(|_| refused("it is not UTF-8"))?
            }
            None => "anonymous",
        };
        names::check_label(name).map_err(|why| refused(&why))?;
        let Peer(address) = parts.extensions.get().context("the request has no peer")?;
        Ok(Self(Control { actor: format!("{name}@api:{address}"), ..shared.app.control.clone() }))
    }
}

/// The run that the path names.
pub struct NamedRun(pub RunId);

impl FromRequestParts<Shared> for NamedRun {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, shared: &Shared) -> Result<Self, Failure> {
        let unknown =
            |why| Failure::new(StatusCode::NOT_FOUND, format!("no run has such a name: {why}"));
        let typed = Path::<String>::from_request_parts(parts, shared).await;
        let Path(typed) = typed.map_err(|_| unknown("it is not UTF-8".to_owned()))?;
        if typed.contains('\0') {
            return Err(unknown("it has a NUL".to_owned()));
        }
        Ok(Self(shared.app.control.find(&typed).await?))
    }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<Shared> for Query<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &Shared) -> Result<Self, Failure> {
        match axum::extract::Query::try_from_uri(&parts.uri) {
            Ok(query) => Ok(Self(query.0)),
            Err(rejection) => Err(Failure::malformed(reword("the query", &rejection.body_text()))),
        }
    }
}

/// A JSON object, whatever the content type says. No body at all counts as `{}`.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Shared> for Body<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &Shared) -> Result<Self, Failure> {
        // It has been received already, within its caps.
        let bytes = axum::body::to_bytes(request.into_body(), usize::MAX).await;
        let bytes = bytes.context("cannot read the body")?;
        let object = match bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&bytes).trim_ascii()
        {
            [] => b"{}",
            object @ [b'{', ..] => object,
            _ => return Err(Failure::malformed("the body must be a JSON object")),
        };
        match axum::Json::from_bytes(object) {
            Ok(body) => Ok(Self(body.0)),
            Err(why) => Err(Failure::new(why.status(), reword("the body", &why.body_text()))),
        }
    }
}

/// Keeps the field and the cause from one of axum's rejections, and drops its preamble.
fn reword(part: &str, rejection: &str) -> String {
    let cause = rejection.split_once(": ").map_or(rejection, |(_, cause)| cause);
    format!("{part} is refused: {cause}")
}
