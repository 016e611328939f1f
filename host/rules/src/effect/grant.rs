//! `[grants]`: named permissions for effects.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::OAuth;
use super::answer::{Head, Impact};
use super::command::CommandGrant;
use super::delivery::Delivery;
use super::file::DirGrant;
use super::http::HttpGrant;
use super::kind::{GrantRules, Kind};
use super::mcp::{McpGrant, Transport};
use super::meter::Meter;
use super::secret_text::SecretText;
use crate::syntax::source::Flaw;
use crate::syntax::table::Node;
use crate::syntax::vars::Vars;

/// A permission for effects.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Grant {
    Http(HttpGrant),
    Dir(DirGrant),
    Command(CommandGrant),
    /// An entry of `[servers]`.
    Mcp(McpGrant),
}

impl Grant {
    fn rules(&self) -> &dyn GrantRules {
        match self {
            Self::Http(grant) => grant,
            Self::Dir(grant) => grant,
            Self::Command(grant) => grant,
            Self::Mcp(grant) => grant,
        }
    }

    /// A folder grant has none.
    pub fn delivery(&self) -> Option<&Delivery> {
        self.rules().delivery()
    }

    pub fn meter(&self) -> Option<&Meter> {
        self.delivery()?.meter.as_ref()
    }

    /// Lifts what depends on other runs: the meter, the rate, and the waiting that a 429 asks for.
    pub fn isolate(&mut self) {
        if let Self::Http(HttpGrant { delivery, .. })
        | Self::Command(CommandGrant { delivery, .. })
        | Self::Mcp(McpGrant {
            transport:
                Transport::Local(CommandGrant { delivery, .. })
                | Transport::Remote(HttpGrant { delivery, .. }),
            ..
        }) = self
        {
            (delivery.meter, delivery.rate) = (None, None);
            delivery.retry_after_limit = Duration::ZERO;
        }
    }

    /// What it says about HTTP, if it uses that.
    pub fn http(&self) -> Option<&HttpGrant> {
        match self {
            Self::Http(grant) => Some(grant),
            Self::Mcp(grant) => grant.remote(),
            Self::Dir(_) | Self::Command(_) => None,
        }
    }

    pub fn server(&self) -> Option<&McpGrant> {
        if let Self::Mcp(grant) = self { Some(grant) } else { None }
    }

    pub fn oauth(&self) -> Option<&OAuth> {
        self.http()?.oauth.as_deref()
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Http(_) => Kind::Http,
            Self::Dir(_) => Kind::File,
            Self::Command(_) => Kind::Command,
            Self::Mcp(_) => Kind::Mcp,
        }
    }

    pub(crate) fn can_write(&self) -> bool {
        match self {
            Self::Http(grant) => {
                grant.methods.iter().any(|method| !["GET", "HEAD"].contains(&&**method))
            }
            Self::Dir(grant) => grant.write,
            Self::Command(_) | Self::Mcp(_) => true,
        }
    }

    /// The names of the secrets that this uses.
    pub fn secrets(&self) -> Vec<&str> {
        let own = self.rules().texts().into_iter().flat_map(SecretText::secrets);
        own.chain(self.oauth().into_iter().flat_map(OAuth::secrets)).collect()
    }

    pub(crate) fn answer_given(&self, status: Option<u16>, body: Bytes) -> (Head, Bytes, Impact) {
        self.rules().answer_given(status, body)
    }

    /// Reads an entry of `[grants]`, which may also have `other_keys`.
    pub(crate) fn read(
        node: &Node<'_>,
        other_keys: &[&str],
        vars: &Vars,
        folder: &Path,
    ) -> Result<Self, Flaw> {
        let table = node.table()?;
        let place = format!("the grant `{}`", node.key);
        let mut kinds =
            table.entries().filter(|entry| ["http", "dir", "command"].contains(&entry.key));
        let (kind, second) = (kinds.next(), kinds.next());
        if let Some(second) = second {
            return Err(
                second.flaw("a grant has one of `http`, `dir` and `command`; split this in two")
            );
        }
        let allow = |keys: &[&[&str]]| table.allow(&place, &[&keys.concat(), other_keys].concat());
        match kind {
            Some(url @ Node { key: "http", .. }) => {
                allow(&[&HttpGrant::KEYS, &Delivery::KEYS])?;
                HttpGrant::read(&table, &url, vars, folder).map(Self::Http)
            }
            Some(argv @ Node { key: "command", .. }) => {
                allow(&[&CommandGrant::KEYS, &Delivery::KEYS])?;
                CommandGrant::read(&table, &argv, vars, folder).map(Self::Command)
            }
            Some(dir) => {
                allow(&[&DirGrant::KEYS])?;
                DirGrant::read(&table, &dir, vars, folder).map(Self::Dir)
            }
            None => {
                allow(&[&HttpGrant::KEYS, &DirGrant::KEYS, &CommandGrant::KEYS, &Delivery::KEYS])?;
                Err(node.flaw(format!(
                    "{place} needs http = \"URL\", dir = \"FOLDER\" or command = [\"PROGRAM\"]"
                )))
            }
        }
    }
}

/// All that it allows, in a line.
impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.rules().fmt(f)?;
        self.delivery().and_then(|it| it.rate).iter().try_for_each(|rate| write!(f, ", {rate}"))?;
        self.meter().iter().try_for_each(|meter| write!(f, ", {meter}"))?;
        match &self.secrets()[..] {
            [] => Ok(()),
            secrets => write!(f, ", using the secret {}", secrets.join(" and ")),
        }
    }
}
