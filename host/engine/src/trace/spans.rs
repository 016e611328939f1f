//! The spans of runs, steps and effects. They hold no input, output, URL or message.
//!
//! Ids are derived from the run's, so all workers agree on them. A run or a step that goes on after
//! it has failed or was blocked gets another span, under its first.

use std::sync::Arc;
use std::time::SystemTime;

use opentelemetry::trace::{self, SpanContext, SpanKind, TraceState};
use opentelemetry::{InstrumentationScope, KeyValue, SpanId, TraceFlags, TraceId};
use opentelemetry_sdk::trace::SpanData;
use stepwell_rules::base::{Digest, Timestamp, text};
use stepwell_rules::effect::{Answer, Head, Kind};
use stepwell_rules::plan::Plan;
use stepwell_rules::run::{
    Change, Effect, EffectId, EffectStatus, RunId, Standing, Status, Step, StepStatus,
};

use crate::model_reply::Reply;

/// Of the name of a model, which its provider chooses.
const MODEL_BYTES: usize = 100;

/// Something that a change brings to an end.
pub enum Ended {
    Run(Standing),
    Step(Box<Step>),
    Effect(Box<Effect>),
}

impl Ended {
    pub fn by(change: &Change) -> Option<Self> {
        match change {
            Change::Transfer(standing) if standing.status.is_outcome() => {
                Some(Self::Run(standing.clone()))
            }
            Change::Step(step)
                if step.is_over()
                    || step.status.is_trouble()
                    || step.status == StepStatus::Cancelled =>
            {
                Some(Self::Step(step.clone().into()))
            }
            Change::Effect(effect)
                if effect.answer.is_some() || effect.status == EffectStatus::InDoubt =>
            {
                Some(Self::Effect(effect.clone().into()))
            }
            _ => None,
        }
    }
}

/// What the store knows about a run's trace.
pub struct TracedRun {
    pub id: RunId,
    pub name: Option<String>,
    pub plan: Arc<Plan>,
    pub created_at: Timestamp,
    /// When it last went on from an outcome.
    pub resumed_at: Option<Timestamp>,
    /// The span of whoever has started it.
    pub caller: Option<SpanContext>,
}

/// A span, without what all of a run's have in common.
struct Span {
    id: SpanId,
    parent: SpanId,
    name: String,
    kind: SpanKind,
    times: (Timestamp, Timestamp),
    attributes: Vec<KeyValue>,
    error: Option<String>,
}

impl TracedRun {
    /// `before` is the status that the commit has found.
    pub fn span(&self, ended: &Ended, before: Status, now: Timestamp) -> Option<SpanData> {
        let Span { id, parent, name, kind, times: (start, end), mut attributes, error } =
            match ended {
                _ if self.caller.as_ref().is_some_and(|caller| !caller.is_sampled()) => {
                    return None;
                }
                Ended::Run(_) if before.is_outcome() => return None,
                // An operator has only changed what it says.
                Ended::Step(step) if before.is_outcome() && step.status.is_trouble() => {
                    return None;
                }
                Ended::Run(standing) => self.of_run(standing, now),
                Ended::Step(step) => self.of_step(step, now),
                Ended::Effect(effect) => self.of_effect(effect, now),
            };
        attributes.push(KeyValue::new("stepwell.run.id", self.id.to_string()));
        attributes.extend(error.clone().map(|error| KeyValue::new("error.type", error)));
        let own = TraceId::from_bytes(self.id.0.into_bytes());
        let trace = self.caller.as_ref().map_or(own, SpanContext::trace_id);
        let time = |at: Timestamp| SystemTime::UNIX_EPOCH + at.since_epoch();
        Some(SpanData {
            span_context: SpanContext::new(trace, id, TraceFlags::SAMPLED, false, TraceState::NONE),
            parent_span_id: parent,
            parent_span_is_remote: self.caller.as_ref().is_some_and(|it| it.span_id() == parent),
            span_kind: kind,
            name: name.into(),
            start_time: time(start),
            end_time: time(end.max(start)),
            attributes,
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: error.map_or(trace::Status::Unset, trace::Status::error),
            instrumentation_scope: InstrumentationScope::builder("stepwell").build(),
        })
    }

    fn span_id(&self, place: &str) -> SpanId {
        SpanId::from_bytes(Digest::of(format!("{} {place}", self.id)).0.as_chunks().0[0])
    }

    fn of_run(&self, Standing { status, reason, .. }: &Standing, now: Timestamp) -> Span {
        let (first, plan) = (self.span_id("run"), &self.plan.name);
        let caller = self.caller.as_ref().map_or(SpanId::INVALID, SpanContext::span_id);
        let (id, parent, verb) = match self.resumed_at {
            Some(at) => (self.span_id(&format!("run {}", at.0)), first, "resume"),
            None => (first, caller, "run"),
        };
        let mut attributes = vec![
            KeyValue::new("stepwell.plan", plan.clone()),
            KeyValue::new("stepwell.status", status.as_str()),
        ];
        attributes.extend(self.name.clone().map(|name| KeyValue::new("stepwell.run.name", name)));
        Span {
            id,
            parent,
            name: format!("{verb} {plan}"),
            kind: SpanKind::Internal,
            times: (self.resumed_at.unwrap_or(self.created_at), now),
            attributes,
            error: reason.map(|reason| reason.to_string()),
        }
    }

    fn of_step(&self, step: &Step, now: Timestamp) -> Span {
        let first_of = |number| self.span_id(&format!("step {number}"));
        let (id, parent) = match step.stops {
            0 => {
                (first_of(step.number), step.parent_number().map_or(self.span_id("run"), first_of))
            }
            stops => {
                (self.span_id(&format!("step {} {stops}", step.number)), first_of(step.number))
            }
        };
        let (task_id, mut attributes) = (
            step.task_id(),
            vec![
                KeyValue::new("stepwell.step.path", step.path.clone()),
                KeyValue::new("stepwell.step.rounds", i64::from(step.round)),
                KeyValue::new("stepwell.status", step.status.as_str()),
            ],
        );
        let task = self.plan.task(task_id);
        attributes.extend(task.map(|task| KeyValue::new("stepwell.step.uses", task.uses())));
        // A model may ask for any text as a tool's name.
        let name = task.map_or("unknown", |_| task_id.name());
        let operation = match task {
            _ if step.role.is_call() => Some(("execute_tool", "gen_ai.tool.name")),
            Some(task) if task.is_agent() && step.cursor.is_none() => {
                Some(("invoke_agent", "gen_ai.agent.name"))
            }
            _ => None,
        };
        if let Some((operation, key)) = operation {
            attributes.push(KeyValue::new("gen_ai.operation.name", operation));
            attributes.push(KeyValue::new(key, name.to_owned()));
        }
        Span {
            id,
            parent,
            name: format!(
                "{} {name}",
                operation.map_or(task_id.kind(), |(operation, _)| operation)
            ),
            kind: SpanKind::Internal,
            times: (step.began_at.unwrap_or(now), now),
            attributes,
            error: step.trouble.as_ref().map(|trouble| trouble.reason.to_string()),
        }
    }

    fn of_effect(&self, effect: &Effect, now: Timestamp) -> Span {
        let Effect { id, kind, grant, status, sends, take, answer, .. } = effect;
        let EffectId { step, round, ordinal, generation } = id;
        let verb = effect.summary.split(' ').next().unwrap_or_default();
        let mut name = match kind {
            Kind::Http | Kind::File => format!("{verb} {grant}"),
            Kind::Command => format!("command {grant}"),
            Kind::Mcp => format!("tools/call {}", effect.summary),
        };
        let mut attributes = vec![
            KeyValue::new("stepwell.effect.key", effect.key.to_string()),
            KeyValue::new("stepwell.effect.grant", grant.clone()),
            KeyValue::new("stepwell.effect.write", effect.write),
            KeyValue::new("stepwell.effect.sends", i64::from(*sends)),
            KeyValue::new("stepwell.status", status.as_str()),
        ];
        if let Some(Answer { head: Head::Http { status, .. }, body, .. }) = answer {
            attributes.push(KeyValue::new("http.request.method", verb.to_owned()));
            attributes.push(KeyValue::new("http.response.status_code", i64::from(*status)));
            let reply = (verb == "POST").then(|| Reply::read(body)).flatten();
            if let Some(Reply {
                model: Some(model), provider, input_tokens, output_tokens, ..
            }) = reply
            {
                let model = text::clip(&model, MODEL_BYTES).into_owned();
                name = format!("chat {model}");
                attributes.extend([
                    KeyValue::new("gen_ai.operation.name", "chat"),
                    KeyValue::new("gen_ai.provider.name", provider),
                    KeyValue::new("gen_ai.response.model", model),
                    KeyValue::new("gen_ai.usage.input_tokens", input_tokens as i64),
                    KeyValue::new("gen_ai.usage.output_tokens", output_tokens as i64),
                ]);
            }
        }
        let error = match answer {
            Some(Answer { head, .. }) => head.is_error().then(|| head.brief()),
            None => Some(status.to_string()),
        };
        Span {
            id: self.span_id(&format!(
                "effect {step} {round} {ordinal} {generation} {take} {sends} {status}"
            )),
            parent: self.span_id(&format!("step {step}")),
            name,
            kind: SpanKind::Client,
            times: (effect.at, answer.as_ref().map_or(now, |answer| answer.at)),
            attributes,
            error,
        }
    }
}
