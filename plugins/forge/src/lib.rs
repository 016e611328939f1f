//! An example plugin: opens a pull request, waits for its checks, comments, and tells a chat.
//!
//! It knows no address and no token. The plan grants `api`, a repository in a GitHub-style API,
//! and `chat`, an incoming webhook.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use stepwell_sdk::{Failure, Next, Result, again, done, http, log, step};

stepwell_sdk::export!(create_pr, await_checks, comment, notify);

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

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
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
    watch.after_look(&state, looked.unwrap_or(0) + 1)
}

impl Watch {
    fn after_look(&self, state: &str, looked: u32) -> Result<Next<u32, Checks>> {
        match state {
            "pending" if looked < self.looks => {
                Ok(again(looked).after(Duration::from_millis(self.every_ms)))
            }
            "pending" => {
                Err(Failure::new(format!("the checks are still pending after {looked} looks")))
            }
            ended => Ok(done(Checks { passed: ended == "success" })),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewComment {
    /// The pull request's number.
    number: u64,
    text: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Comment {
    id: u64,
}

/// Comments on a pull request.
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
    use super::*;

    #[test]
    fn pending_checks_are_looked_at_again_until_the_looks_run_out() {
        let watch = Watch { sha: "abc".to_owned(), every_ms: 5, looks: 2 };
        assert_eq!(watch.after_look("pending", 1), Ok(again(1).after(Duration::from_millis(5))));
        assert!(watch.after_look("pending", 2).is_err());
        assert_eq!(watch.after_look("failure", 2), Ok(done(Checks { passed: false })));
    }
}
