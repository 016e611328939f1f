//! Named tokens for the API.

#![allow(missing_docs, reason = "a plain field goes by its name")]

use serde::Serialize;
use stepwell_rules::base::Timestamp;
use stepwell_rules::words;

words! {
    /// What a caller of the API may do.
    Role {
        /// Looks.
        Viewer = "viewer",
        /// Also starts runs, signals them, and calls tools over MCP.
        Starter = "starter",
        /// Looks, approves and denies.
        Approver = "approver",
        /// Does all of that, and every other act.
        Operator = "operator",
    }
}

/// A token, without its secret. The store has only the hash of that.
#[derive(Clone, Debug, Serialize)]
pub struct Token {
    pub name: String,
    pub role: Role,
    /// The only plans that it reaches, if not all.
    pub plans: Option<Vec<String>>,
    #[serde(serialize_with = "Timestamp::as_text")]
    pub created_at: Timestamp,
    #[serde(serialize_with = "Timestamp::as_optional_text")]
    pub expires_at: Option<Timestamp>,
}

impl Token {
    /// What every secret starts with, so that a scanner can find one that has leaked.
    pub const PREFIX: &str = "stw_";

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|at| at <= now)
    }
}
