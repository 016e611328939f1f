//! What the three model APIs have in common.

use std::collections::{HashSet, VecDeque};
use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use stepwell_sdk::{EffectError, http};

use super::memory::Turn;
use super::toolbox::Offer;

pub type Object = Map<String, Value>;

pub trait Dialect {
    /// What a reply should have been, for a failure.
    fn name(&self) -> &'static str;

    /// All of a request but its `model` and the step's `options`.
    fn request(&self, prompt: &Prompt<'_>) -> Object;

    /// Takes out of a message the reasoning that is signed for what came before it, and says whether
    /// it had any.
    fn remove_signed(&self, message: &mut Value) -> bool;

    fn send(&self, url: &str, request: &Object) -> Result<http::Response, EffectError> {
        http::post(url).json(request).send()
    }

    /// Reads the reply that follows so many `turns`.
    fn read(&self, body: &str, turns: u32) -> Result<Reply, String>;
}

pub struct Prompt<'a> {
    pub system: Option<&'a str>,
    /// The first message.
    pub opening: &'a str,
    pub task: &'a str,
    pub turns: &'a VecDeque<Turn>,
    pub tools: &'a [Offer],
    pub output_schema: Option<&'a Value>,
    pub options: &'a Object,
}

pub struct Reply {
    /// The reply as messages of the next request. Models want their reasoning back as it was.
    pub messages: Vec<Value>,
    pub text: String,
    pub calls: Vec<Asked>,
    pub stop: Stop,
    pub usage: Usage,
}

/// A tool call, in the model's words.
pub struct Asked {
    pub id: String,
    pub tool: String,
    /// Meant to be JSON.
    pub arguments: String,
}

#[derive(PartialEq)]
pub enum Stop {
    Finished,
    /// The model goes on if it is sent its own reply.
    Paused,
    CutOff(String),
    Refused(String),
    /// The API has given a reason that does not say whether the reply is whole.
    Unknown(String),
}

impl Stop {
    /// With whatever the reply says about why.
    pub fn refused<'a>(explanations: impl IntoIterator<Item = Option<&'a str>>) -> Self {
        let given: Vec<_> = explanations
            .into_iter()
            .flatten()
            .map(str::trim)
            .filter(|text| !text.is_empty())
            .collect();
        Self::Refused(if given.is_empty() {
            "it gave no reason".to_owned()
        } else {
            given.join(": ")
        })
    }
}

/// Tokens, as the model reports them.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    input_tokens: u64,
    output_tokens: u64,
    total_tokens: u64,
}

impl Usage {
    /// Reads a reply's `usage`, where the `input` keys add up. What is missing counts as zero.
    pub fn read(usage: &Value, input: &[&str], output: &str) -> Self {
        let count = |key: &str| usage[key].as_u64().unwrap_or(0);
        let input_tokens = input.iter().map(|key| count(key)).fold(0, u64::saturating_add);
        let output_tokens = count(output);
        let total_tokens = count("total_tokens").max(input_tokens.saturating_add(output_tokens));
        Self { input_tokens, output_tokens, total_tokens }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.total_tokens = self.total_tokens.saturating_add(more.total_tokens);
    }
}

/// Gives the calls of one reply their ids. Some servers leave them out, or repeat one.
pub struct Ids {
    turns: u32,
    seen: HashSet<String>,
}

impl Ids {
    pub fn new(turns: u32) -> Self {
        Self { turns, seen: HashSet::new() }
    }

    /// `key` is where the call has its id.
    pub fn assign(&mut self, call: &mut Object, key: &str) -> String {
        let id = match call.get(key).and_then(Value::as_str) {
            Some(id) if !id.is_empty() && !self.seen.contains(id) => id.to_owned(),
            _ => format!("call_{}_{}", self.turns, self.seen.len()),
        };
        self.seen.insert(id.clone());
        call.insert(key.to_owned(), id.as_str().into());
        id
    }
}

/// The text among some blocks of content.
pub fn text_in(blocks: &[Value]) -> String {
    let texts = blocks.iter().filter(|block| block["type"] == "text");
    texts.filter_map(|block| block["text"].as_str()).collect()
}

/// An object of those members that are there.
pub fn object_of<const N: usize>(members: [(&str, Option<Value>); N]) -> Object {
    members.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

pub fn user_message(text: &str) -> Value {
    json!({ "role": "user", "content": text })
}
