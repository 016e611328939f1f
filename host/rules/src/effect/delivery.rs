//! How often a call may be made.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Rate;
use super::meter::Meter;
use super::secret_text::SecretText;
use crate::base::{Digest, names};
use crate::syntax::source::Flaw;
use crate::syntax::table::{Node, Table};
use crate::syntax::vars::Vars;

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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rate: Option<Rate>,
    /// Grants that have the same one share their rate and their holds, across plans.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rate_key: Option<String>,
    /// How long one call waits out answers of 429, before its step gets one.
    #[serde(default = "Delivery::usual_wait_limit")]
    pub retry_after_limit: Duration,
}

/// What may be done about a call whose fate is unknown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recovery {
    /// It is harmless, so do it again.
    Redo,
    /// Send it again under its key, for this long after the first send.
    Resend(Duration),
    /// Look at the file.
    Examine,
    Ask,
}

impl Delivery {
    pub(crate) const KEYS: [&str; 7] =
        ["repeat", "key-lifetime", "timeout", "meter", "rate", "rate-key", "retry-after-limit"];

    fn usual_wait_limit() -> Duration {
        Duration::from_secs(3600)
    }

    /// What the rate and the holds of a plan's grant go by.
    pub fn shared_as(&self, plan: &str, grant: &str) -> Digest {
        match &self.rate_key {
            Some(key) => Digest::of_parts([key.as_bytes()]),
            None => Digest::of_parts([plan.as_bytes(), grant.as_bytes()]),
        }
    }

    pub(crate) fn recovery(&self) -> Recovery {
        match self.repeat {
            Repeat::Ask => Recovery::Ask,
            Repeat::Keyed => Recovery::Resend(self.key_lifetime),
            Repeat::Safe => Recovery::Redo,
        }
    }

    pub(crate) fn read(table: &Table<'_>, vars: &Vars) -> Result<Self, Flaw> {
        Ok(Self {
            repeat: table.optional("repeat", repeat)?.unwrap_or(Repeat::Ask),
            key_lifetime: table
                .optional("key-lifetime", Node::duration)?
                .unwrap_or(Duration::from_secs(24 * 3600)),
            timeout: table.optional("timeout", Node::timeout)?.unwrap_or(Duration::from_secs(120)),
            meter: table.optional("meter", |node| Meter::read(node, vars))?,
            rate: table.optional("rate", |node| Rate::read(node, vars))?,
            rate_key: table
                .optional("rate-key", |node| Ok(SecretText::read(node, vars)?.to_string()))?,
            retry_after_limit: table
                .optional("retry-after-limit", Node::duration)?
                .unwrap_or_else(Self::usual_wait_limit),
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
