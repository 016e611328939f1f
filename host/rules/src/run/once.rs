//! What `once` makes of a step, and what the store tells one that asks for its value.

use serde::{Deserialize, Serialize};

use super::CallResult;
use crate::plan::OnceValue;

/// A step's `once` value, and how it stands to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Once {
    #[serde(flatten)]
    pub value: OnceValue,
    /// Whether it is the step that is run for that value.
    pub has_claim: bool,
    /// The handle of the run whose result it has taken over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reused_from: Option<String>,
}

impl From<OnceValue> for Once {
    fn from(value: OnceValue) -> Self {
        Self { value, has_claim: false, reused_from: None }
    }
}

/// What a step that asks for its `once` value is told.
#[derive(Clone, Debug, PartialEq)]
pub enum Claim {
    Granted,
    /// A step in the run with this handle has it. A message follows when that step has ended.
    Taken {
        by: String,
    },
    Settled {
        by: String,
        result: CallResult,
    },
    /// Waiting would never end. These calls each wait for the next, and the last for this one.
    Circle(Vec<String>),
}
