//! A request but for its body, as people are shown it.

use serde::{Deserialize, Serialize};

use crate::base::Digest;

/// It has the name of each secret in place of its value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RequestHead {
    /// Or else what is done to a file, or that a command is run or a tool is called.
    pub method: String,
    /// Or else the file's path, the command's line or the tool's name.
    pub url: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<(String, String)>,
    /// Of the whole body.
    pub body_bytes: usize,
    /// If it has been held, a hash of the request and its grant, to which an approval is tied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seal: Option<Digest>,
}

impl RequestHead {
    /// What stands for a value that may be a credential.
    pub const HIDDEN: &str = "[hidden]";

    pub(super) fn new(method: &str, url: impl ToString) -> Self {
        Self { method: method.to_owned(), url: url.to_string(), ..Self::default() }
    }
}
