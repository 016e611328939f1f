//! A made-up forge with two issues, and fixed rules that play the model.

use serde_json::{Value, json};

pub fn answer(method: &str, url: &str, body: &str) -> (u16, Value) {
    let path = url.split('?').next().unwrap_or_default();
    match (method, &path.split('/').skip(1).collect::<Vec<_>>()[..]) {
        ("GET", ["repos", _, _, "issues"]) => (200, issues()),
        ("POST", ["repos", _, _, "issues", "1" | "2", "comments"]) => (201, json!({ "id": 70 })),
        ("POST", ["repos", _, _, "pulls"]) => {
            let url = "https://forge.example/acme/app/pull/3";
            (201, json!({ "number": 3, "html_url": url, "head": { "sha": "abc" } }))
        }
        ("POST", ["v1", "chat", "completions"]) => (200, complete(body)),
        _ => (404, json!({ "message": "Not Found" })),
    }
}

fn issues() -> Value {
    json!([
        { "number": 1, "title": "It crashes", "body": null },
        { "number": 2, "title": "A typo in the help", "body": "The branch `fix-typo` mends it." },
    ])
}

/// Lists the issues, acts on them, and sums up.
fn complete(request: &str) -> Value {
    let messages = serde_json::from_str::<Value>(request).unwrap_or_default()["messages"].take();
    let results = messages.as_array().into_iter().flatten().filter(|said| said["role"] == "tool");
    let results: Vec<_> = results.filter_map(|result| result["content"].as_str()).collect();
    let message = match results[..] {
        [] => json!({ "tool_calls": [call("open_issues", &json!({}))] }),
        [listed] => {
            let issues: Vec<Value> = serde_json::from_str(listed).unwrap_or_default();
            json!({ "tool_calls": Value::from_iter(issues.iter().flat_map(triage)) })
        }
        [_, ref acts @ ..] => {
            let failed = acts.iter().filter(|result| result.starts_with("error")).count();
            json!({ "content": format!("I made {} calls, and {failed} failed.", acts.len()) })
        }
    };
    let (read, written) = (request.len() / 4, message.to_string().len() / 4);
    let usage = json!({ "prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written });
    json!({ "choices": [{ "message": message }], "usage": usage })
}

fn triage(issue: &Value) -> Vec<Value> {
    let comment = |text| call("comment", &json!({ "number": issue["number"], "text": text }));
    match issue["body"].as_str().and_then(|body| body.split('`').nth(1)) {
        Some(branch) => vec![
            comment("Thanks! I have asked for a pull request."),
            call("create_pr", &json!({ "title": issue["title"], "branch": branch })),
        ],
        None => vec![comment("How can we reproduce this?")],
    }
}

fn call(name: &str, arguments: &Value) -> Value {
    json!({ "type": "function", "function": { "name": name, "arguments": arguments.to_string() } })
}
