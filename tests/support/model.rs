//! A scripted model, for `std.agent`.

use serde_json::{Value, json};

use super::server::Request;
use super::{Reply, Server, Site};

/// What each reply says that it has cost.
pub const TOKENS: u64 = 30;

/// A site whose step `agent` talks to `model`, and has the tool `note`, which posts to `api`.
pub fn agent_site(model: &Server, api: &Server) -> Site {
    Site::with_plan(&format!(
        "defaults.backoff = '1ms'
         vars = {{ api = 'openai', turns = 50, tokens = 1_000_000 }}
         grants.api = {{ http = '{}', methods = ['POST'] }}
         tools.note = {{ uses = 'std.http', with.url = 'http://api.grant/', grants = ['api'] }}
         [grants.model]
         http = '{}/v1/'
         methods = ['POST']
         repeat = 'safe'
         meter = {{ field = 'usage.total_tokens', per-run = '${{vars.tokens}}' }}
         [[steps]]
         id = 'agent'
         uses = 'std.agent'
         with = {{ url = 'http://model.grant/chat', model = 'm', task = 'Take notes.', api = '${{vars.api}}', max-turns = '${{vars.turns}}' }}
         grants = ['model']
         tools = ['note']",
        api.url, model.url
    ))
}

/// The number of replies that a request holds.
pub fn turn_of(request: &Request) -> usize {
    let messages = request.json()["messages"].take();
    messages.as_array().unwrap().iter().filter(|message| message["role"] == "assistant").count()
}

/// A chat completion with some text and calls, each of which is a tool and its arguments.
pub fn completion(content: &str, calls: &[(&str, String)]) -> Reply {
    let call = |(index, (name, arguments)): (usize, &(&str, String))| {
        let function = json!({ "name": name, "arguments": arguments });
        json!({ "id": format!("call_{index}"), "type": "function", "function": function })
    };
    let finish_reason = if calls.is_empty() { "stop" } else { "tool_calls" };
    let calls: Vec<Value> = calls.iter().enumerate().map(call).collect();
    let message = json!({ "role": "assistant", "content": content, "tool_calls": calls });
    let usage =
        json!({ "prompt_tokens": TOKENS - 10, "completion_tokens": 10, "total_tokens": TOKENS });
    let choice = json!({ "index": 0, "message": message, "finish_reason": finish_reason });
    Reply::new(200, json!({ "choices": [choice], "usage": usage }))
}

/// Calls `note` in each turn before the `last`, and answers in that.
pub fn take_notes(turn: usize, last: usize) -> Reply {
    match turn < last {
        true => completion("", &[("note", json!({ "body": format!("note {turn}") }).to_string())]),
        false => completion("All noted.", &[]),
    }
}
