//! Tool calls: what a round asks for, and what its caller gets.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Reason, Trouble};
use crate::base::{Digest, Json};

/// A call as a round has asked for it. Nothing in it can be trusted.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub tool: String,
    /// Or why it is not JSON that the host takes.
    pub input: Result<Json, String>,
}

impl ToolCall {
    /// The same for two calls that ask for the same.
    pub fn content(&self) -> Digest {
        let input = self.input.as_ref().map_or_else(Clone::clone, Json::canonical_text);
        Digest::of_parts([b"call", self.tool.as_bytes(), input.as_bytes()])
    }
}

pub type CallResult = Result<Json, CallFailure>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallFailure {
    pub message: String,
    pub data: Option<Json>,
}

impl CallFailure {
    /// A failure that the tool itself has no words for.
    pub(super) fn of_host(reason: &str, message: String) -> Self {
        Self { message, data: Some(json!({ "reason": reason }).into()) }
    }

    /// The trouble of a call that is not made, since this is how it ended in the run `by`.
    pub(crate) fn as_earlier(&self, by: &str) -> Trouble {
        let message = format!(
            "run {by} has made this call and may have written, so it is not made again: {}",
            self.message
        );
        Self { message, data: self.data.clone() }.into_trouble()
    }

    /// The trouble of a step whose result this is.
    pub fn into_trouble(self) -> Trouble {
        Trouble { reason: Reason::Error, message: self.message, data: self.data }
    }
}

/// The bytes of a result, as they count against the cap.
pub(super) fn weight(result: &CallResult) -> usize {
    match result {
        Ok(output) => output.as_str().len(),
        Err(CallFailure { message, data }) => {
            message.len() + data.as_ref().map_or(0, |data| data.as_str().len())
        }
    }
}

impl From<&Trouble> for CallFailure {
    fn from(Trouble { reason, message, data }: &Trouble) -> Self {
        match reason {
            Reason::Error => Self { message: message.clone(), data: data.clone() },
            _ => Self::of_host(reason.as_str(), message.clone()),
        }
    }
}
