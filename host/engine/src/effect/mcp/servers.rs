//! The sessions of this process. Each begins when it is first needed, and again once it has ended.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use stepwell_rules::base::Digest;
use stepwell_rules::base::units::Span;
use stepwell_rules::effect::command::CommandGrant;
use stepwell_rules::effect::mcp::McpGrant;
use stepwell_rules::effect::{ErrorCode, Refusal};
use tokio::process::Command;

use super::Connection;
use super::link::{Fault, Inbox};
use super::local::Process;
use super::remote::{Remote, Route};
use super::session::{Server, Session, Wire};
use crate::Settings;
use crate::effect::http::Target;
use crate::effect::secrets::SecretValues;
use crate::effect::{Unopened, command};

/// A session, which all who need it wait for together.
type Beginning = Shared<BoxFuture<'static, Result<Arc<Session>, Fault>>>;

pub struct Servers {
    settings: Arc<Settings>,
    /// By a hash of the server as plans give it, each with a hash of the secrets that it got.
    sessions: Mutex<HashMap<Digest, (Digest, Beginning)>>,
}

enum Start {
    Local(Box<Command>),
    Remote(Route),
}

impl Servers {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings, sessions: Mutex::default() }
    }

    pub async fn local(
        &self,
        name: &str,
        grant: &McpGrant,
        local: &CommandGrant,
        secrets: &SecretValues,
    ) -> Result<Connection, Unopened> {
        let command =
            command::of_grant(&self.settings, local, &self.settings.server_variables, secrets)?;
        let given = Digest::of(format!("{:?}", command.as_std()));
        Ok(Connection {
            session: self.session(name, grant, given, Start::Local(command.into())).await?,
            route: None,
        })
    }

    pub async fn remote(
        &self,
        name: &str,
        grant: &McpGrant,
        target: Target,
    ) -> Result<Connection, Unopened> {
        let (given, route) = (Digest::of(target.url.as_str()), Route::new(target));
        Ok(Connection {
            session: self.session(name, grant, given, Start::Remote(route.clone())).await?,
            route: Some(route),
        })
    }

    fn session(&self, name: &str, grant: &McpGrant, secrets: Digest, start: Start) -> Beginning {
        let (key, mut sessions) =
            (Digest::of(format!("{name} {:?}", grant.transport)), self.sessions.lock());
        sessions.retain(|_, (_, session)| {
            session.peek().is_none_or(|begun| begun.as_ref().is_ok_and(|it| it.is_open()))
        });
        if let Some((_, session)) = sessions.get(&key).filter(|(own, _)| *own == secrets) {
            return session.clone();
        }
        let session = begin(name.to_owned(), start, grant.start_timeout, self.settings.clone())
            .boxed()
            .shared();
        // A task of its own, so that a pause of the run that has asked first holds up no other.
        tokio::spawn(session.clone().map(drop));
        sessions.insert(key, (secrets, session.clone()));
        session
    }
}

async fn begin(
    name: String,
    start: Start,
    patience: Duration,
    settings: Arc<Settings>,
) -> Result<Arc<Session>, Fault> {
    let (inbox, received) = Inbox::new(&name);
    let server = match start {
        Start::Local(command) => Server::Local(
            Process::start(*command, &settings.helper, inbox.clone())
                .await
                .map_err(Fault::Unsent)?,
        ),
        Start::Remote(route) => Server::Remote(Remote::new(route, inbox.clone())),
    };
    let wire = Wire { server: server.into(), inbox, received: Arc::new(received.into()) };
    let begun = tokio::time::timeout(patience, Session::begin(wire.clone())).await;
    let late = |_| {
        Fault::Lost(wire.explain(&format!(
            "the server was not ready within its `start-timeout` of {}",
            Span(patience)
        )))
    };
    begun.map_err(late)?.map(Arc::new)
}

/// Whatever has become of a handshake, no call was sent.
impl From<Fault> for Unopened {
    fn from(fault: Fault) -> Self {
        Self::Refused(match fault {
            Fault::Unsent(refusal) => refusal,
            Fault::Http { status: 401 | 403, .. } => {
                Refusal::new(ErrorCode::Denied, fault.to_string())
            }
            _ => Refusal::new(ErrorCode::Unreachable, fault.to_string()),
        })
    }
}
