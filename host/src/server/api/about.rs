//! About the server itself.

use axum::extract::State;
use axum::{Extension, Json};
use http::StatusCode;
use serde_json::{Value, json};

use crate::control::{Control, WorkerReport};
use crate::server::Shared;
use crate::server::access::Access;
use crate::server::failure::{Answer, Failure};

/// It needs no token, so it tells nothing and costs the store nothing.
pub async fn health(State(Shared { app, .. }): State<Shared>) -> Answer<Value> {
    match app.worker.is_leaving() {
        true => Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the server is draining")),
        false => Ok(Json(json!({ "ok": true }))),
    }
}

pub async fn session(control: Control, Extension(access): Extension<Access>) -> Json<Value> {
    Json(json!({
        "read_only": access == Access::ReadOnly,
        "store": control.store.location().to_string(),
        "version": env!("CARGO_PKG_VERSION"),
    }))
}

pub async fn plans(State(Shared { app, .. }): State<Shared>) -> Answer<Vec<String>> {
    Ok(Json(app.plans.names()?))
}

pub async fn workers(control: Control) -> Answer<Vec<WorkerReport>> {
    Ok(Json(control.workers().await?))
}
