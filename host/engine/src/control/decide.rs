//! `approve` and `deny`, for a step's input or for a write that its grant holds.

use anyhow::Result;
use stepwell_rules::base::{Digest, Timestamp};
use stepwell_rules::run::{
    Actor, Decision, Effect, HeldWrite, Message, Objection, RunId, Snapshot, Step, StepStatus, Verb,
};
use stepwell_sandbox::clock;

use super::steer::overtaken;
use super::{Exchange, Stepwell, Verdict};

/// Less of a hash would fit another by chance, and an unset shell variable would fit all.
const SHORTEST_HASH: usize = 8;

/// What was approved or denied, as it was held.
pub enum Decided {
    /// A step, with its input.
    Step(Box<Step>),
    /// A write, with its request.
    Write(Box<Exchange>),
}

impl Stepwell {
    /// Approves or denies the step with a path or else the write with a key, if its hash starts with
    /// `expected`. Anyone may deny, since that lets nothing happen.
    pub async fn decide(
        &self,
        id: RunId,
        path_or_key: &str,
        expected: &str,
        approves: bool,
    ) -> Result<Verdict<Decided>> {
        let (snapshot, starter) = (self.store.snapshot(id).await?, self.store.starter(id).await?);
        let caller = starter.as_deref().filter(|_| snapshot.plan.is_one_call).map(Actor::parse);
        let may_decide = |path: &str, approvers: &[String]| match approves {
            true => Actor::parse(&self.actor).may_approve(path, approvers, caller),
            false => Ok(()),
        };
        if snapshot.step_at(path_or_key).is_ok() || check_input_hash(path_or_key).is_err() {
            let may_decide = |snapshot: &Snapshot, step: &Step| {
                may_decide(&step.path, snapshot.approvers(&step.path, Some(step)))
            };
            let held = self.decide_on_step(id, path_or_key, expected, approves, may_decide).await?;
            return Ok(held.map(|step| Decided::Step(step.into())));
        }

        let open = self.store.detail(id, 0).await?.effects;
        let effect = self.find_effect(id, path_or_key, &open).await?;
        let Some(Effect { path, grant, .. }) = open.iter().find(|it| it.id == effect.id) else {
            return Ok(Err(Objection::Forbidden(format!(
                "effect {} is {}, and is not held",
                effect.key.short(),
                effect.status
            ))));
        };
        let (key, exchange) = (effect.key, Exchange::of(effect));
        let write = HeldWrite { key, seal: exchange.request.input_hash.unwrap_or(key) };
        let draft = |snapshot: &Snapshot, step: Option<&Step>| {
            let step = holder_of(write, step, expected)?;
            may_decide(path, snapshot.plan.held_grants.get(grant).map_or(&[], |it| &it.approvers))?;
            check_undecided(snapshot, step, Some(write))?;
            let decision = Decision { write, denial: (!approves).then(|| self.denial()) };
            let details = format!("{} --input-hash {}", key.short(), write.seal.short());
            Ok((
                Message::Decide { step: step.number, decision },
                self.act(verb_of(approves), &details),
            ))
        };
        // A decision is forgotten with its round, which may have ended by now.
        let took_hold = |step: &Step| {
            step.has_decision_on(write)
                || ![StepStatus::Cancelled, StepStatus::Skipped].contains(&step.status)
        };
        Ok(self
            .write_to(id, path, draft, took_hold)
            .await?
            .map(|()| Decided::Write(exchange.into())))
    }

    /// `may_decide` is the rule for who may.
    pub(crate) async fn decide_on_step(
        &self,
        id: RunId,
        path: &str,
        expected: &str,
        approves: bool,
        may_decide: impl Fn(&Snapshot, &Step) -> Verdict<()>,
    ) -> Result<Verdict<Step>> {
        let mut held = None;
        let draft = |snapshot: &Snapshot, step: Option<&Step>| {
            let step = held.insert(held_step(step, path, expected)?);
            may_decide(snapshot, step).and_then(|()| check_undecided(snapshot, step, None))?;
            let (number, input) = (step.number, step.input_hash());
            let message = match approves {
                true => Message::Approve { step: number, input },
                false => Message::Deny { step: number, input, message: self.denial() },
            };
            Ok((
                message,
                self.act(verb_of(approves), &format!("{path} --input-hash {}", input.short())),
            ))
        };
        let took_hold =
            |step: &Step| (step.clearance.approved == Some(step.input_hash())) == approves;
        let verdict = self.write_to(id, path, draft, took_hold).await?;
        Ok(verdict.and_then(|()| held.ok_or_else(|| overtaken(path))))
    }

    fn denial(&self) -> String {
        let why = self.reason.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        format!("denied by {}{why}", self.actor)
    }
}

fn verb_of(approves: bool) -> Verb {
    if approves { Verb::Approve } else { Verb::Deny }
}

/// Checks the start of a hash that an operator has typed.
pub fn check_input_hash(start: &str) -> Result<(), String> {
    match start.len() >= SHORTEST_HASH && start.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        true => Ok(()),
        false => Err(format!(
            "give {SHORTEST_HASH} or more hex digits of the hash, as `show` prints them"
        )),
    }
}

fn held_step(step: Option<&Step>, path: &str, expected: &str) -> Verdict<Step> {
    let why = match step {
        Some(step) if step.is_held() => {
            return check_offer(
                &format!("the input of step {path}"),
                step.input_hash(),
                step.wake_at,
                expected,
            )
            .map(|()| step.clone());
        }
        Some(step) if let Some((write, _)) = step.held_writes().next() => {
            format!(
                "step {path} waits for the approval of a write; give its key, {}",
                write.key.short()
            )
        }
        Some(step) => format!("step {path} is {}, and is not waiting for approval", step.status),
        None => format!(
            "step {path} is pending, and can be approved or denied only once it waits with its input"
        ),
    };
    Err(Objection::Forbidden(why))
}

fn holder_of<'a>(write: HeldWrite, step: Option<&'a Step>, expected: &str) -> Verdict<&'a Step> {
    let name = format!("write {}", write.key.short());
    let why = match step {
        Some(step)
            if let Some((_, until)) = step.held_writes().find(|(held, _)| *held == write) =>
        {
            return check_offer(&name, write.seal, until, expected).map(|()| step);
        }
        Some(step) if step.has_decision_on(write) => format!("{name} has been decided on already"),
        Some(step) if step.status.is_trouble() => format!(
            "the step of {name} is {}; deal with that and resume the run, and the write waits for approval again",
            step.status
        ),
        Some(step) => {
            format!("{name} is not waiting for approval, and its step is {}", step.status)
        }
        None => format!("{name} is not waiting for approval"),
    };
    Err(Objection::Forbidden(why))
}

/// Whether what waits is still what the operator has looked at, and there is still time.
fn check_offer(what: &str, hash: Digest, until: Option<Timestamp>, expected: &str) -> Verdict<()> {
    let why = match until {
        _ if !hash.to_string().starts_with(&expected.to_ascii_lowercase()) => {
            format!("{what} has the hash {} now, not {expected}; look at it again", hash.short())
        }
        Some(until) if until <= clock::now() => {
            format!("{what} has counted as denied since {until}, because of `approve-within`")
        }
        _ => return Ok(()),
    };
    Err(Objection::Forbidden(why))
}

/// A decision that the run's worker has not read yet is as good as carried out.
fn check_undecided(snapshot: &Snapshot, held: &Step, write: Option<HeldWrite>) -> Verdict<()> {
    let decision = snapshot.mail.iter().find_map(|(_, message)| match message {
        Message::Approve { step, .. } if *step == held.number => Some("approved"),
        Message::Deny { step, .. } if *step == held.number => Some("denied"),
        Message::Decide { decision, .. } if Some(decision.write) == write => Some("decided on"),
        Message::Skip { path } if *path == held.path => Some("skipped"),
        _ => None,
    });
    decision.map_or(Ok(()), |what| {
        Err(Objection::Forbidden(format!("step {} has just been {what}", held.path)))
    })
}
