//! A scripted model behind each of the three APIs, which refuses what the real service refuses.
//!
//! Requests and replies are held to the types of the official SDKs. The other rules are from the
//! providers' manuals: results follow their calls, reasoning comes back as it was, and so on.

use std::collections::HashMap;
use std::process::Command;
use std::sync::LazyLock;

use jsonschema::Validator;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::mcp::python;
use super::{Reply, Server, repo};

pub const APIS: [&str; 3] = ["openai", "responses", "anthropic"];

/// By API, those of a request and of a reply.
static SCHEMAS: LazyLock<HashMap<String, [Validator; 2]>> = LazyLock::new(|| {
    let printed = Command::new(python()).arg(repo("tests/models/schemas.py")).output().unwrap();
    let schemas: HashMap<String, [Value; 2]> = serde_json::from_slice(&printed.stdout).unwrap();
    schemas
        .into_iter()
        .map(|(api, both)| (api, both.map(|schema| jsonschema::validator_for(&schema).unwrap())))
        .collect()
});

/// What the model replies, after it has reasoned.
pub enum Says {
    Text(String),
    Call(&'static str, Value),
}

/// `script` gets the number of the request, and all that the request has said as text.
pub fn strict_model(
    api: &'static str,
    script: impl Fn(usize, &str) -> Says + Send + Sync + 'static,
) -> Server {
    let [requests, replies] = &SCHEMAS[api];
    Server::start(move |sent| {
        let request = sent.json();
        let checked = requests.validate(&request).map_err(|error| {
            format!("{:.300}", error.masked().to_string()) + error.instance_path().as_str()
        });
        let checked = checked.and_then(|()| check_tools(&request)).and_then(|()| match api {
            "openai" => check_chat(&request),
            "responses" => check_responses(&request),
            _ if sent.header("anthropic-version").is_none() => {
                Err("anthropic-version is required".to_owned())
            }
            _ => check_messages(&request),
        });
        if let Err(message) = checked {
            return Reply::new(
                400,
                json!({ "error": { "type": "invalid_request_error", "message": message } }),
            );
        }
        let (says, id) = (script(sent.index, &sent.body), format!("id_{}", sent.index));
        let reply = match api {
            "openai" => chat_completion(&says, &id),
            "responses" => response(&says, &id),
            _ => message(&says, &id, &signature(&request, usize::MAX)),
        };
        replies.validate(&reply).unwrap();
        Reply::new(200, reply)
    })
}

fn require(holds: bool, rule: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(rule.to_owned()) }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn field_of<'a>(parts: &'a [Value], kind: &str, field: &str) -> Vec<&'a Value> {
    parts.iter().filter(|part| part["type"] == kind).map(|part| &part[field]).collect()
}

/// Whether a schema and all within it fit a rule.
fn throughout(schema: &Value, rule: &dyn Fn(&Value) -> bool) -> bool {
    let properties = schema["properties"].as_object().into_iter().flat_map(|all| all.values());
    rule(schema)
        && properties
            .chain(schema.get("items"))
            .chain(items(&schema["anyOf"]))
            .all(|part| throughout(part, rule))
}

fn is_closed(schema: &Value) -> bool {
    schema["type"] != "object" || schema["additionalProperties"] == false
}

fn check_tools(request: &Value) -> Result<(), String> {
    require(request["tools"] != json!([]), "tools must not be empty")?;
    for tool in items(&request["tools"]).iter().map(|tool| tool.get("function").unwrap_or(tool)) {
        let (name, schema) = (
            tool["name"].as_str().unwrap(),
            tool.get("parameters").unwrap_or(&tool["input_schema"]),
        );
        require(
            name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)),
            "a tool's name is invalid",
        )?;
        let is_plain = ["allOf", "anyOf", "enum", "not", "oneOf"]
            .iter()
            .all(|keyword| schema[keyword].is_null());
        require(
            schema["type"] == "object" && is_plain,
            "a tool's schema must be a plain object at its top",
        )?;
        require(
            throughout(schema, &|part| part["type"] != "array" || part["items"].is_object()),
            "an array needs items",
        )?;
        check_strictness(tool, schema)?;
    }
    Ok(())
}

fn check_strictness(holder: &Value, schema: &Value) -> Result<(), String> {
    let requires_all = |part: &Value| {
        part["properties"].as_object().map_or(0, |all| all.len()) == items(&part["required"]).len()
    };
    require(
        holder["strict"] != true
            || throughout(schema, &|part| is_closed(part) && requires_all(part)),
        "that schema cannot be strict",
    )
}

fn check_chat(request: &Value) -> Result<(), String> {
    require(
        request["max_tokens"].is_null() && request["temperature"].is_null(),
        "a reasoning model has no such parameter",
    )?;
    let format = &request["response_format"]["json_schema"];
    require(
        format.is_null() || format["schema"]["type"] == "object",
        "the format must be an object's",
    )?;
    check_strictness(format, &format["schema"])?;
    let mut open = Vec::new();
    for message in items(&request["messages"]) {
        match message["role"] == "tool" {
            true => require(
                !open.is_empty() && open.remove(0) == &message["tool_call_id"],
                "a result has no call",
            )?,
            false => require(
                std::mem::replace(
                    &mut open,
                    field_of(items(&message["tool_calls"]), "function", "id"),
                )
                .is_empty(),
                "a call has no result",
            )?,
        }
    }
    require(open.is_empty(), "a call has no result")
}

fn check_responses(request: &Value) -> Result<(), String> {
    let (input, format) = (items(&request["input"]), &request["text"]["format"]);
    check_strictness(format, &format["schema"])?;
    require(request["store"] == false, "this account stores nothing")?;
    require(
        field_of(input, "function_call", "call_id")
            == field_of(input, "function_call_output", "call_id"),
        "calls and outputs do not match",
    )?;
    for pair in input
        .windows(2)
        .map(|pair| (&pair[0], &pair[1]))
        .chain(input.last().map(|last| (last, &Value::Null)))
    {
        let id = |item: &Value| {
            item["id"].as_str().and_then(|id| Some(id.split_once('_')?.1.to_owned()))
        };
        if pair.0["type"] == "reasoning" || id(pair.1).is_some() && pair.1["type"] != "reasoning" {
            require(
                id(pair.0) == id(pair.1),
                "reasoning and the item that follows it go together",
            )?;
            require(
                pair.0["encrypted_content"] == json!(id(pair.0)),
                "the reasoning is not found",
            )?;
        }
    }
    Ok(())
}

/// Thinking is bound to the model, the system prompt, the tools and the messages before it.
fn signature(request: &Value, before: usize) -> String {
    let messages: Vec<_> = items(&request["messages"]).iter().take(before).collect();
    hex::encode(Sha256::digest(
        json!([request["model"], request["system"], request["tools"], messages]).to_string(),
    ))
}

fn check_messages(request: &Value) -> Result<(), String> {
    let (messages, format) =
        (items(&request["messages"]), &request["output_config"]["format"]["schema"]);
    require(
        throughout(format, &|part| is_closed(part) && part["minimum"].is_null()),
        "that schema is not supported",
    )?;
    require(
        request["thinking"]["budget_tokens"].as_u64() < request["max_tokens"].as_u64(),
        "max_tokens must be above the budget",
    )?;
    let mut open = Vec::new();
    for (index, message) in messages.iter().enumerate() {
        let blocks = items(&message["content"]);
        require(
            message["content"] != "" && message["content"] != json!([]),
            "content must not be empty",
        )?;
        require(
            open == field_of(blocks, "tool_result", "tool_use_id"),
            "calls and results do not match",
        )?;
        open = field_of(blocks, "tool_use", "id");
        let is_bound = field_of(blocks, "thinking", "signature")
            .iter()
            .all(|given| **given == signature(request, index));
        require(is_bound, "a thinking block is from another conversation")?;
    }
    let turn = messages.rsplit(|message| message["content"].is_string()).next().unwrap();
    require(
        turn.first().is_none_or(|first| first["content"][0]["type"] == "thinking"),
        "the open turn must start with its thinking",
    )
}

fn chat_completion(says: &Says, id: &str) -> Value {
    let (content, calls, finish_reason) = match says {
        Says::Text(text) => (json!(text), Value::Null, "stop"),
        Says::Call(name, input) => {
            let function = json!({ "name": name, "arguments": input.to_string() });
            (
                Value::Null,
                json!([{ "id": id, "type": "function", "function": function }]),
                "tool_calls",
            )
        }
    };
    let message = json!({ "role": "assistant", "content": content, "tool_calls": calls, "refusal": null, "annotations": [] });
    let usage = json!({ "prompt_tokens": 20, "completion_tokens": 10, "total_tokens": 30 });
    let choice = json!({ "index": 0, "message": message, "finish_reason": finish_reason });
    json!({ "id": id, "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage })
}

fn response(says: &Says, id: &str) -> Value {
    let (summary, own) = (json!([{ "type": "summary_text", "text": "Hm." }]), id.replace('_', ""));
    let reasoning = json!({ "type": "reasoning", "id": format!("rs_{own}"), "summary": summary, "encrypted_content": own, "status": null });
    let mut item = match says {
        Says::Text(text) => {
            let content = json!([{ "type": "output_text", "text": text, "annotations": [] }]);
            json!({ "type": "message", "role": "assistant", "phase": "final_answer", "content": content })
        }
        Says::Call(name, input) => {
            json!({ "type": "function_call", "call_id": id, "name": name, "arguments": input.to_string() })
        }
    };
    (item["id"], item["status"]) = (format!("item_{own}").into(), "completed".into());
    let mut usage = json!({ "input_tokens": 20, "output_tokens": 10, "total_tokens": 30 });
    usage["input_tokens_details"] = json!({ "cached_tokens": 0, "cache_write_tokens": 0 });
    usage["output_tokens_details"] = json!({ "reasoning_tokens": 5 });
    let mut response = json!({ "id": id, "object": "response", "created_at": 1, "model": "m", "status": "completed", "usage": usage });
    (response["output"], response["tools"]) = (json!([reasoning, item]), json!([]));
    (response["tool_choice"], response["parallel_tool_calls"]) = ("auto".into(), true.into());
    response
}

fn message(says: &Says, id: &str, signature: &str) -> Value {
    let (block, stop_reason) = match says {
        Says::Text(text) => {
            (json!({ "type": "text", "text": text, "citations": null }), "end_turn")
        }
        Says::Call(name, input) => {
            (json!({ "type": "tool_use", "id": id, "name": name, "input": input }), "tool_use")
        }
    };
    let content = json!([{ "type": "thinking", "thinking": "Hm.", "signature": signature }, block]);
    let usage = json!({ "input_tokens": 20, "output_tokens": 10 });
    json!({ "id": id, "type": "message", "role": "assistant", "model": "m", "content": content, "stop_reason": stop_reason, "usage": usage })
}
