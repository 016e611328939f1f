//! The real network, file system and programs.

use std::sync::Arc;

use async_trait::async_trait;
use stepwell_rules::base::Digest;
use stepwell_rules::effect::mcp::Transport;
use stepwell_rules::effect::{Action, Call, Grant};
use stepwell_rules::run::Effect;

use super::channel::{Channel, Outside, Unopened};
use super::counted::Counted;
use super::file::Files;
use super::http::Connections;
use super::oauth;
use super::peers::Peers;
use super::redact::Redacting;
use super::secrets::SecretValues;
use super::{command, http};
use crate::Settings;
use crate::os::suspension::UnderWay;

pub struct World {
    pub peers: Arc<Peers>,
    pub files: Arc<Files>,
}

#[async_trait]
impl Outside for World {
    async fn open(&self, call: &Call, effect: &Effect) -> Result<Box<dyn Channel>, Unopened> {
        let (Self { peers, files }, Call { grant, secrets: names, cap, .. }) = (self, call);
        let (opened, secrets, _under_way) = match &call.action {
            Action::Http(http) => {
                let (token, secrets) = peers.credentials(grant, Some(&http.grant), names).await?;
                let under_way = self.begin(call).await;
                (
                    http::open(&peers.clients, http, effect, &secrets, token, *cap).await,
                    secrets,
                    under_way,
                )
            }
            Action::File(file) => {
                let ((_, secrets), under_way) =
                    (peers.credentials(grant, None, names).await?, self.begin(call).await);
                (
                    files.open(file, effect.key, *cap).await.map_err(Unopened::Refused),
                    secrets,
                    under_way,
                )
            }
            Action::Command(command) => {
                let (_, secrets) = peers.credentials(grant, None, names).await?;
                (
                    command::open(&peers.settings, command, effect.key, &secrets, *cap),
                    secrets,
                    self.begin(call).await,
                )
            }
            Action::Mcp(mcp) => {
                let (server, secrets) =
                    peers.connect(grant, &mcp.grant, names, Connections::of(effect)).await?;
                (Ok(server.open(mcp, effect.key, *cap)), secrets, self.begin(call).await)
            }
        };
        Ok(Box::new(Counted { channel: Redacting::wrap(opened, secrets)?, _under_way }))
    }

    async fn staged_witness(&self, call: &Call, key: Digest) -> Option<String> {
        let Action::File(file) = &call.action else { return None };
        self.files.staged_witness(file, key).await
    }
}

impl World {
    /// Comes after all that may take long, since Ctrl-Z waits for what is under way.
    async fn begin(&self, call: &Call) -> Option<UnderWay> {
        if call.needs_intent() {
            Some(self.peers.settings.suspension.effects.begin().await)
        } else {
            None
        }
    }
}

/// Fails if this machine lacks a file that a grant names.
pub fn check_grant(grant: &Grant, settings: &Settings) -> Result<(), String> {
    match grant {
        Grant::Http(grant) => http::check_grant(grant, settings),
        Grant::Dir(_) => Ok(()),
        Grant::Command(grant) => command::check_grant(grant, settings),
        Grant::Mcp(server) => match &server.transport {
            Transport::Local(grant) => command::check_grant(grant, settings),
            Transport::Remote(grant) => http::check_grant(grant, settings),
        },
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
