//! A person's consent: the code flow, with PKCE.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Error, Result, bail, ensure};
use oauth2::{
    AuthUrl, AuthorizationCode, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl,
};
use stepwell_rules::base::names;
use stepwell_rules::effect::Grant;

use url::Url;

use super::endpoint::Endpoint;
use super::saved::SavedToken;
use crate::Settings;
use crate::effect::Unopened;
use crate::effect::http::Clients;
use crate::os::threads::blocking_here;

/// A login that waits for the person's browser to come back.
pub struct Login {
    /// Where the person gives their consent.
    pub url: Url,
    /// The name of the secret that the result becomes.
    pub secret: String,
    endpoint: Endpoint,
    redirect: RedirectUrl,
    state: CsrfToken,
    verifier: PkceCodeVerifier,
}

impl Login {
    /// Begins a login for one of a plan's grants. The server sends the browser back to `redirect`.
    pub fn begin(
        grants: &BTreeMap<String, Grant>,
        name: &str,
        redirect: Url,
        settings: &Settings,
    ) -> Result<Self> {
        let help = || names::suggest(name, grants.keys().map(String::as_str));
        let grant = grants
            .get(name)
            .with_context(|| format!("the plan has no grant or server `{name}`; {}", help()))?;
        let (Some(http), Some(oauth)) = (grant.http(), grant.oauth()) else {
            bail!("the grant `{name}` has no `oauth`, so it needs no login");
        };
        let (Some(auth_url), Some(secret)) = (oauth.auth_url.clone(), oauth.refresh_token.clone())
        else {
            bail!(
                "the `oauth` of the grant `{name}` has no `auth-url`; add one if the service needs a person's consent"
            );
        };
        let (clients, settings) = (Arc::new(Clients::new(settings)), Arc::new(settings.clone()));
        let (endpoint, redirect) =
            (Endpoint::new(name, http, oauth, settings, clients), RedirectUrl::from_url(redirect));
        let client = endpoint
            .client()
            .map_err(Error::msg)?
            .set_auth_uri(AuthUrl::new(auth_url)?)
            .set_redirect_uri(redirect.clone());
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let request = client
            .authorize_url(CsrfToken::new_random)
            .add_scopes(endpoint.scopes())
            .set_pkce_challenge(challenge);
        let (url, state) = oauth
            .params
            .iter()
            .fold(request, |request, (key, value)| request.add_extra_param(key, value))
            .url();
        Ok(Self { url, secret, endpoint, redirect, state, verifier })
    }

    /// Whether an address that a browser has asked for belongs to this login.
    pub fn is_answered_by(&self, address: &Url) -> bool {
        address.query_pairs().any(|(key, value)| key == "state" && value == **self.state.secret())
    }

    /// Turns the address that the browser came back with into a refresh token, and gives the file
    /// in which that is saved.
    pub async fn finish(self, address: &Url) -> Result<PathBuf> {
        ensure!(self.is_answered_by(address), "that address is not the answer to this login");
        let Self { secret, endpoint, redirect, verifier, .. } = self;
        let mut query: HashMap<_, _> = address.query_pairs().into_owned().collect();
        let Some(code) = query.remove("code") else {
            let why = ["error", "error_description"].map(|key| query.remove(key));
            bail!(
                "the server has refused the login: {}",
                why.into_iter().flatten().collect::<Vec<_>>().join(": ")
            );
        };
        let folder = endpoint
            .settings
            .saved_secrets
            .as_ref()
            .context("there is no folder for secrets; set STEPWELL_SECRETS_DIR")?;
        let unwritable = || format!("cannot save the secret {secret} in {}", folder.display());
        let saved = blocking_here(|| SavedToken::lock(folder, &secret)).with_context(unwritable)?;

        let client = endpoint.client().map_err(Error::msg)?.set_redirect_uri(redirect);
        let request =
            client.exchange_code(AuthorizationCode::new(code)).set_pkce_verifier(verifier);
        let issued = endpoint.read(request.request_async(&endpoint).await, &[]).map_err(
            |error| match error {
                Unopened::Secret(why) => Error::msg(why),
                Unopened::Refused(refusal) => refusal.into(),
            },
        )?;
        let token = issued.refresh.context(
            "the server gave no refresh token; most want the scope `offline_access`, or params = { access_type = \"offline\" }",
        )?;
        blocking_here(|| saved.replace(&token)).with_context(unwritable)
    }
}
