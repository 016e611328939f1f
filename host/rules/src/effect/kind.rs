//! What every kind of effect must say about its grants and its calls.

use std::fmt::Display;
use std::ops::RangeInclusive;

use bytes::Bytes;

use super::answer::{Head, Impact};
use super::delivery::{Delivery, Recovery};
use super::request_head::RequestHead;
use super::secret_text::SecretText;
use crate::base::Digest;
use crate::words;

words! {
    /// What an effect reaches.
    Kind {
        Http = "http",
        File = "file",
        Command = "command",
        Mcp = "mcp",
    }
}

impl Kind {
    /// The statuses that an operator can give an effect of this kind.
    pub fn statuses(self) -> RangeInclusive<u16> {
        match self {
            Self::Http | Self::File => 200..=599,
            Self::Command => 0..=255,
            Self::Mcp => 0..=1,
        }
    }
}

/// A grant of one kind. It displays all that it allows, in a line.
pub trait GrantRules: Display {
    fn delivery(&self) -> Option<&Delivery>;

    /// All of its text that may hold a secret.
    fn texts(&self) -> Vec<&SecretText>;

    /// The answer that a step gets when an operator says that its effect happened.
    fn answer_given(&self, status: Option<u16>, body: Bytes) -> (Head, Bytes, Impact);
}

/// A call of one kind, which a grant has allowed.
pub trait CallRules {
    fn kind(&self) -> Kind;

    fn recovery(&self) -> Recovery;

    /// Whether it is committed before and after it is made. Besides writes, that is a POST or a
    /// command under `repeat = "safe"`: it may cost money, and its key must never go out with other
    /// bytes.
    fn needs_intent(&self) -> bool;

    fn body(&self) -> Bytes;

    /// Equal for two calls exactly if the step asked for the same thing. It is stored, so what
    /// goes into it is part of the store's format.
    fn fingerprint(&self, grant_name: &[u8]) -> Digest;

    /// The call in one line, with no secret in it.
    fn summary(&self) -> String;

    /// What is sent under a key.
    fn head(&self, key: Digest) -> RequestHead;
}
