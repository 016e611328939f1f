//! Settling a write in doubt with its step's `confirm`, in place of an operator.
//!
//! The step waits for `after`, asks the store for its first write in doubt, and starts a child to
//! look at the target. That repeats until no doubt is left. Whatever goes wrong on the way blocks
//! the step, as if it had no `confirm`.

use bytes::Bytes;
use serde_json::Value;

use super::Machine;
use crate::base::json::Part;
use crate::base::units::Span;
use crate::base::{Json, Timestamp};
use crate::effect::{Answer, Impact};

use crate::run::{
    Change, Doubt, Effect, EffectId, Handover, Level, LogLine, Reason, Role, Step, StepStatus,
    Trouble, Wait,
};

/// A write that is lost this often is not sent again without a person.
const MOST_SENDS: u32 = 5;

impl Machine {
    /// Has a step that a write in doubt has just blocked wait for its `confirm`, if it has one.
    pub(super) fn await_confirm(&mut self, step: &mut Step, now: Timestamp) {
        let is_in_doubt = step.status == StepStatus::Blocked
            && step.trouble.as_ref().is_some_and(|trouble| trouble.reason == Reason::InDoubt);
        let confirm =
            is_in_doubt.then(|| self.planned(&self.plan, step)?.confirm.as_ref()).flatten();
        if let Some(after) = confirm.map(|confirm| confirm.after) {
            // To go on from a doubt is a retry, as it is after `resolve`.
            (step.take, step.retries) = (step.take_on_resume(), 0);
            step.wait_for(Wait::Confirm { child: None, has_settled: false });
            step.wake_at = Some(now + after);
            let doubt = step.trouble.as_ref().map_or("", |trouble| &trouble.message);
            self.log(
                step,
                Level::Warn,
                format!("{doubt}; its `confirm` looks in {}", Span(after)),
                now,
            );
        }
    }

    pub(super) fn ask_for_doubt(&mut self, step: &mut Step) {
        step.wake_at = None;
        self.next.changes.push(Change::FindDoubt { step: step.number });
        self.next.questions += 1;
    }

    /// Takes in what the store has found.
    pub(super) fn look_into(&mut self, step: &mut Step, doubt: Option<Doubt>) {
        let Some(Wait::Confirm { has_settled, .. }) = step.wait else { return };
        match doubt.map(|doubt| self.confirm_of(step, &doubt)) {
            None if has_settled => step.set_status(StepStatus::Queued),
            None => step.give_up_confirm("has found no write to look for"),
            Some(Err(why)) => step.give_up_confirm(&why),
            Some(Ok(child)) => {
                step.wait = Some(Wait::Confirm { child: Some(child.number), has_settled });
                self.next.changes.extend(
                    child.input.clone().map(|input| Change::Input { step: child.number, input }),
                );
                self.keep_first(child);
            }
        }
    }

    fn confirm_of(
        &mut self,
        step: &Step,
        Doubt { write, may_still_be_sent }: &Doubt,
    ) -> Result<Step, String> {
        let confirm = self.planned(&self.plan, step).and_then(|planned| planned.confirm.as_ref());
        let task = &confirm.ok_or("is no longer in the plan")?.task;
        if write.id.round != step.round {
            return Err("cannot help, since the step has gone on from that write".to_owned());
        }
        let input = self.inputs.render_confirm(step, task, seen_by_confirm(write));
        let input = self
            .plan
            .with_plain_integers(task, input.map_err(|why| format!("has no input: {why}"))?);
        let against_resend = match write.sends {
            _ if *may_still_be_sent => {
                Some("its worker has not ended, and may still send it".to_owned())
            }
            MOST_SENDS.. => Some(format!("it has been sent {} times", write.sends)),
            _ => None,
        };
        let role = Role::Confirm {
            of: step.task_id().name().to_owned(),
            is_of_tool: step.role.is_call(),
            write: write.id,
            grant: write.grant.clone(),
            against_resend,
        };
        let number = self.new_number();
        let child = step.child(
            number,
            format!("{}/confirm.{number}", step.path),
            role,
            Handover::Everything,
        );
        Ok(Step { input: Some(input), ..child })
    }

    /// Passes on to a step what its `confirm` has come to.
    pub(super) fn confirmed(&mut self, mut step: Step, child: &Step, now: Timestamp) {
        match self.finding(child, now) {
            Ok((write, found)) => {
                let what = if found.is_some() {
                    "has happened"
                } else {
                    "has not happened, so it goes again"
                };
                self.log(
                    &step,
                    Level::Info,
                    format!("its `confirm` has found that the write {what}"),
                    now,
                );
                self.next.changes.push(Change::Confirmed { write, take: step.take, found });
                step.wait = Some(Wait::Confirm { child: None, has_settled: true });
                step.wake_at = Some(now);
            }
            Err(why) => step.give_up_confirm(&why),
        }
        self.update(step, now);
    }

    fn finding(
        &self,
        child: &Step,
        now: Timestamp,
    ) -> Result<(EffectId, Option<(Answer, Impact)>), String> {
        let Role::Confirm { write, grant, against_resend, .. } = &child.role else {
            return Err("is missing".to_owned());
        };
        let output =
            child.result().map_err(|failure| format!("has failed: {}", failure.message))?;
        let given = |key| output.part().member(key).filter(|value| value.as_str() != "null");
        match (given("happened").map(Part::as_str), against_resend) {
            (Some("true"), _) => {}
            (Some("false"), None) => return Ok((*write, None)),
            (Some("false"), Some(why)) => {
                return Err(format!("has not found the write, but {why}"));
            }
            _ => {
                return Err("has given neither `happened = true` nor `happened = false`".to_owned());
            }
        }
        let grant = self.plan.grants.get(grant).ok_or("cannot answer for a grant that is gone")?;
        let statuses = grant.kind().statuses();
        let status = given("status").map(|status| {
            let status = status.as_str().parse().ok().filter(|status| statuses.contains(status));
            status.ok_or(format!(
                "has given a `status` that is not from {} to {}",
                statuses.start(),
                statuses.end()
            ))
        });
        let body =
            given("body").map(|body| body.string().unwrap_or_else(|| body.as_str().to_owned()));
        let (head, body, impact) =
            grant.answer_given(status.transpose()?, body.map_or(Bytes::new(), Bytes::from));
        Ok((*write, Some((Answer { head, body, at: now }, impact))))
    }

    fn log(&mut self, step: &Step, level: Level, message: String, at: Timestamp) {
        let line = LogLine { at, step: step.path.clone(), round: step.round, level, message };
        self.next.changes.push(Change::Log(line));
    }
}

impl Step {
    fn give_up_confirm(&mut self, why: &str) {
        let doubt = self.trouble.as_ref().map_or("a write is in doubt", |trouble| &trouble.message);
        self.stop(Trouble::new(Reason::InDoubt, format!("{doubt}; its `confirm` {why}")));
    }
}

/// `${effect}`. It has no `json` unless all of the body is kept and is JSON, so that a reference to
/// that fails, and nothing is looked for under a wrong value.
fn seen_by_confirm(Effect { key, head, body, summary, .. }: &Effect) -> Json {
    let url =
        head.as_ref().map_or(summary.split_once(' ').map_or("", |(_, url)| url), |head| &head.url);
    let json =
        body.as_ref().filter(|body| head.as_ref().is_none_or(|head| head.body_bytes == body.len()));
    let json = json.and_then(|body| Json::parse(str::from_utf8(body).ok()?).ok());
    let (key, url) = (Json::from(Value::from(key.to_string())), Json::from(Value::from(url)));
    let members =
        [("key", &key), ("url", &url)].into_iter().chain(json.iter().map(|json| ("json", json)));
    Json::object(members.map(|(name, value)| (name, value.part())))
}
