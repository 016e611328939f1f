//! A model in a loop with tools. Each round makes one call to the model, so a pause loses none.

mod anthropic;
mod dialect;
mod input_schema;
mod memory;
mod openai;
mod responses;
mod structured;
#[cfg(test)]
mod tests;
mod toolbox;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stepwell_sdk::{Failure, Next, Result, Wake, again, context, done, log, step};

use self::dialect::{Dialect, Object, Prompt, Reply, Stop, Usage};
use self::memory::{History, Memory};
use self::toolbox::Toolbox;
use crate::text;

const MAX_TURNS: u32 = 50;
/// About 64,000 tokens.
const HISTORY_BYTES: usize = 256 << 10;
/// Bytes of a reply that a failure quotes.
const QUOTED_BYTES: usize = 300;
/// What the step adds to a request by itself. A server may not know it, so `false` leaves it out.
const OPTIONAL_KEYS: [&str; 4] = ["include", "output_config", "response_format", "text"];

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
    /// More keys for each request, like `max_completion_tokens` or `reasoning_effort`.
    #[serde(default)]
    #[schemars(extend("properties" = { "input": false, "messages": false, "model": false, "stream": false, "tools": false }))]
    options: Object,
    /// A JSON Schema that the answer must fit. The output then has it as `json`.
    #[schemars(with = "Option<Object>")]
    output_schema: Option<Value>,
    /// Whether the output has `history`.
    #[serde(default)]
    return_history: bool,
    /// That of an earlier step. The conversation goes on, with `task` as its next message.
    #[schemars(with = "Option<Object>")]
    history: Option<History>,
    /// Whether the model writes JavaScript that calls the tools, in place of calling each itself.
    #[serde(default)]
    code: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Api {
    #[default]
    Openai,
    Responses,
    Anthropic,
}

#[derive(Serialize, JsonSchema)]
pub struct Verdict {
    /// The model's last words.
    answer: String,
    /// The same as a value, with `output-schema`.
    #[serde(skip_serializing_if = "Option::is_none")]
    json: Option<Value>,
    turns: u32,
    usage: Usage,
    /// With `return-history`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Object>")]
    history: Option<History>,
}

/// Gives a model a task and the step's tools, and returns its answer.
#[step]
pub fn agent(job: Job, memory: Option<Memory>) -> Result<Next<Memory, Verdict>> {
    let mut memory = memory.map_or_else(|| job.begin(), Ok)?;
    let most_turns = job.max_turns.map_or(MAX_TURNS, NonZeroU32::get);
    if memory.turns >= most_turns {
        let message = format!("the model has no answer after max-turns = {most_turns}");
        return Err(Failure::new(message).with_data(&memory.usage));
    }
    if memory.history.api != job.api {
        return Err(Failure::new(
            "the conversation so far is for another `api`, and can only go on with that",
        ));
    }
    let history_bytes = job.history_bytes.unwrap_or(HISTORY_BYTES);
    if let Wake::Results(results) = context().wake {
        memory.history.hear(results.into_iter().map(toolbox::text_of), history_bytes);
    }
    memory.history.shrink_to(history_bytes);

    let toolbox = Toolbox::of_step(job.code)?;
    let reply = job.ask(&mut memory, &toolbox)?;
    memory.turns += 1;
    memory.usage += reply.usage;
    let calls: Vec<_> = reply.calls.iter().map(|call| toolbox.call(call)).collect();
    let (is_answer, answer) =
        (calls.is_empty() && reply.stop == Stop::Finished, reply.text.clone());
    memory.history.remember(reply);
    if !is_answer {
        if !answer.trim().is_empty() {
            log::info(answer.trim());
        }
        return Ok(again(memory).calling(calls));
    }
    match job
        .output_schema
        .as_ref()
        .map(|schema| structured::read(schema, &answer))
        .transpose()?
        .transpose()
    {
        Ok(json) => {
            let Memory { turns, usage, history } = memory;
            let history = job.return_history.then(|| history.concluded(&job.task));
            Ok(done(Verdict { answer, json, turns, usage, history }))
        }
        Err(objection) => {
            log::warn(&objection);
            memory.history.tell(objection);
            Ok(again(memory))
        }
    }
}

impl Job {
    fn begin(&self) -> Result<Memory> {
        self.output_schema.iter().try_for_each(structured::vet)?;
        let history =
            self.history.clone().map_or_else(|| History::new(self.api), History::continued);
        Ok(Memory { history, ..Memory::default() })
    }

    /// A reply that can be acted on. One that another try may mend asks for a retry.
    fn ask(&self, memory: &mut Memory, toolbox: &Toolbox) -> Result<Reply> {
        let dialect: &dyn Dialect = match self.api {
            Api::Openai => &openai::ChatCompletions,
            Api::Responses => &responses::Responses,
            Api::Anthropic => &anthropic::Messages,
        };
        let request = self.request(dialect, &mut memory.history, toolbox);
        let answer = dialect.send(&self.url, &request)?.ok()?;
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
            Stop::Unknown(why) => Err(Failure::new(format!(
                "the model's reply has ended with `{why}`, so it may not be whole; see the server's manual for that word"
            ))),
            Stop::Refused(why) => {
                Err(Failure::new(format!("the model has refused the task: {why}")))
            }
            Stop::Finished if reply.calls.is_empty() && reply.text.trim().is_empty() => Err(
                Failure::retry(format!("the model's reply has no text and no tool call: {quoted}")),
            ),
            Stop::Finished | Stop::Paused => Ok(reply),
        }
    }

    fn request(&self, dialect: &dyn Dialect, history: &mut History, toolbox: &Toolbox) -> Object {
        let system = [
            self.system.clone(),
            toolbox.guide.clone(),
            self.output_schema.as_ref().map(structured::instruction),
        ];
        let system = system.into_iter().flatten().reduce(|all, part| format!("{all}\n\n{part}"));
        history.drop_stale_reasoning(dialect, |history| {
            let tools: Vec<_> = toolbox
                .offers
                .iter()
                .map(|tool| json!([tool.name, tool.summary, tool.schema]))
                .collect();
            let context = json!([
                self.model,
                system,
                self.options.get("system"),
                tools,
                history.opening(&self.task)
            ]);
            format!(
                "{:x}",
                BuildHasherDefault::<DefaultHasher>::new().hash_one(context.to_string())
            )
        });
        let mut request = dialect.request(&Prompt {
            system: system.as_deref(),
            opening: &history.opening(&self.task),
            task: &self.task,
            turns: &history.recent,
            tools: &toolbox.offers,
            output_schema: self.output_schema.as_ref(),
            options: &self.options,
        });
        request.insert("model".to_owned(), self.model.as_str().into());
        for (key, option) in self.options.clone() {
            // The format of an answer shares these two with other settings.
            match (request.get_mut(&key), option) {
                (Some(Value::Object(own)), Value::Object(more))
                    if ["output_config", "text"].contains(&&*key) =>
                {
                    own.extend(more)
                }
                (_, Value::Bool(false)) if OPTIONAL_KEYS.contains(&&*key) => {
                    drop(request.remove(&key))
                }
                (_, option) => drop(request.insert(key, option)),
            }
        }
        request
    }
}
