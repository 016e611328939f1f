//! What the console needs to sign a person in. These routes take no token.

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Serialize;

use crate::server::app::Shared;
use crate::server::error::{Answer, ApiError};
use crate::server::extract::Body;
use crate::server::oidc::Code;

#[derive(Serialize, JsonSchema)]
pub struct SignIn {
    /// Set if the server has an OpenID Connect provider.
    provider: Option<Provider>,
}

#[derive(Serialize, JsonSchema)]
struct Provider {
    authorization_endpoint: String,
    client_id: String,
    scope: String,
}

pub async fn offer(State(Shared { app, .. }): State<Shared>) -> Answer<SignIn> {
    let Some(oidc) = &app.oidc else { return Ok(Json(SignIn { provider: None })) };
    let published = oidc.provider.with_key(None).await?;
    let provider = Provider {
        authorization_endpoint: published.endpoints.authorization_endpoint.clone(),
        client_id: oidc.provider.client_id.clone(),
        scope: oidc.scope.clone(),
    };
    Ok(Json(SignIn { provider: Some(provider) }))
}

#[derive(Serialize, JsonSchema)]
pub struct SignedIn {
    token: String,
}

/// The server makes the exchange, since it may have a secret and the page may reach no other site.
pub async fn finish(
    State(Shared { app, .. }): State<Shared>,
    Body(code): Body<Code>,
) -> Answer<SignedIn> {
    let absent = || ApiError::invalid("this server has no --oidc-issuer; sign in with a token");
    let oidc = app.oidc.as_ref().ok_or_else(absent)?;
    let token = oidc.provider.exchange(code).await?;
    let header = jsonwebtoken::decode_header(&token)
        .map_err(|_| ApiError::unauthorized("the provider's token is no signed JWT"))?;
    oidc.person(&token, header).await?;
    Ok(Json(SignedIn { token }))
}
