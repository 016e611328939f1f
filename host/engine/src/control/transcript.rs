//! `transcript`: the conversations of a run's agents, put together from their ledgers.
#![allow(missing_docs, reason = "a plain field goes by its name")]

use std::collections::HashMap;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Serialize;
use stepwell_rules::base::json::Part;
use stepwell_rules::base::{Json, Timestamp, names, text};
use stepwell_rules::plan::Plan;
use stepwell_rules::run::{Awaited, LogLine, Objection, RunId, Step, StepStatus, call_path};

use super::Stepwell;
use crate::model_reply::Reply;

/// Unless all is asked for: how many turns, bytes of each text, and calls under one call.
const TURNS: u32 = 100;
const TEXT_BYTES: usize = 2000;
const INNER_CALLS: usize = 20;

/// One step of `std.agent`.
#[derive(Serialize, JsonSchema)]
pub struct Conversation {
    pub step: String,
    pub model: String,
    pub system: Option<String>,
    pub task: String,
    /// Whether it goes on from a `history`.
    pub is_continued: bool,
    /// How many turns came before those that are listed.
    pub earlier_turns: u32,
    pub turns: Vec<Turn>,
}

/// One reply of the model.
#[derive(Serialize, JsonSchema)]
pub struct Turn {
    /// From 1.
    pub number: u32,
    #[serde(serialize_with = "Timestamp::as_text")]
    pub at: Timestamp,
    /// As much as the API shows of it.
    pub reasoning: String,
    pub text: String,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub calls: Vec<TurnCall>,
    /// What the step has logged about it as a warning or an error.
    pub notes: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct TurnCall {
    pub tool: String,
    /// As the model wrote them. For `run_code`, the code.
    pub arguments: String,
    /// The path of the call's step, unless the call was not made.
    pub step: Option<String>,
    pub status: Option<StepStatus>,
    pub waits_for: Option<Awaited>,
    /// Its output, or the message of its failure.
    pub result: Option<String>,
    pub is_error: bool,
    /// Those that it has made in turn, as code does.
    pub calls: Vec<InnerCall>,
    /// How many of those came before the listed ones.
    pub earlier_calls: usize,
}

#[derive(Serialize, JsonSchema)]
pub struct InnerCall {
    pub tool: String,
    pub step: String,
    pub input: Option<String>,
    pub status: StepStatus,
    pub waits_for: Option<Awaited>,
    pub result: Option<String>,
}

struct Reader<'a> {
    stepwell: &'a Stepwell,
    id: RunId,
    plan: &'a Plan,
    is_full: bool,
}

impl Stepwell {
    /// The conversation of the step at `path`, or else those of all agents of the run.
    pub async fn transcript(
        &self,
        id: RunId,
        path: Option<&str>,
        is_full: bool,
    ) -> Result<Vec<Conversation>> {
        let plan = self.store.snapshot(id).await?.plan;
        let (reader, task_of) =
            (Reader { stepwell: self, id, plan: &plan, is_full }, plan.task_finder());
        let mut agents = Vec::new();
        if plan.tasks().any(|task| task.is_agent()) {
            agents = self.store.bare_steps(id).await?;
            agents.retain(|step| {
                step.has_started()
                    && step.cursor.is_none()
                    && task_of(step.task_id()).is_some_and(|task| task.is_agent())
            });
        }
        if let Some(path) = path.filter(|path| agents.iter().all(|step| step.path != *path)) {
            let help = names::suggest(path, agents.iter().map(|step| step.path.as_str()));
            bail!(Objection::Unknown(format!(
                "the run has no agent `{path}` that has begun; {help}"
            )));
        }
        let mut conversations = Vec::new();
        for agent in agents.iter().filter(|step| path.is_none_or(|path| step.path == path)) {
            conversations.push(reader.conversation(agent).await?);
        }
        Ok(conversations)
    }
}

impl Reader<'_> {
    async fn conversation(&self, agent: &Step) -> Result<Conversation> {
        let (store, id) = (&self.stepwell.store, self.id);
        let input = store
            .steps(id, agent.number, 1)
            .await?
            .pop()
            .and_then(|step| step.input)
            .unwrap_or_else(Json::null);
        let given =
            |key| input.part().member(key).and_then(Part::string).map(|text| self.cut(&text));
        let earlier_turns = if self.is_full { 0 } else { agent.round.saturating_sub(TURNS) };
        let (calls, warnings) =
            (store.calls(id, agent.number).await?, store.warnings(id, &agent.path).await?);
        let calls: HashMap<_, _> = calls.iter().map(|call| (call.path.as_str(), call)).collect();
        let rounds = store
            .rounds(id, agent.number, earlier_turns, (agent.round - earlier_turns) as usize)
            .await?;
        let restarts: HashMap<_, _> =
            rounds.iter().map(|round| (round.round, round.restarts)).collect();
        drop(rounds);

        let mut turns = Vec::new();
        for round in earlier_turns..=agent.round {
            let ledger = store.ledger(id, agent.number, round).await?;
            let answer = ledger
                .iter()
                .rev()
                .filter(|effect| effect.id.round == round)
                .find_map(|effect| effect.answer.as_ref());
            let notes = warnings.iter().filter(|line| line.round == round);
            let notes: Vec<_> = notes.map(|LogLine { message, .. }| self.cut(message)).collect();
            let Some(answer) = answer else { continue };
            let Reply { reasoning, text, calls: asked, input_tokens, output_tokens, .. } =
                Reply::read(&answer.body).unwrap_or_default();
            let mut made = Vec::new();
            for (index, (tool, arguments)) in (0..).zip(asked) {
                let path = restarts
                    .get(&round)
                    .map(|&restarts| call_path(&agent.path, round, index, restarts));
                made.push(
                    self.call(&tool, &arguments, path.and_then(|path| calls.get(&*path).copied()))
                        .await?,
                );
            }
            let (reasoning, text) = (self.cut(&reasoning), self.cut(&text));
            turns.push(Turn {
                number: round + 1,
                at: answer.at,
                reasoning,
                text,
                input_tokens,
                output_tokens,
                calls: made,
                notes,
            });
        }
        Ok(Conversation {
            step: agent.path.clone(),
            model: given("model").unwrap_or_default(),
            system: given("system"),
            task: given("task").unwrap_or_default(),
            is_continued: input
                .part()
                .member("history")
                .is_some_and(|history| history != Part::NULL),
            earlier_turns,
            turns,
        })
    }

    async fn call(&self, tool: &str, arguments: &str, step: Option<&Step>) -> Result<TurnCall> {
        let code = step.filter(|step| {
            self.plan
                .tools
                .get(step.role.tool().unwrap_or_default())
                .is_some_and(|tool| tool.runs_code)
        });
        let (source, inner) = match code {
            Some(code) => (
                code.input.as_ref().and_then(|input| input.part().member("code")?.string()),
                self.stepwell.store.calls(self.id, code.number).await?,
            ),
            None => (None, Vec::new()),
        };
        let earlier_calls = if self.is_full { 0 } else { inner.len().saturating_sub(INNER_CALLS) };
        let inner_call = |call: &Step| InnerCall {
            tool: call.role.tool().unwrap_or_default().to_owned(),
            step: call.path.clone(),
            input: call.input.as_ref().map(|input| self.cut(input.as_str())),
            status: call.status,
            waits_for: call.awaits(),
            result: self.result_of(call),
        };
        Ok(TurnCall {
            tool: self.cut(tool),
            arguments: self.cut(source.as_deref().unwrap_or(arguments)),
            step: step.map(|step| step.path.clone()),
            status: step.map(|step| step.status),
            waits_for: step.and_then(Step::awaits),
            result: step.and_then(|step| self.result_of(step)),
            is_error: step.is_some_and(|step| step.status.is_trouble()),
            calls: inner[earlier_calls..].iter().map(inner_call).collect(),
            earlier_calls,
        })
    }

    /// Of a server's tool, its text.
    fn result_of(&self, call: &Step) -> Option<String> {
        let task = self.plan.task(call.task_id()).filter(|task| task.output.is_none());
        let is_of_server = task.is_some_and(|task| self.plan.server_of(task).is_some());
        let output = call.output.as_ref().map(|output| {
            let text = is_of_server.then(|| output.part().member("text")?.string()).flatten();
            text.filter(|text| !text.is_empty()).unwrap_or_else(|| output.to_string())
        });
        output.or_else(|| Some(call.trouble.as_ref()?.message.clone())).map(|text| self.cut(&text))
    }

    fn cut(&self, text: &str) -> String {
        text::clip(text, if self.is_full { usize::MAX } else { TEXT_BYTES }).into_owned()
    }
}
