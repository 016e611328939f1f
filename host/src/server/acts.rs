//! An act begins only once all of its request is there, and then ends whatever its client does.
//!
//! A pause that was dropped halfway would leave nobody to depose a frozen worker.

use std::sync::Arc;

use anyhow::Context;
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use http::StatusCode;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use stepwell_rules::base::caps::{HostCaps, OverCap};
use tokio::sync::Semaphore;

use super::error::ApiError;

/// Clients that leave free their connections, so the cap on those does not bound the acts.
const AT_ONCE: u32 = 1024;
const BODY: &str = "the request's body";

/// The acts that are under way.
#[derive(Clone)]
pub struct Acts {
    places: Arc<Semaphore>,
    caps: HostCaps,
}

impl Acts {
    pub fn new(caps: HostCaps) -> Self {
        Self { places: Arc::new(Semaphore::new(AT_ONCE as usize)), caps }
    }

    /// Waits for them all, and lets no more begin.
    pub async fn finish(&self) {
        let _all = self.places.acquire_many(AT_ONCE).await;
        self.places.close();
    }
}

/// Gives a request that changes something a task of its own.
pub async fn detach(
    State(acts): State<Acts>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    if request.method().is_safe() {
        return Ok(next.run(request).await);
    }
    let (head, body) = request.into_parts();
    let request = Request::from_parts(head, receive(body, acts.caps).await?.into());
    let turn = acts.places.acquire_owned().await.map_err(|_| {
        ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "the server is closing, and did nothing")
    })?;
    let act = tokio::spawn(async move {
        let _turn = turn;
        next.run(request).await
    });
    Ok(act.await.context("the act did not finish")?)
}

/// Receives the body of a request that needs no token, and so may take up little memory.
pub async fn receive_short(
    State(Acts { mut caps, .. }): State<Acts>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    const BYTES: usize = 16 << 10;
    caps.api_body.amount = caps.api_body.amount.min(BYTES);
    let (head, body) = request.into_parts();
    Ok(next.run(Request::from_parts(head, receive(body, caps).await?.into())).await)
}

pub async fn receive(
    body: Body,
    HostCaps { api_body, api_wait, .. }: HostCaps,
) -> Result<Bytes, ApiError> {
    let too_large = |over: OverCap| ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, over.to_string());
    let announced = body.size_hint().lower().try_into().unwrap_or(usize::MAX);
    api_body.check(BODY, announced).map_err(too_large)?;

    let collect = Limited::new(body, api_body.amount).collect();
    match tokio::time::timeout(api_wait.duration(), collect).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            Err(too_large(api_body.passed_by(BODY)))
        }
        Ok(Err(error)) => Err(ApiError::malformed(format!("{BODY} broke off: {error}"))),
        Err(_) => {
            Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, api_wait.passed_by(BODY).to_string()))
        }
    }
}
