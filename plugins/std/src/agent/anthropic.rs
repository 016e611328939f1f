//! Anthropic's messages.

use serde_json::{Value, json};
use stepwell_sdk::{EffectError, http, json};

use super::dialect::{
    Asked, Dialect, Ids, Object, Prompt, Reply, Stop, Usage, object_of, text_in, user_message,
};
use super::memory::Exchange;
use super::structured;
use super::toolbox::Offer;

const VERSION_HEADER: &str = "anthropic-version";
const VERSION: &str = "2023-06-01";
/// The API demands a limit, which a model's thinking counts against too.
const MAX_TOKENS: u64 = 16_000;

pub struct Messages;

impl Dialect for Messages {
    fn name(&self) -> &'static str {
        "a message"
    }

    fn request(
        &self,
        &Prompt { system, opening, task, turns, tools, output_schema, options }: &Prompt<'_>,
    ) -> Object {
        let result = |Exchange { id, result, is_error, .. }: &Exchange| json!({ "type": "tool_result", "tool_use_id": id, "content": result, "is_error": is_error });
        let mut messages = vec![user_message(opening)];
        for turn in turns {
            messages.extend(
                turn.messages.iter().filter(|message| message["content"] != json!([])).cloned(),
            );
            if !turn.exchanges.is_empty() {
                messages.push(json!({ "role": "user", "content": Value::from_iter(turn.exchanges.iter().map(result)) }));
            }
            messages.extend(turn.then(task).map(user_message));
        }
        let tool = |Offer { name, summary, schema, .. }: &Offer| json!({ "name": name, "description": summary, "input_schema": schema });
        let budget =
            options.get("thinking").and_then(|thinking| thinking["budget_tokens"].as_u64());
        let format = output_schema.filter(|schema| structured::is_strict(schema, false));
        object_of([
            ("messages", Some(messages.into())),
            ("max_tokens", Some(MAX_TOKENS.saturating_add(budget.unwrap_or(0)).into())),
            ("system", system.map(Value::from)),
            ("tools", (!tools.is_empty()).then(|| tools.iter().map(tool).collect())),
            (
                "output_config",
                format
                    .map(|schema| json!({ "format": { "type": "json_schema", "schema": schema } })),
            ),
        ])
    }

    fn remove_signed(&self, message: &mut Value) -> bool {
        let Some(blocks) = message.get_mut("content").and_then(Value::as_array_mut) else {
            return false;
        };
        blocks
            .extract_if(.., |block| {
                block["type"] == "thinking" || block["type"] == "redacted_thinking"
            })
            .count()
            > 0
    }

    fn send(&self, url: &str, request: &Object) -> Result<http::Response, EffectError> {
        let request = http::post(url).json(request);
        match request.clone().header(VERSION_HEADER, VERSION).send() {
            // The grant may have a version of its own. Any other denial just comes again.
            Err(error) if error.code == "denied" => request.send(),
            sent => sent,
        }
    }

    fn read(&self, body: &str, turns: u32) -> Result<Reply, String> {
        let reply: Value = json::from_str(body).map_err(|why| why.to_string())?;
        let mut blocks = reply["content"].as_array().ok_or("it has no content")?.clone();
        // The API refuses these, although it may have sent them.
        blocks.retain(|block| {
            block["type"] != "text"
                || block["text"].as_str().is_some_and(|text| !text.trim().is_empty())
        });

        let mut ids = Ids::new(turns);
        let uses = blocks.iter_mut().filter(|block| block["type"] == "tool_use");
        let calls: Option<Vec<_>> = uses.map(|block| read_call(block, &mut ids)).collect();
        let (calls, text) = (calls.ok_or("a tool call in it has no name")?, text_in(&blocks));
        let stop = match reply["stop_reason"].as_str() {
            Some(why @ ("max_tokens" | "model_context_window_exceeded")) => {
                Stop::CutOff(why.to_owned())
            }
            Some("refusal") => {
                let details = &reply["stop_details"];
                Stop::refused([
                    details["category"].as_str(),
                    details["explanation"].as_str(),
                    Some(&text),
                ])
            }
            Some("schema_enforcement_failed") => {
                return Err("it does not fit its schema".to_owned());
            }
            Some("tool_use") if calls.is_empty() => return Err("its calls are missing".to_owned()),
            Some("pause_turn") => Stop::Paused,
            Some("end_turn" | "stop_sequence" | "tool_use") | None => Stop::Finished,
            Some(other) => Stop::Unknown(other.to_owned()),
        };
        let input = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
        let usage = Usage::read(&reply["usage"], &input, "output_tokens");
        Ok(Reply {
            messages: vec![json!({ "role": "assistant", "content": blocks })],
            text,
            calls,
            stop,
            usage,
        })
    }
}

fn read_call(block: &mut Value, ids: &mut Ids) -> Option<Asked> {
    let block = block.as_object_mut()?;
    let (id, tool) = (ids.assign(block, "id"), block.get("name")?.as_str()?.to_owned());
    let input = block.entry("input").or_insert(json!({}));
    let arguments = input.to_string();
    if !input.is_object() {
        *input = json!({});
    }
    Some(Asked { id, tool, arguments })
}
