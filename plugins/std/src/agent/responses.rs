//! OpenAI's Responses API, used without state: each request carries all items, reasoning too.

use serde_json::{Value, json};
use stepwell_sdk::json;

use super::dialect::{Dialect, Ids, Object, Prompt, Reply, Stop, Usage, object_of, user_message};
use super::memory::Exchange;
use super::openai::{marked_result, read_function};
use super::structured;
use super::toolbox::Offer;

pub struct Responses;

impl Dialect for Responses {
    fn name(&self) -> &'static str {
        "a response"
    }

    fn request(
        &self,
        &Prompt { system, opening, task, turns, tools, output_schema, .. }: &Prompt<'_>,
    ) -> Object {
        let result = |exchange: &Exchange| json!({ "type": "function_call_output", "call_id": exchange.id, "output": marked_result(exchange) });
        let mut input = vec![user_message(opening)];
        for turn in turns {
            input.extend(turn.messages.iter().cloned());
            input
                .extend(turn.exchanges.iter().map(result).chain(turn.then(task).map(user_message)));
        }
        // Strict tools, which are the default here, have no optional input.
        let tool = |Offer { name, summary, schema, .. }: &Offer| json!({ "type": "function", "name": name, "description": summary, "parameters": schema, "strict": false });
        let format = output_schema
            .filter(|_| tools.is_empty())
            .and_then(structured::openai_format)
            .map(|mut format| {
                format["type"] = "json_schema".into();
                json!({ "format": format })
            });
        object_of([
            ("input", Some(input.into())),
            ("store", Some(false.into())),
            ("include", Some(json!(["reasoning.encrypted_content"]))),
            ("instructions", system.map(Value::from)),
            ("tools", (!tools.is_empty()).then(|| tools.iter().map(tool).collect())),
            ("text", format),
        ])
    }

    /// Its reasoning is bound only to the item that follows it.
    fn remove_signed(&self, _: &mut Value) -> bool {
        false
    }

    fn read(&self, body: &str, turns: u32) -> Result<Reply, String> {
        let response: Value = json::from_str(body).map_err(|why| why.to_string())?;
        let mut items = response["output"].as_array().ok_or("it has no output")?.clone();
        for item in items.iter_mut().filter_map(Value::as_object_mut) {
            item.retain(|_, value| !value.is_null());
        }
        // Reasoning that nothing follows is refused, and so is an item that only an id stands for.
        items.retain(|item| {
            item["type"] != "reasoning"
                || item["encrypted_content"].is_string()
                || item["content"][0].is_object()
        });
        while items.pop_if(|item| item["type"] == "reasoning").is_some() {}

        let mut ids = Ids::new(turns);
        let calls = items.iter_mut().filter(|item| item["type"] == "function_call").map(|call| {
            let call = call.as_object_mut()?;
            read_function(ids.assign(call, "call_id"), call)
        });
        let calls = calls.collect::<Option<Vec<_>>>().ok_or("a call in it names no function")?;
        let has_answer = items.iter().any(|item| item["phase"] == "final_answer");
        let messages = items.iter().filter(|item| {
            item["type"] == "message" && !(has_answer && item["phase"] == "commentary")
        });
        let parts: Vec<_> =
            messages.filter_map(|message| message["content"].as_array()).flatten().collect();
        let text: String = parts.iter().filter_map(|part| part["text"].as_str()).collect();
        let refusal = parts.iter().find_map(|part| part["refusal"].as_str());
        let is_commentary =
            !has_answer && items.last().is_some_and(|item| item["phase"] == "commentary");

        let (reason, error) =
            (response["incomplete_details"]["reason"].as_str(), &response["error"]);
        let stop = match (response["status"].as_str(), error["code"].as_str()) {
            _ if refusal.is_some() => Stop::refused([refusal]),
            (Some("incomplete"), _) if reason == Some("content_filter") => {
                Stop::refused([reason, Some(&text)])
            }
            (Some("incomplete"), _) => Stop::CutOff(reason.unwrap_or("incomplete").to_owned()),
            (Some("failed"), None | Some("server_error" | "rate_limit_exceeded")) => {
                return Err("it has failed".to_owned());
            }
            (Some("failed"), code) => Stop::refused([code, error["message"].as_str()]),
            (Some("completed") | None, _) if is_commentary && calls.is_empty() => Stop::Paused,
            (Some("completed") | None, _) => Stop::Finished,
            (Some(other), _) => Stop::Unknown(other.to_owned()),
        };
        let usage = Usage::read(&response["usage"], &["input_tokens"], "output_tokens");
        Ok(Reply { messages: items, text, calls, stop, usage })
    }
}
