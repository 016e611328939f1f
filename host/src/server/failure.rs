//! Why a request was not carried out, as a status and a message.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::header::WWW_AUTHENTICATE;
use http::{HeaderValue, StatusCode};
use serde_json::json;

use crate::base::caps::{self, OverCap};
use crate::base::json::JsonError;
use crate::base::text;
use crate::control::{Forbidden, Mistake};
use crate::run::Objection;

/// What a handler gives.
pub type Answer<T> = Result<Json<T>, Failure>;

#[derive(Debug)]
pub struct Failure {
    status: StatusCode,
    message: String,
}

impl Failure {
    /// A message may quote the request, so it is cut.
    pub fn new(status: StatusCode, message: impl AsRef<str>) -> Self {
        Self { status, message: text::clip(message.as_ref(), caps::MESSAGE_BYTES).into_owned() }
    }

    /// The request cannot be read.
    pub fn malformed(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// It can be read, but what it says will not do.
    pub fn invalid(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
    }

    /// A field of its body that may hold any JSON is too large or too deep.
    pub fn over_cap(field: &str, error: &JsonError) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, format!("`{field}` is refused: {error}"))
    }
}

/// Whatever is not known to be the caller's mistake is the host's fault.
impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        let message = format!("{error:#}");
        let status = match error.downcast_ref() {
            Some(Mistake::Unknown(_)) => StatusCode::NOT_FOUND,
            Some(Mistake::Invalid(_)) => StatusCode::UNPROCESSABLE_ENTITY,
            Some(Mistake::Taken(_)) => StatusCode::CONFLICT,
            None if error.is::<OverCap>() => StatusCode::PAYLOAD_TOO_LARGE,
            None => {
                tracing::error!("a request failed: {}", text::escape(&message));
                StatusCode::INTERNAL_SERVER_ERROR
            }
        };
        Self::new(status, message)
    }
}

impl From<Forbidden> for Failure {
    fn from(Forbidden(why): Forbidden) -> Self {
        Self::new(StatusCode::CONFLICT, why)
    }
}

impl From<Objection> for Failure {
    fn from(objection: Objection) -> Self {
        match objection {
            Objection::Invalid(why) => Self::invalid(why),
            Objection::Forbidden(why) => Forbidden(why).into(),
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(json!({ "error": self.message }))).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
