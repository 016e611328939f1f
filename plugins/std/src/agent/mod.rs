//! A model in a loop with tools. Each round makes one call to the model, so a pause loses none.

mod anthropic;
mod dialect;
mod memory;
mod openai;
#[cfg(test)]
mod tests;
mod toolbox;

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use stepwell_sdk::{Failure, Next, Result, Wake, again, context, done, log, step};

use self::dialect::{Dialect, Prompt, Reply, Stop, Usage};
use self::memory::Memory;
use self::toolbox::Toolbox;
use crate::text;

const MAX_TURNS: u32 = 50;
/// About 64,000 tokens.
const HISTORY_BYTES: usize = 256 << 10;
/// Bytes of a reply that a failure quotes.
const QUOTED_BYTES: usize = 300;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Job {
    /// The whole endpoint, like `http://model.grant/chat/completions`.
    #[schemars(extend("format" = "uri"))]
    url: String,
    model: String,
    task: String,
    system: Option<String>,
    #[serde(default)]
    api: Api,
    /// How many replies the model gets to finish in. The default is 50.
    max_turns: Option<NonZeroU32>,
    /// Past this size, older turns are cut down to notes. The default is 262144.
    #[schemars(range(min = 4096, max = 4194304))]
    history_bytes: Option<usize>,
    /// More keys for each request, like `max_tokens` or `temperature`.
    #[serde(default)]
    #[schemars(extend("properties" = { "messages": false, "model": false, "stream": false, "tools": false }))]
    options: Map<String, Value>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum Api {
    #[default]
    Openai,
    Anthropic,
}

#[derive(Serialize, JsonSchema)]
pub struct Verdict {
    /// The model's last words.
    answer: String,
    turns: u32,
    usage: Usage,
}

/// Gives a model a task and the step's tools, and returns its answer.
#[step]
pub fn agent(job: Job, memory: Option<Memory>) -> Result<Next<Memory, Verdict>> {
    let (mut memory, most_turns) =
        (memory.unwrap_or_default(), job.max_turns.map_or(MAX_TURNS, NonZeroU32::get));
    if memory.turns >= most_turns {
        let message = format!("the model has no answer after max-turns = {most_turns}");
        return Err(Failure::new(message).with_data(&memory.usage));
    }
    let history_bytes = job.history_bytes.unwrap_or(HISTORY_BYTES);
    if let Wake::Results(results) = context().wake {
        memory.hear(results, history_bytes);
    }
    memory.shrink_to(history_bytes);

    let toolbox = Toolbox::of_step();
    let reply = ask(&job, &memory, &toolbox)?;
    memory.turns += 1;
    memory.usage += reply.usage;
    if reply.calls.is_empty() && reply.stop == Stop::Finished {
        return Ok(done(Verdict { answer: reply.text, turns: memory.turns, usage: memory.usage }));
    }
    if !reply.text.trim().is_empty() {
        log::info(reply.text.trim());
    }
    let calls: Vec<_> = reply.calls.iter().map(|call| toolbox.call(call)).collect();
    memory.remember(reply);
    Ok(again(memory).calling(calls))
}

/// A reply that can be acted on. One that another try may mend asks for a retry.
fn ask(job: &Job, memory: &Memory, toolbox: &Toolbox) -> Result<Reply> {
    let dialect: &dyn Dialect = match job.api {
        Api::Openai => &openai::ChatCompletions,
        Api::Anthropic => &anthropic::Messages,
    };
    let prompt = Prompt {
        system: job.system.as_deref(),
        opening: &memory.opening(&job.task),
        turns: &memory.recent,
        tools: &toolbox.offers,
    };
    let mut request = dialect.request(&prompt);
    request.insert("model".to_owned(), job.model.as_str().into());
    request.extend(job.options.clone());

    let answer = dialect.send(&job.url, &request)?.ok()?;
    let body = answer.text();
    let quoted = text::clip(body.trim(), QUOTED_BYTES);
    let reply = dialect.read(&body, memory.turns).map_err(|why| {
        Failure::retry(format!("the model's reply is not {} ({why}): {quoted}", dialect.name()))
    })?;
    match &reply.stop {
        // Not even the calls that look whole are made, since the model had more to say.
        Stop::CutOff(why) => Err(Failure::new(format!(
            "the model's reply was cut off ({why}); raise its limit in `options`, or lower `history-bytes`"
        ))),
        Stop::Refused(why) => Err(Failure::new(format!("the model has refused the task: {why}"))),
        Stop::Finished if reply.calls.is_empty() && reply.text.trim().is_empty() => {
            Err(Failure::retry(format!("the model's reply has no text and no tool call: {quoted}")))
        }
        Stop::Finished | Stop::Paused => Ok(reply),
    }
}
