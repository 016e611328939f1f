//! OpenAI's chat completions, which most model servers speak.

use serde_json::{Value, json};
use stepwell_sdk::json;

use super::dialect::{Asked, Dialect, Ids, Object, Prompt, Reply, Stop, Usage, text_in};
use super::memory::{Exchange, Turn};
use super::toolbox::Offer;

pub struct ChatCompletions;

impl Dialect for ChatCompletions {
    fn name(&self) -> &'static str {
        "a chat completion"
    }

    fn request(&self, &Prompt { system, opening, turns, tools }: &Prompt<'_>) -> Object {
        let said = |role, content| json!({ "role": role, "content": content });
        let mut messages = Vec::from_iter(system.map(|system| said("system", system)));
        messages.push(said("user", opening));
        for Turn { message, exchanges, .. } in turns {
            messages.push(message.clone());
            messages.extend(exchanges.iter().map(|Exchange { id, result, is_error, .. }| {
                let content = if *is_error { format!("error: {result}") } else { result.clone() };
                json!({ "role": "tool", "tool_call_id": id, "content": content })
            }));
        }
        let tool = |Offer { name, summary, schema, .. }: &Offer| json!({ "type": "function", "function": { "name": name, "description": summary, "parameters": schema } });
        let mut request = Object::from_iter([("messages".to_owned(), messages.into())]);
        // An empty list is refused.
        request.extend(
            (!tools.is_empty()).then(|| ("tools".to_owned(), tools.iter().map(tool).collect())),
        );
        request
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
        let stop = match (choice["finish_reason"].as_str(), refusal) {
            (Some(why @ "length"), _) => Stop::CutOff(why.to_owned()),
            (_, Some(why)) | (Some(why @ "content_filter"), _) => Stop::Refused(why.to_owned()),
            (Some("error"), _) => return Err("it ends with an error".to_owned()),
            (Some("tool_calls"), _) if calls.is_empty() => {
                return Err("its calls are missing".to_owned());
            }
            _ => Stop::Finished,
        };
        let usage = Usage::read(&completion["usage"], &["prompt_tokens"], "completion_tokens");
        Ok(Reply { message: message.into(), text, calls, stop, usage })
    }
}

/// Also leaves the call fit to be sent back: servers refuse a history whose arguments are no object.
fn read_call(call: &mut Value, ids: &mut Ids) -> Option<Asked> {
    let call = call.as_object_mut()?;
    let id = ids.assign(call);
    call.insert("type".to_owned(), "function".into());
    let function = call.get_mut("function")?.as_object_mut()?;
    let arguments = match function.get("arguments") {
        Some(Value::String(text)) if !text.trim().is_empty() => text.clone(),
        Some(Value::String(_) | Value::Null) | None => "{}".to_owned(),
        Some(value) => value.to_string(),
    };
    let is_object = json::from_str::<Object>(&arguments).is_ok();
    function.insert("arguments".to_owned(), if is_object { &arguments } else { "{}" }.into());
    Some(Asked { id, tool: function.get("name")?.as_str()?.to_owned(), arguments })
}
