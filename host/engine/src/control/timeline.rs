//! A run's latest rounds and effects, laid out in time.

#![allow(missing_docs, reason = "a plain field goes by its name")]

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;
use stepwell_rules::base::{Digest, Timestamp};
use stepwell_rules::run::{EffectStatus, RunId, Step, StepStatus};

use super::{EffectReport, Stepwell};
use crate::store::{EffectFilter, LaneEffect};

/// How many steps a timeline has at most. Each costs a query.
const STEPS: usize = 100;
/// How many rounds that have ended it has at most, and also how many effects.
const SPANS: usize = 300;

/// What happened in a run, in order.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Timeline {
    /// In the order in which they began.
    pub spans: Vec<Span>,
    /// Whether earlier ones are left out.
    pub truncated: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Span {
    #[serde(flatten)]
    pub kind: SpanKind,
    pub lane: String,
    pub step: String,
    pub round: u32,
    /// Unix time.
    #[schemars(with = "i64")]
    pub start_ms: Timestamp,
    /// `None` while it is in flight.
    #[schemars(with = "Option<i64>")]
    pub end_ms: Option<Timestamp>,
    pub label: String,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum SpanKind {
    Round { status: StepStatus },
    Effect { status: EffectStatus, key: Digest, write: bool },
}

impl Stepwell {
    /// A run's latest rounds and effects, laid out in time.
    pub async fn timeline(&self, id: RunId) -> Result<Timeline> {
        let detail = self.store.detail(id, STEPS + 1).await?;
        let is_orphaned = self.summarise(detail.run).await?.orphaned;
        let filter = EffectFilter { run: Some(id), ..EffectFilter::default() };
        let effects = self.store.effects(filter, SPANS + 1).await?;
        let mut steps = detail.steps;
        let mut truncated = steps.len() > STEPS || effects.len() > SPANS;

        let effects = effects.into_iter().take(SPANS).rev();
        let effects: Vec<_> =
            effects.map(|listed| Span::effect(listed.item, is_orphaned)).collect();
        // Only a round's last attempt is timed, but its effects show how long it went on.
        let last_effects: HashMap<_, _> =
            effects.iter().map(|span| ((&*span.step, span.round), span.last_moment())).collect();
        let span = |step: &Step, round, status, start: Timestamp, took| {
            let last_effect = last_effects.get(&(&*step.path, round)).copied();
            let end = (start + took).max(last_effect.unwrap_or_default());
            Span {
                kind: SpanKind::Round { status },
                lane: step.lane.clone(),
                step: step.path.clone(),
                round,
                start_ms: start,
                end_ms: (status != StepStatus::Running || is_orphaned).then_some(end),
                label: format!("round {round}"),
            }
        };

        // A long step must not crowd out the others, so it gets only the room that they leave.
        steps.sort_by_key(|step| (!step.status.is_finished(), step.parent.is_none(), step.number));
        let mut steps = steps.split_off(steps.len().saturating_sub(STEPS));
        steps.sort_by_key(|step| step.round);
        let (mut spans, mut room) = (Vec::new(), SPANS);
        for (index, step) in steps.iter().enumerate() {
            let share = (room / (steps.len() - index)).min(step.round as usize);
            let from = step.round - share as u32;
            (room, truncated) = (room - share, truncated || from > 0);
            for past in self.store.rounds(id, step.number, from, share).await? {
                let took = Duration::from_millis(past.took_ms);
                spans.push(span(step, past.round, StepStatus::Done, past.clock, took));
            }
            let current = |start| span(step, step.round, step.status, start, Duration::ZERO);
            spans.extend(step.clock.filter(|_| step.status != StepStatus::Done).map(current));
        }
        spans.extend(effects);
        spans.sort_by_key(|span| span.start_ms);
        Ok(Timeline { spans, truncated })
    }
}

impl Span {
    fn effect(LaneEffect { lane, effect }: LaneEffect, is_orphaned: bool) -> Self {
        // An answer with a note has come from an operator or a `confirm`, long after the send.
        let own_answer = effect.answer.as_ref().filter(|_| effect.note.is_none());
        let (round, answered_at) = (effect.id.round, own_answer.map(|answer| answer.at));
        let EffectReport { key, step, write, status, at, summary, .. } =
            EffectReport::new(effect, is_orphaned);
        Self {
            kind: SpanKind::Effect { status, key, write },
            lane,
            step,
            round,
            start_ms: at,
            end_ms: (status != EffectStatus::Started).then(|| at.max(answered_at.unwrap_or(at))),
            label: summary,
        }
    }

    fn last_moment(&self) -> Timestamp {
        self.end_ms.unwrap_or(self.start_ms)
    }
}
