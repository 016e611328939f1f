//! OpenAI's chat completions, which most model servers speak.

use serde_json::{Value, json};
use stepwell_sdk::json;

use super::dialect::{
    Asked, Dialect, Ids, Object, Prompt, Reply, Stop, Usage, object_of, text_in, user_message,
};
use super::memory::Exchange;
use super::structured;
use super::toolbox::Offer;

pub struct ChatCompletions;

impl Dialect for ChatCompletions {
    fn name(&self) -> &'static str {
        "a chat completion"
    }

    fn request(
        &self,
        &Prompt { system, opening, task, turns, tools, output_schema, .. }: &Prompt<'_>,
    ) -> Object {
        let mut messages =
            Vec::from_iter(system.map(|system| json!({ "role": "system", "content": system })));
        messages.push(user_message(opening));
        for turn in turns {
            messages.extend(turn.messages.iter().cloned());
            let result = |exchange: &Exchange| json!({ "role": "tool", "tool_call_id": exchange.id, "content": marked_result(exchange) });
            messages
                .extend(turn.exchanges.iter().map(result).chain(turn.then(task).map(user_message)));
        }
        let tool = |Offer { name, summary, schema, .. }: &Offer| {
            let function = json!({ "name": name, "description": summary, "parameters": schema });
            json!({ "type": "function", "function": function })
        };
        // Many servers hold every reply to the format, and so let no tool be called.
        let format = output_schema.filter(|_| tools.is_empty()).and_then(structured::openai_format);
        object_of([
            ("messages", Some(messages.into())),
            // An empty list is refused.
            ("tools", (!tools.is_empty()).then(|| tools.iter().map(tool).collect())),
            (
                "response_format",
                format.map(|format| json!({ "type": "json_schema", "json_schema": format })),
            ),
        ])
    }

    /// Routers pass Anthropic's thinking on under these keys.
    fn remove_signed(&self, message: &mut Value) -> bool {
        let mut remove =
            |key| message.as_object_mut().and_then(|message| message.remove(key)).is_some();
        remove("thinking_blocks") | remove("reasoning_details")
    }

    fn read(&self, body: &str, turns: u32) -> Result<Reply, String> {
        let completion: Value = json::from_str(body).map_err(|why| why.to_string())?;
        let choice = &completion["choices"][0];
        let mut message = choice["message"].as_object().ok_or("it has no message")?.clone();
        // Some servers refuse the nulls and empty lists that they have sent themselves.
        message.retain(|_, value| {
            !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty())
        });
        message.insert("role".to_owned(), "assistant".into());

        let mut ids = Ids::new(turns);
        let calls = match message.get_mut("tool_calls") {
            Some(Value::Array(calls)) => {
                calls.iter_mut().map(|call| read_call(call, &mut ids)).collect()
            }
            Some(_) => None,
            None => Some(Vec::new()),
        };
        let calls = calls.ok_or("a tool call in it names no function")?;
        let text = match message.get("content") {
            Some(Value::String(text)) => text.clone(),
            Some(Value::Array(parts)) => text_in(parts),
            Some(_) => return Err("its content is not text".to_owned()),
            None => String::new(),
        };
        let refusal = message.get("refusal").and_then(Value::as_str).filter(|why| !why.is_empty());
        let finish = choice["finish_reason"].as_str().unwrap_or_default();
        let stop = match &*finish.to_ascii_lowercase() {
            "length" | "max_tokens" | "model_length" => Stop::CutOff(finish.to_owned()),
            _ if refusal.is_some() => Stop::refused([refusal]),
            "content_filter" | "refusal" => Stop::refused([Some(finish), Some(&text)]),
            "error" | "insufficient_system_resource" | "network_error" => {
                return Err(format!("it ends with `{finish}`"));
            }
            "tool_calls" | "function_call" if calls.is_empty() => {
                return Err("its calls are missing".to_owned());
            }
            // Besides OpenAI's words, those of other servers for a natural end.
            "stop" | "tool_calls" | "function_call" | "eos" | "eos_token" | "end_turn"
            | "stop_sequence" | "" => Stop::Finished,
            _ => Stop::Unknown(finish.to_owned()),
        };
        let usage = Usage::read(&completion["usage"], &["prompt_tokens"], "completion_tokens");
        Ok(Reply { messages: vec![message.into()], text, calls, stop, usage })
    }
}

fn read_call(call: &mut Value, ids: &mut Ids) -> Option<Asked> {
    let call = call.as_object_mut()?;
    let id = ids.assign(call, "id");
    call.insert("type".to_owned(), "function".into());
    let function = call.get_mut("function")?.as_object_mut()?;
    read_function(id, function)
}

/// Reads an object with `name` and `arguments`. Servers refuse a history whose arguments are no
/// object, so this leaves it with some that are.
pub fn read_function(id: String, function: &mut Object) -> Option<Asked> {
    let arguments = match function.get("arguments") {
        Some(Value::String(text)) if !text.trim().is_empty() => text.clone(),
        Some(Value::String(_) | Value::Null) | None => "{}".to_owned(),
        Some(value) => value.to_string(),
    };
    let is_object = json::from_str::<Object>(&arguments).is_ok();
    function.insert("arguments".to_owned(), if is_object { &arguments } else { "{}" }.into());
    Some(Asked { id, tool: function.get("name")?.as_str()?.to_owned(), arguments })
}

/// These APIs have no flag for an error.
pub fn marked_result(Exchange { result, is_error, .. }: &Exchange) -> String {
    if *is_error { format!("error: {result}") } else { result.clone() }
}
