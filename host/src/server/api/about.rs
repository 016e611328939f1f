//! About the server itself.

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use http::StatusCode;
use prometheus_client::encoding::prometheus_text;
use schemars::JsonSchema;
use serde::Serialize;
use stepwell_engine::Stepwell;
use stepwell_engine::operator::{Role, WorkerReport};

use crate::server::access::{Access, Holder};
use crate::server::app::Shared;
use crate::server::error::{Answer, ApiError};
use crate::server::permission::Permission;

#[derive(Serialize, JsonSchema)]
pub struct Health {
    ok: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Session {
    /// That of a named token, or of a person who has signed in.
    name: Option<String>,
    /// The widest, for a person who has several.
    role: Role,
    /// What all of the roles allow.
    may: Vec<Permission>,
    /// The only plans that the token reaches, if not all.
    plans: Option<Vec<String>>,
    read_only: bool,
    store: String,
    version: &'static str,
}

/// It needs no token, so it tells nothing and costs the store nothing.
pub async fn health(State(Shared { app, .. }): State<Shared>) -> Answer<Health> {
    match app.worker.is_leaving() {
        true => Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "the server is draining")),
        false => Ok(Json(Health { ok: true })),
    }
}

pub async fn session(stepwell: Stepwell, Extension(access): Extension<Access>) -> Json<Session> {
    let role = access.roles.last().copied().unwrap_or(Role::Viewer);
    Json(Session {
        name: match access.holder {
            Holder::Named(name) | Holder::SignedIn(name) => Some(name),
            Holder::Unnamed => None,
        },
        role,
        may: Permission::ALL.into_iter().filter(|it| it.is_given_by(&access.roles)).collect(),
        plans: stepwell.plans().map(<[_]>::to_vec),
        read_only: role == Role::Viewer,
        store: stepwell.location().to_string(),
        version: env!("CARGO_PKG_VERSION"),
    })
}

pub async fn metrics(State(Shared { app, .. }): State<Shared>) -> Result<Response, ApiError> {
    let text = app.metrics.render(&app.stepwell).await?;
    Ok(([(http::header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text).into_response())
}

pub async fn events(
    State(Shared { feed, .. }): State<Shared>,
    stepwell: Stepwell,
) -> Result<Response, ApiError> {
    feed.stream(stepwell).await
}

pub async fn plans(
    State(Shared { app, .. }): State<Shared>,
    stepwell: Stepwell,
) -> Answer<Vec<String>> {
    Ok(Json(app.plans.names(&stepwell)?))
}

pub async fn workers(stepwell: Stepwell) -> Answer<Vec<WorkerReport>> {
    Ok(Json(stepwell.workers().await?))
}
