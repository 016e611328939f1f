//! `[grants]`: named permissions for effects.

mod command;
mod http;
mod meter;
mod text;

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::command::CommandGrant;
pub use self::http::{HttpGrant, is_reserved_header, parse_grant_url, wildcard_of};
pub use self::meter::Meter;
pub(super) use self::text::read_path;
use super::source::Flaw;
use super::table::{Node, Table};
use super::vars::Vars;
use crate::base::names;

/// A permission for effects.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Grant {
    Http(HttpGrant),
    Dir(DirGrant),
    Command(CommandGrant),
}

/// Permission to use the files under a folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DirGrant {
    pub path: PathBuf,
    pub write: bool,
}

/// What may be done about a write whose fate is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Repeat {
    /// Nothing, until an operator has looked.
    Ask,
    /// Send it again under the same key.
    Keyed,
    /// Do it again, like a read.
    Safe,
}

/// What HTTP grants and command grants both say about a send.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Delivery {
    pub repeat: Repeat,
    /// How long the target remembers a key.
    pub key_lifetime: Duration,
    /// For one send, with its whole answer.
    pub timeout: Duration,
    pub meter: Option<Meter>,
}

impl Grant {
    /// A folder grant has none.
    pub fn delivery(&self) -> Option<&Delivery> {
        match self {
            Self::Http(HttpGrant { delivery, .. })
            | Self::Command(CommandGrant { delivery, .. }) => Some(delivery),
            Self::Dir(_) => None,
        }
    }

    pub fn meter(&self) -> Option<&Meter> {
        self.delivery()?.meter.as_ref()
    }

    pub fn drop_meter(&mut self) {
        if let Self::Http(HttpGrant { delivery, .. })
        | Self::Command(CommandGrant { delivery, .. }) = self
        {
            delivery.meter = None;
        }
    }

    /// The names of the secrets that this uses.
    pub fn secrets(&self) -> Vec<&str> {
        let texts: Vec<_> = match self {
            Self::Http(grant) => {
                grant.headers.iter().map(|(_, value)| value).chain([&grant.url]).collect()
            }
            Self::Command(grant) => {
                grant.env.iter().map(|(_, value)| value).chain(&grant.argv).collect()
            }
            Self::Dir(_) => Vec::new(),
        };
        texts.into_iter().flat_map(|text| text.secrets()).collect()
    }

    pub(super) fn read(node: &Node<'_>, vars: &Vars, folder: &Path) -> Result<Self, Flaw> {
        const DIR_KEYS: [&str; 2] = ["dir", "write"];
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
        let allow = |keys: &[&[&str]]| table.allow(&place, &keys.concat());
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
                table.allow(&place, &DIR_KEYS)?;
                let write = table.optional("write", Node::boolean)?.unwrap_or(false);
                Ok(Self::Dir(DirGrant { path: read_path(&dir, vars, folder)?, write }))
            }
            None => {
                allow(&[&HttpGrant::KEYS, &DIR_KEYS, &CommandGrant::KEYS, &Delivery::KEYS])?;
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
        match self {
            Self::Http(grant) => grant.fmt(f),
            Self::Command(grant) => grant.fmt(f),
            Self::Dir(DirGrant { path, write: true }) => {
                write!(f, "read, write and remove under {}", path.display())
            }
            Self::Dir(DirGrant { path, write: false }) => {
                write!(f, "read under {}", path.display())
            }
        }?;
        self.meter().iter().try_for_each(|meter| write!(f, ", {meter}"))?;
        match &self.secrets()[..] {
            [] => Ok(()),
            secrets => write!(f, ", using the secret {}", secrets.join(" and ")),
        }
    }
}

impl Delivery {
    const KEYS: [&str; 4] = ["repeat", "key-lifetime", "timeout", "meter"];

    fn read(table: &Table<'_>, vars: &Vars) -> Result<Self, Flaw> {
        Ok(Self {
            repeat: table.optional("repeat", repeat)?.unwrap_or(Repeat::Ask),
            key_lifetime: table
                .optional("key-lifetime", Node::duration)?
                .unwrap_or(Duration::from_secs(24 * 3600)),
            timeout: table.optional("timeout", Node::timeout)?.unwrap_or(Duration::from_secs(120)),
            meter: table.optional("meter", |node| Meter::read(node, vars))?,
        })
    }
}

fn repeat(node: &Node<'_>) -> Result<Repeat, Flaw> {
    match node.string()? {
        "ask" => Ok(Repeat::Ask),
        "keyed" => Ok(Repeat::Keyed),
        "safe" => Ok(Repeat::Safe),
        other => {
            let help = names::suggest(other, ["ask", "keyed", "safe"]);
            Err(node.flaw(format!("`{other}` is not a way to repeat; {help}")))
        }
    }
}
