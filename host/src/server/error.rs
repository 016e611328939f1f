//! Why a request was not carried out, as a status and a message.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::header::WWW_AUTHENTICATE;
use http::{HeaderValue, StatusCode};
use schemars::JsonSchema;
use serde::Serialize;
use stepwell_rules::base::caps::{self, OverCap};
use stepwell_rules::base::json::JsonError;
use stepwell_rules::base::text;
use stepwell_rules::run::Objection;

/// What a handler gives.
pub type Answer<T> = Result<Json<T>, ApiError>;

/// Why it was not done.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Error")]
pub struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    #[serde(rename = "error")]
    message: String,
}

impl ApiError {
    /// A message may quote the request, so it is cut.
    pub fn new(status: StatusCode, message: impl AsRef<str>) -> Self {
        Self { status, message: text::clip(message.as_ref(), caps::MESSAGE_BYTES).into_owned() }
    }

    pub fn adding(self, remark: &str) -> Self {
        Self::new(self.status, format!("{}; {remark}", self.message))
    }

    /// The request cannot be read.
    pub fn malformed(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// It is not known who has sent it.
    pub fn unauthorized(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, message)
    }

    /// Its sender may not do this.
    pub fn forbidden(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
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
impl From<anyhow::Error> for ApiError {
    fn from(error: anyhow::Error) -> Self {
        let message = format!("{error:#}");
        let status = match error.downcast_ref() {
            Some(objection) => status_of(objection),
            None if error.is::<OverCap>() || error.is::<JsonError>() => {
                StatusCode::PAYLOAD_TOO_LARGE
            }
            None => {
                tracing::error!("a request failed: {}", text::escape(&message));
                StatusCode::INTERNAL_SERVER_ERROR
            }
        };
        Self::new(status, message)
    }
}

impl From<Objection> for ApiError {
    fn from(objection: Objection) -> Self {
        Self::new(status_of(&objection), objection.to_string())
    }
}

fn status_of(objection: &Objection) -> StatusCode {
    match objection {
        Objection::Forbidden(_) => StatusCode::CONFLICT,
        Objection::NotAllowed(_) => StatusCode::FORBIDDEN,
        Objection::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
        Objection::Unknown(_) => StatusCode::NOT_FOUND,
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(&self)).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
