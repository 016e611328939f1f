//! Mistakes in a valid plan that are sure to fail a step which reaches them.

use bytes::Bytes;
use serde_json::Value;
use stepwell_rules::effect::file::FileOp;
use stepwell_rules::effect::{Repeat, Request};
use stepwell_rules::plan::{Checked, STD, Task};
use stepwell_rules::syntax::Rendered;

/// The calls of built-in steps that the plan spells out, and that their grants refuse or spoil.
pub fn refused_calls(checked: &Checked) -> Vec<String> {
    let objection = |task: &Task, input: &Rendered| {
        let permits = checked.plan.permits(&task.grants);
        let grant = match permits.permit(request_of(task, input)?) {
            Ok(call) => call.grant,
            Err(refusal) => {
                return Some(format!("{} will be refused: {}", task.uses(), refusal.message));
            }
        };
        let delivery = checked.plan.grants.get(&grant)?.delivery()?;
        match task.is_agent() {
            true if delivery.repeat != Repeat::Safe => Some(format!(
                "std.agent cannot ask again after a bad reply, unless the grant `{grant}` has repeat = \"safe\""
            )),
            true if delivery.timeout > task.limits.timeout => Some(format!(
                "the step's `timeout` would cut a slow model off before that of the grant `{grant}` does; raise the step's"
            )),
            _ => None,
        }
    };
    checked.objections(objection).iter().map(ToString::to_string).collect()
}

/// What a built-in step will ask for, as far as its grants care, if the plan alone decides that.
fn request_of(task: &Task, Rendered { json, holes }: &Rendered) -> Option<Request> {
    let input = (task.plugin == STD).then(|| json.part().approximate())?;
    let is_known =
        |key: &str| !holes.iter().any(|hole| hole.pointer.strip_prefix('/') == Some(key));
    let text = |key: &str| {
        input.get(key).and_then(Value::as_str).filter(|_| is_known(key)).map(str::to_owned)
    };
    let file = |op| {
        Some(Request::File {
            grant: text("grant")?,
            path: text("path").unwrap_or_else(|| "any".to_owned()),
            op,
        })
    };
    match task.export.as_str() {
        "http" if is_known("method") && is_known("body") => {
            let has_body =
                input.get("json").or(input.get("form")).is_some() || text("body").is_some();
            let method =
                text("method").unwrap_or_else(|| if has_body { "POST" } else { "GET" }.to_owned());
            Some(Request::Http {
                method,
                url: text("url")?,
                headers: Vec::new(),
                body: Bytes::new(),
            })
        }
        "agent" => Some(Request::Http {
            method: "POST".to_owned(),
            url: text("url")?,
            headers: Vec::new(),
            body: Bytes::new(),
        }),
        "command" if is_known("args") => {
            let args = input.get("args").and_then(Value::as_array).into_iter().flatten().zip(0..);
            let args = args.filter(|(_, index)| is_known(&format!("args/{index}")));
            let args =
                args.filter_map(|(argument, _)| Some(argument.as_str()?.to_owned())).collect();
            Some(Request::Command { grant: text("grant")?, args, stdin: Bytes::new() })
        }
        "read" => file(FileOp::Read),
        "write" | "append" => file(FileOp::Write(Bytes::new())),
        _ => None,
    }
}
