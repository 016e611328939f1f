//! An example plugin: lists issues, opens a pull request, waits for its checks, comments, and tells
//! a chat.
//!
//! It knows no address and no token. The plan grants `api`, a repository in a GitHub-style API,
//! and `chat`, an incoming webhook.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use stepwell_sdk::{Failure, Next, Result, again, done, http, log, step};

stepwell_sdk::export!(open_issues, create_pr, await_checks, comment, notify);

#[derive(Serialize, Deserialize, JsonSchema)]
struct Issue {
    number: u64,
    title: String,
    body: Option<String>,
}

/// Lists the newest open issues.
#[step]
fn open_issues() -> Result<Vec<Issue>> {
    http::get("http://api.grant/issues?state=open").send()?.ok()?.json()
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewPr {
    title: String,
    /// The branch with the changes.
    branch: String,
    /// The branch to merge into.
    base: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Pr {
    number: u64,
    html_url: String,
    head: Commit,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Commit {
    sha: String,
}

/// Opens a pull request for a branch.
#[step]
fn create_pr(NewPr { title, branch, base }: NewPr) -> Result<Pr> {
    let body = json!({ "title": title, "head": branch, "base": base });
    http::post("http://api.grant/pulls").json(&body).send()?.ok()?.json()
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Watch {
    sha: String,
    /// How long to sleep between looks.
    every_ms: u64,
    /// How many looks to take before giving up.
    looks: u32,
}

#[derive(Serialize, JsonSchema)]
struct Checks {
    passed: bool,
}

/// Waits until a commit's checks have ended, one look a round.
#[step]
fn await_checks(watch: Watch, looked: Option<u32>) -> Result<Next<u32, Checks>> {
    #[derive(Deserialize)]
    struct Status {
        state: String,
    }
    let url = format!("http://api.grant/commits/{}/status", watch.sha);
    let Status { state } = http::get(url).send()?.ok()?.json()?;
    log::info(format!("the checks are {state}"));
    let looked = looked.unwrap_or(0) + 1;
    match state.as_str() {
        "pending" if looked < watch.looks => {
            Ok(again(looked).after(Duration::from_millis(watch.every_ms)))
        }
        "pending" => {
            Err(Failure::new(format!("the checks are still pending after {looked} looks")))
        }
        ended => Ok(done(Checks { passed: ended == "success" })),
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewComment {
    /// The number of the issue or pull request.
    number: u64,
    text: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Comment {
    id: u64,
}

/// Comments on an issue or a pull request.
#[step]
fn comment(NewComment { number, text }: NewComment) -> Result<Comment> {
    let url = format!("http://api.grant/issues/{number}/comments");
    http::post(url).json(&json!({ "body": text })).send()?.ok()?.json()
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Message {
    text: String,
}

/// Posts a message to the chat.
#[step]
fn notify(message: Message) -> Result<Message> {
    http::post("http://chat.grant/").json(&message).send()?.ok()?;
    Ok(message)
}

#[cfg(test)]
mod tests {
    use stepwell_sdk::testing::{Answer, Harness};

    use super::*;

    #[test]
    fn pending_checks_are_looked_at_again_until_the_looks_run_out() {
        const STATUS: &str = "GET http://api.grant/commits/abc/status";
        let harness = Harness::of::<await_checks>()
            .on(STATUS, Answer::http(200, json!({ "state": "pending" })))
            .on(STATUS, Answer::http(200, json!({ "state": "failure" })));
        let watch = |looks: u32| json!({ "sha": "abc", "every_ms": 60_000, "looks": looks });
        assert_eq!(harness.drill(watch(2)).output, Ok(json!({ "passed": false })));
        assert!(harness.run(watch(1)).output.is_err());
    }
}
