//! The real network, file system and programs.

use std::sync::Arc;

use async_trait::async_trait;
use stepwell_rules::base::Digest;
use stepwell_rules::effect::{Action, Call, Grant};
use stepwell_rules::run::Effect;

use super::channel::{Channel, Outside, Unopened};
use super::counted::Counted;
use super::file::Files;
use super::oauth::{self, Tokens};
use super::redact::Redacting;
use super::secrets::SecretValues;
use super::{command, http};
use crate::Settings;

pub struct World {
    settings: Arc<Settings>,
    clients: Arc<http::Clients>,
    tokens: Tokens,
    files: Arc<Files>,
}

impl World {
    pub fn new(settings: Arc<Settings>, files: Arc<Files>) -> Self {
        let clients = Arc::new(http::Clients::new(&settings));
        Self { tokens: Tokens::new(settings.clone(), clients.clone()), clients, files, settings }
    }
}

#[async_trait]
impl Outside for World {
    async fn open(&self, call: &Call, effect: &Effect) -> Result<Box<dyn Channel>, Unopened> {
        let Self { settings, clients, tokens, files } = self;
        let token = match &call.action {
            Action::Http(http) => tokens.get(&call.grant, &http.grant).await?,
            Action::File(_) | Action::Command(_) => None,
        };
        let _under_way = if call.needs_intent() {
            Some(settings.suspension.effects.begin().await)
        } else {
            None
        };
        let secrets = SecretValues::fetch(&call.secrets, &settings.secrets, &tokens.known());
        secrets.check_lengths().map_err(Unopened::Secret)?;
        let opened = match &call.action {
            Action::Http(http) => {
                http::open(clients, http, effect, &secrets, token, call.cap).await
            }
            Action::File(file) => {
                files.open(file, effect.key, call.cap).await.map_err(Unopened::Refused)
            }
            Action::Command(command) => {
                command::open(settings, command, effect.key, &secrets, call.cap)
            }
        };
        Ok(Box::new(Counted { channel: Redacting::wrap(opened, secrets)?, _under_way }))
    }

    async fn staged_witness(&self, call: &Call, key: Digest) -> Option<String> {
        let Action::File(file) = &call.action else { return None };
        self.files.staged_witness(file, key).await
    }
}

/// Fails if this machine lacks a file that a grant names.
pub fn check_grant(grant: &Grant, settings: &Settings) -> Result<(), String> {
    match grant {
        Grant::Http(grant) => http::check_grant(grant, settings),
        Grant::Dir(_) => Ok(()),
        Grant::Command(grant) => command::check_grant(grant, settings),
    }
}

/// Fails if this process cannot find a secret that a grant uses.
pub fn check_secrets(grant: &Grant, settings: &Settings) -> Result<(), String> {
    let refresh_token = grant.oauth().and_then(|oauth| oauth.refresh_token.as_deref());
    refresh_token.map(|name| oauth::refresh_token(name, settings)).transpose()?;
    let names = grant.secrets().into_iter().filter(|&name| Some(name) != refresh_token);
    let names: Vec<_> = names.map(str::to_owned).collect();
    let secrets = SecretValues::fetch(&names, &settings.secrets, &[]);
    names.iter().try_for_each(|name| secrets.get(name).map(drop)).and(secrets.check_lengths())
}
