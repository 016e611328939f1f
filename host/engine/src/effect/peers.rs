//! What a process keeps between its calls to others: HTTP clients, tokens and MCP sessions.

use std::sync::Arc;

use stepwell_rules::base::Json;

use stepwell_rules::base::units::Span;
use stepwell_rules::effect::http::HttpGrant;
use stepwell_rules::effect::mcp::{McpGrant, Transport};
use stepwell_rules::effect::{ErrorCode, Refusal};
use url::Url;

use super::Unopened;
use super::http::{Clients, Connections, Target};
use super::mcp::{Connection, Servers};
use super::oauth::{Token, Tokens};
use super::secrets::SecretValues;
use crate::Settings;

/// Loading a plan and executing its runs share them, so that a server is started once for both.
pub struct Peers {
    pub(super) settings: Arc<Settings>,
    pub(super) clients: Arc<Clients>,
    tokens: Tokens,
    servers: Servers,
}

impl Peers {
    pub fn new(settings: Arc<Settings>) -> Self {
        let clients = Arc::new(Clients::new(&settings));
        let (tokens, servers) =
            (Tokens::new(settings.clone(), clients.clone()), Servers::new(settings.clone()));
        Self { settings, clients, tokens, servers }
    }

    /// The token of the grant with this name if it takes one, and the secrets with these `names`.
    pub(super) async fn credentials(
        &self,
        name: &str,
        grant: Option<&HttpGrant>,
        names: &[String],
    ) -> Result<(Option<Arc<Token>>, SecretValues), Unopened> {
        let token = match grant {
            Some(grant) => self.tokens.get(name, grant).await?,
            None => None,
        };
        let secrets = SecretValues::fetch(names, &self.settings.secrets, &self.tokens.known());
        secrets.check_lengths().map_err(Unopened::Secret)?;
        Ok((token, secrets))
    }

    /// Gives the secrets too, which must be struck from all that comes back.
    pub(super) async fn connect(
        &self,
        name: &str,
        grant: &McpGrant,
        names: &[String],
        connections: Connections,
    ) -> Result<(Connection, SecretValues), Unopened> {
        let mut may_renew = grant.remote().is_some_and(|remote| remote.oauth.is_some());
        loop {
            let (token, secrets) = self.credentials(name, grant.remote(), names).await?;
            let connected = match &grant.transport {
                Transport::Local(local) => self.servers.local(name, grant, local, &secrets).await,
                Transport::Remote(remote) => match Target::new(
                    &self.clients,
                    remote,
                    Url::clone,
                    &secrets,
                    token,
                    connections,
                )
                .await
                {
                    Ok(target) => self.servers.remote(name, grant, target).await,
                    Err(why) => Err(why),
                },
            };
            match connected {
                Ok(connection) => return Ok((connection, secrets)),
                Err(Unopened::Refused(Refusal { code: ErrorCode::Denied, .. })) if may_renew => {
                    may_renew = false
                }
                Err(why) => return Err(secrets.redact_unopened(why)),
            }
        }
    }

    /// The definitions of a server's tools, without the secrets with these `names`.
    pub async fn list_tools(
        &self,
        name: &str,
        grant: &McpGrant,
        names: &[String],
    ) -> Result<Vec<Json>, String> {
        let (connection, secrets) = self
            .connect(name, grant, names, Connections::Fresh)
            .await
            .map_err(|why| match why {
                Unopened::Secret(why) => why,
                Unopened::Refused(refusal) => refusal.message,
            })?;
        let cap = self.settings.caps.tool_list;
        let late = |_| {
            format!(
                "it has not ended the list within its `start-timeout` of {}",
                Span(grant.start_timeout)
            )
        };
        let listed = tokio::time::timeout(grant.start_timeout, connection.list_tools(cap))
            .await
            .map_err(late)?;
        let redacted = |tool: Json| Json::parse(&secrets.redact_text(tool.as_str())).ok();
        Ok(listed
            .map_err(|why| secrets.redact_text(why))?
            .into_iter()
            .filter_map(redacted)
            .collect())
    }
}
