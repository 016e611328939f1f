//! A step that is a tool of an MCP server. It has no guest: its one round is one call.

use std::time::Instant;

use stepwell_rules::base::Json;
use stepwell_rules::base::caps::Caps;
use stepwell_rules::base::json::{Part, Shape};
use stepwell_rules::effect::mcp::{McpRequest, result};
use stepwell_rules::effect::{Answer, ErrorCode, Head, Request};
use stepwell_rules::plan::Catalogue;
use stepwell_rules::run::{Attempt, Ending, Launch, Reason, Trouble};

use crate::contract::document;
use crate::{Gate, Halt};

pub async fn attempt(
    catalogue: &Catalogue,
    launch: &Launch,
    mut gate: impl Gate,
) -> anyhow::Result<Attempt> {
    let (began, task, caps) = (Instant::now(), &launch.task, gate.plan().caps);
    let arguments = launch.step.input.clone().unwrap_or_else(Json::empty_object);
    if !arguments.as_str().starts_with('{') {
        let message = format!("the input of {} must be an object", task.uses());
        return Ok(gate.close(Ending::Stopped(Trouble::new(Reason::BadInput, message))));
    }
    let mut mirrored = Vec::new();
    let definition = catalogue.exports.get(&task.export).and_then(|tool| tool.definition.as_ref());
    if let Some(schema) = definition.and_then(|tool| tool.part().member("inputSchema")) {
        find_mirrored(schema, arguments.part(), &mut mirrored);
    }
    let request =
        McpRequest { server: task.plugin.clone(), tool: task.export.clone(), arguments, mirrored };
    let ending = match gate.call(Request::Mcp(request)).await {
        Ok(answer) => {
            gate.returned(ending_of(&task.uses(), answer, &caps).unwrap_or_else(Ending::Stopped))
        }
        Err(Halt::End(ending)) => ending,
        Err(Halt::Fault(error)) => return Err(error),
    };
    Ok(Attempt { took: began.elapsed(), ..gate.close(ending) })
}

/// Adds the arguments whose schemas have `x-mcp-header`.
fn find_mirrored(schema: Part<'_>, value: Part<'_>, found: &mut Vec<(String, String)>) {
    let properties = schema.member("properties").filter(|it| it.as_str().contains("x-mcp-header"));
    for (key, property) in properties.into_iter().flat_map(Part::members) {
        let Some(value) = value.member(&key).filter(|value| *value != Part::NULL) else { continue };
        match (property.member("x-mcp-header").and_then(Part::string), value.shape()) {
            (Some(name), Shape::String(text)) => found.push((name, text)),
            (Some(name), Shape::Other) => found.push((name, value.as_str().to_owned())),
            _ => find_mirrored(property, value, found),
        }
    }
}

fn ending_of(
    tool: &str,
    Answer { head, body, .. }: Answer,
    caps: &Caps,
) -> Result<Ending, Trouble> {
    let body = String::from_utf8_lossy(&body);
    let (message, may_pass) = match head {
        Head::Tool { is_error } => {
            let result = document("result", &body, caps.answer_body, caps)?;
            let output =
                document("output", result::to_output(&result).as_str(), caps.output, caps)?;
            if !is_error {
                return Ok(Ending::Done(output));
            }
            let text =
                output.part().member("text").and_then(Part::string).filter(|text| !text.is_empty());
            let message = text.unwrap_or_else(|| format!("{tool} has reported an error"));
            return Err(Trouble { data: Some(output), ..Trouble::new(Reason::Error, message) });
        }
        Head::Error { code, message } => {
            (format!("{tool}: {message}"), code == ErrorCode::Unreachable)
        }
        head => {
            let may_pass = matches!(head, Head::Http { status: 408 | 429 | 500.., .. });
            (format!("{tool} was answered {}: {}", head.brief(), body.trim()), may_pass)
        }
    };
    let trouble = Trouble::new(Reason::Error, message);
    if may_pass { Ok(Ending::Retry(trouble)) } else { Err(trouble) }
}
