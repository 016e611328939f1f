//! The notifications that go into the same commit as their events.

use serde_json::{Value, json};

use super::Machine;
use crate::base::{Digest, Json, Timestamp, text};
use crate::plan::{Occasion, TaskId};
use crate::run::{Change, Effect, EffectStatus, Notification, RunEvent, Standing, Status, Step};

/// Of what is to be approved. A message is no place for more.
const INPUT_BYTES: usize = 4096;

impl Machine {
    /// Those for a run that comes to stand like this.
    pub(super) fn tell_of_outcome(&self, standing: &Standing, now: Timestamp) -> Vec<Change> {
        let occasion = match standing.status {
            _ if self.plan.notify.is_empty() || self.activity.0 == standing.status => {
                return Vec::new();
            }
            Status::Blocked => Occasion::Blocked,
            Status::Failed => Occasion::Failed,
            Status::Done if self.undoing.is_none() => Occasion::Done,
            _ => return Vec::new(),
        };
        let step = self.queues.first_in_trouble().and_then(|number| self.active.get(&number));
        let message = standing.message.clone().unwrap_or_else(|| "the run is done".to_owned());
        let event =
            RunEvent { reason: standing.reason, message, ..self.event(occasion, step, "show", "") };
        self.tell(&event, step, now)
    }

    pub(super) fn tell_of_held_step(&mut self, step: &Step, now: Timestamp) {
        let rest = format!(" {} --input-hash {}", step.path, step.input_hash().short());
        let input = step.input.clone().unwrap_or_else(Json::null);
        let input = match input.as_str().len() {
            ..=INPUT_BYTES => input,
            _ => Value::from(text::clip(input.as_str(), INPUT_BYTES)).into(),
        };
        let message = format!("step {} waits for approval", step.path);
        let event = RunEvent {
            message,
            input,
            ..self.event(Occasion::Approval, Some(step), "approve", &rest)
        };
        self.next.changes.extend(self.tell(&event, Some(step), now));
    }

    /// `recorded` is what the step's attempt has to store.
    pub(super) fn tell_of_held_writes(&mut self, step: &Step, recorded: &[Change], now: Timestamp) {
        for change in recorded {
            if let Change::Effect(Effect {
                status: EffectStatus::Held,
                head: Some(head),
                key,
                body,
                summary,
                ..
            }) = change
            {
                let rest =
                    format!(" {} --input-hash {}", key.short(), head.seal.unwrap_or(*key).short());
                let body = String::from_utf8_lossy(body.as_deref().unwrap_or_default());
                let input = json!({ "method": head.method, "url": head.url, "body": text::clip(&body, INPUT_BYTES) });
                let event = RunEvent {
                    message: format!("the write `{summary}` waits for approval"),
                    input: input.into(),
                    ..self.event(Occasion::Approval, Some(step), "approve", &rest)
                };
                self.next.changes.extend(self.tell(&event, Some(step), now));
            }
        }
    }

    /// `verb` and `rest` stand around the run in the command to type.
    fn event(&self, status: Occasion, step: Option<&Step>, verb: &str, rest: &str) -> RunEvent {
        RunEvent {
            run: self.id.to_string(),
            name: self.handle.clone(),
            plan: self.plan.name.clone(),
            status,
            reason: None,
            message: String::new(),
            step: step.map(|step| step.path.clone()),
            input: Json::null(),
            link: String::new(),
            next: format!("stepwell {verb} {}{rest}", text::quote(&self.handle)),
            count: 1,
        }
    }

    fn tell(&self, event: &RunEvent, step: Option<&Step>, now: Timestamp) -> Vec<Change> {
        let wanted =
            self.plan.notify.iter().enumerate().filter(|(_, it)| it.on.contains(&event.status));
        let task = step.map(Step::task_id).map(TaskId::name);
        let notifications = wanted.map(|(index, notify)| {
            let kind =
                json!(["notify", event.plan, index, event.status, event.reason, task]).to_string();
            let occurrence =
                json!([self.epoch, step.map(|step| step.take), event.next]).to_string();
            Change::Notify(Box::new(Notification {
                plan: self.plan.notifying(notify).into(),
                event: event.clone(),
                at: now,
                seed: Digest::of_parts([&self.seed.0, kind.as_bytes(), occurrence.as_bytes()]),
                group: notify.group.map(|group| (Digest::of(&kind), group)),
            }))
        });
        notifications.collect()
    }
}
