//! What a client is told about a call. The reader is a model.

use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::json;
use stepwell_engine::Summary;
use stepwell_rules::base::Json;
use stepwell_rules::run::{Awaited, RunId, Status};

/// For a call that has started no run.
pub fn refusal(why: String) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(why)])
}

/// For a call that is given up. Only one whose server is stopping is still listened to.
pub fn abandoned(id: RunId) -> CallToolResult {
    refusal(format!(
        "The server is stopping. This call is run {id}, which goes on; do not repeat it."
    ))
}

/// The wire adds the structured content of a run that is done.
pub fn of(run: &Summary) -> CallToolResult {
    let Summary { id, status, reason, waits_for, message, output, .. } = run;
    if *status == Status::Done {
        let output = output.clone().unwrap_or_else(Json::null);
        return CallToolResult::success(vec![ContentBlock::text(output.as_str())]);
    }
    let state = match (reason, waits_for) {
        (Some(reason), _) => {
            format!("{status} ({reason}): {}", message.as_deref().unwrap_or_default())
        }
        (_, Some(Awaited::Approval)) => "held until an operator approves it".to_owned(),
        (_, Some(Awaited::Lane)) => "held, because an operator has paused its lane".to_owned(),
        (_, Some(Awaited::Signal)) => "held until it gets a signal".to_owned(),
        (_, Some(Awaited::Once)) => "held until the same call in another run has ended".to_owned(),
        _ => status.to_string(),
    };
    let outlook = match status {
        Status::Failed | Status::Cancelled => "",
        _ => "\nIt may still go on. The same call again asks after this run, and starts no other.",
    };
    let mut result = refusal(format!("This call is run {id}, which is {state}{outlook}"));
    result.structured_content =
        Some(json!({ "run": id, "status": status, "reason": reason, "waits_for": waits_for }));
    result
}
