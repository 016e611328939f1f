//! What a model's code has called so far. If the code fails, the model is told of that.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{CallResult, Reason, Ticket, ToolCall, Trouble};
use crate::base::text;

/// So many calls are kept one by one, each with so many bytes of its input and of its result.
const LISTED: usize = 50;
const BYTES: usize = 160;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CallsMade {
    /// How many calls of each tool came before those that are listed.
    earlier: BTreeMap<String, u64>,
    calls: VecDeque<CallMade>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct CallMade {
    ticket: Ticket,
    tool: String,
    input: String,
    outcome: String,
}

impl CallsMade {
    pub(super) fn add(&mut self, ticket: Ticket, ToolCall { tool, input }: &ToolCall) {
        if let Some(oldest) = (self.calls.len() == LISTED).then(|| self.calls.pop_front()).flatten()
        {
            // The names are the model's, and so are not bounded by the plan.
            let is_known = self.earlier.len() < LISTED || self.earlier.contains_key(&oldest.tool);
            *self
                .earlier
                .entry(if is_known { oldest.tool } else { "other tools".to_owned() })
                .or_default() += 1;
        }
        let (tool, input) = (brief(tool), brief(input.as_ref().map_or("", |input| input.as_str())));
        self.calls.push_back(CallMade { ticket, tool, input, outcome: "has not ended".to_owned() });
    }

    pub(super) fn end(&mut self, ticket: Ticket, result: &CallResult) {
        if let Some(call) = self.calls.iter_mut().find(|call| call.ticket == ticket) {
            call.outcome = match result {
                Ok(output) => format!("gave {}", brief(output.as_str())),
                Err(failure) => format!("failed: {}", brief(&failure.message)),
            };
        }
    }

    /// The failure that its caller gets in place of this one.
    pub(super) fn added_to(&self, trouble: Trouble) -> Trouble {
        let reason = trouble.data.as_ref().and_then(|data| data.part().member("reason")?.string());
        let data =
            json!({ "reason": reason.as_deref().unwrap_or(trouble.reason.as_str()), "made": self });
        Trouble { reason: Reason::Error, data: Some(data.into()), ..trouble }
    }
}

fn brief(text: &str) -> String {
    text::clip(text, BYTES).into_owned()
}

/// A limit that the code has run into is its failure, and no cause to stop the run.
pub(super) fn as_failure_of_code(trouble: &mut Trouble) {
    if let reason @ (Reason::OutOfFuel | Reason::Memory | Reason::Limit | Reason::Timeout) =
        trouble.reason
    {
        (trouble.reason, trouble.data) = (Reason::Error, Some(json!({ "reason": reason }).into()));
    }
}
