//! What the host and a script's runtime say to each other, as JSON. Large values go beside a
//! message as its parts, which it names by their numbers.
//!
//! A run keeps the runtime that it began with, so all of this may grow, and none of it may change.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stepwell_rules::base::Timestamp;
use stepwell_rules::base::caps::Caps;
use stepwell_rules::effect::file::FileOp;
use stepwell_rules::effect::{Answer, Head, Request};
use stepwell_rules::run::{CallFailure, CallResult, Ticket, ToolCall};

use crate::contract::tool_call;

/// The parts of one message. The first that the host gives, and the last that it gets, is the
/// message itself.
#[derive(Default)]
pub struct Parts(pub Vec<Bytes>);

impl Parts {
    /// Gives the part's number.
    pub fn add(&mut self, bytes: impl Into<Bytes>) -> usize {
        self.0.push(bytes.into());
        self.0.len()
    }

    pub fn get(&self, number: Option<usize>) -> Bytes {
        number.and_then(|number| self.0.get(number)).cloned().unwrap_or_default()
    }

    pub fn text(&self, number: Option<usize>) -> String {
        String::from_utf8_lossy(&self.get(number)).into_owned()
    }

    pub fn answer(&mut self, Answer { head, body, .. }: &Answer) -> Value {
        match head {
            Head::Http { status, headers } => {
                let text =
                    http::StatusCode::from_u16(*status).ok().and_then(|it| it.canonical_reason());
                let (text, body) = (text.unwrap_or_default(), self.add(body.clone()));
                json!({ "status": status, "statusText": text, "headers": headers, "body": body })
            }
            Head::Exit { status, stdout_bytes } => {
                let end = body.len().min(*stdout_bytes);
                let (stdout, stderr) = (self.add(body.slice(..end)), self.add(body.slice(end..)));
                json!({ "status": status, "body": stdout, "stderr": stderr })
            }
            Head::Done | Head::Tool { .. } | Head::Rpc { .. } => {
                json!({ "body": self.add(body.clone()) })
            }
            Head::Entries(entries) => {
                let entries = entries
                    .iter()
                    .map(|it| json!({ "name": it.name, "isDir": it.is_dir, "size": it.size }));
                json!({ "entries": entries.collect::<Value>() })
            }
            Head::Error { code, message } => {
                json!({ "error": { "code": code, "message": message } })
            }
        }
    }

    /// The answer of a signal, or of a call.
    pub fn result(&mut self, result: &CallResult) -> Value {
        match result {
            Ok(value) => json!({ "body": self.add(value.to_string()) }),
            Err(CallFailure { message, data: None }) => {
                json!({ "error": { "code": "error", "message": message } })
            }
            Err(CallFailure { message, data: Some(data) }) => {
                let (known, body) = (data.part().approximate(), self.add(data.to_string()));
                let code = known["reason"].as_str().unwrap_or("error");
                json!({ "error": { "code": code, "message": message }, "body": body })
            }
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "op", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Message<'a> {
    /// Reads a script's files into a program.
    Survey {
        entry: &'a str,
        compiler: usize,
    },
    Load {
        program: usize,
        evaluates: bool,
    },
    /// Parses the `code` of `std.js`.
    Check {
        code: &'a str,
    },
    /// With `announces`, the reply has all new asks, and not the requests that are next.
    Start {
        name: &'a str,
        identity: Value,
        input: usize,
        seed: usize,
        now: u64,
        announces: bool,
    },
    Tell {
        news: Vec<News<'a>>,
        announces: bool,
    },
    /// Ends a catching up. Each open call is taken over by the ask with an id, or else dropped.
    Adopt {
        calls: Vec<(Option<u64>, Ticket)>,
        next_ticket: Ticket,
    },
    Suspend,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum News<'a> {
    Clock {
        at: u64,
    },
    /// The same, and timers that are due fire.
    Tick {
        at: u64,
    },
    /// The one timer that the host keeps has ended.
    Timer,
    Expired {
        name: &'a str,
    },
    Answer {
        id: u64,
        answer: Value,
    },
    Event {
        ticket: Ticket,
        answer: Value,
    },
}

pub fn millis(time: Timestamp) -> u64 {
    time.since_epoch().as_millis() as u64
}

/// Each kind of message fills some of this.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reply {
    /// An error outside the step's own promise.
    pub refusal: Option<String>,
    pub program: Option<usize>,
    pub steps: Vec<StepInfo>,
    /// Whether the top level has left time, randomness and the outside alone.
    pub is_same_in_each_run: bool,

    pub end: Option<End>,
    pub asks: Vec<Ask>,
    /// The ids of asks that the script has aborted.
    pub withdrawn: Vec<u64>,
    pub leases: Vec<LeaseChange>,
    /// It has its output, and has yet to send what it did not wait for.
    pub has_returned: bool,
    pub has_requests: bool,
    /// Whether it waits for calls or signals that the host knows of.
    pub has_opened: bool,
    pub has_unopened: bool,
    pub has_timer: bool,

    pub opens: Vec<Ask>,
    /// A timer, which gets the ticket after those of `opens`.
    pub sleep_ms: Option<u64>,
    pub drops: Vec<Ticket>,

    #[serde(skip)]
    pub parts: Parts,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StepInfo {
    pub name: String,
    pub summary: String,
    pub input_schema: Option<String>,
    pub output_schema: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum End {
    Output { output: usize },
    Failure { message: String, retry: bool, data: Option<String> },
}

/// A hold, or with no time a release.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LeaseChange {
    pub name: String,
    pub expires_at: Option<u64>,
    #[serde(default)]
    pub renewable: bool,
}

#[derive(Deserialize)]
pub struct Ask {
    pub id: u64,
    body: Option<usize>,
    #[serde(flatten)]
    question: Question,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Question {
    Http { method: String, url: String, headers: Vec<(String, String)> },
    File { op: Op, grant: String, path: String },
    Command { grant: String, args: Vec<String> },
    Call { tool: String },
    Signal { name: String },
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Op {
    Read,
    Entries,
    Write,
    Append,
    Remove,
}

/// An ask in the run's words.
pub enum Wanted {
    Effect(Request),
    Call(ToolCall),
    Signal(String),
}

impl Ask {
    pub fn wanted(self, parts: &Parts, caps: &Caps) -> Wanted {
        let body = parts.get(self.body);
        Wanted::Effect(match self.question {
            Question::Http { method, url, headers } => Request::Http { method, url, headers, body },
            Question::Command { grant, args } => Request::Command { grant, args, stdin: body },
            Question::File { op, grant, path } => {
                let op = match op {
                    Op::Read => FileOp::Read,
                    Op::Entries => FileOp::Entries,
                    Op::Write => FileOp::Write(body),
                    Op::Append => FileOp::Append(body),
                    Op::Remove => FileOp::Remove,
                };
                Request::File { grant, path, op }
            }
            Question::Call { tool } => {
                return Wanted::Call(tool_call(tool, &parts.text(self.body), caps));
            }
            Question::Signal { name } => return Wanted::Signal(name),
        })
    }
}
