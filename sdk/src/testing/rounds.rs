//! Takes a step through its rounds, by the host's rules.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use serde_json::Value;

use super::world::{self, Cut, WORLD, World};
use super::{Script, Trial};
use crate::bindings::exports::stepwell::plugin::steps::{
    Checkpoint, Context, Outcome, SignalWait, ToolCall, Wait, Wake,
};
use crate::step::{Step, decode};
use crate::{Failure, Result};

/// The host's defaults.
const RETRIES: u32 = 3;
const MOST_ROUNDS: u32 = 1_000_000;

/// Puts back the world of an outer trial, as when a scripted tool runs a harness of its own.
struct Outer(Option<World>);

impl Drop for Outer {
    fn drop(&mut self) {
        WORLD.set(self.0.take());
    }
}

pub fn play(step: &Step, script: &Script, input: &str, cut_after: Option<usize>) -> Trial {
    let _outer = Outer(WORLD.replace(Some(World::new(script.clone(), cut_after))));
    let mut context = Context {
        run: "00000000-0000-7000-8000-000000000000".to_owned(),
        step: step.name.to_owned(),
        key: "0".repeat(64),
        round: 0,
        input: input.to_owned(),
        state: None,
        wake: Wake::Ready,
        expired_leases: Vec::new(),
    };
    let mut calls = Vec::new();
    let output = loop {
        assert!(context.round < MOST_ROUNDS, "the step is not done after {MOST_ROUNDS} rounds");
        context.expired_leases = world::with(return_leases);
        let outcome = round(step, &context);
        context.round += u32::from(outcome.is_ok());
        match outcome {
            Ok(Outcome::Again(Checkpoint { state, wait })) => {
                (context.state, context.wake) = (Some(state), end_wait(wait, script, &mut calls));
            }
            Ok(Outcome::Done(output)) => break decode("output", &output),
            Err(failure) => break Err(failure),
        }
    };
    world::with(|world| Trial {
        output,
        effects: world.effects.clone(),
        calls,
        leases: world.leases.keys().cloned().collect(),
        log: world.log.clone(),
        rounds: context.round,
    })
}

fn round(step: &Step, context: &Context) -> Result<Outcome> {
    world::with(|world| world.ledger.clear());
    let mut retries = 0;
    loop {
        match attempt(step, context) {
            None => {}
            Some(Err(failure)) if failure.is_retry() && retries < RETRIES => {
                retries += 1;
                world::with(|world| {
                    let last_write = world.ledger.iter().rposition(|entry| entry.has_landed);
                    world.ledger.truncate(last_write.map_or(0, |ordinal| ordinal + 1));
                });
            }
            Some(outcome) => return outcome,
        }
    }
}

/// Gives `None` if it was interrupted.
fn attempt(step: &Step, context: &Context) -> Option<Result<Outcome>> {
    let logged = world::with(|world| {
        (world.reached, world.random) = (0, u64::from(context.round) << 32);
        world.log.len()
    });
    let returned = match catch_unwind(AssertUnwindSafe(|| step.run(context.clone()))) {
        Ok(outcome) => Some(outcome),
        Err(cause) if cause.is::<Cut>() => None,
        Err(panic) => resume_unwind(panic),
    };
    world::with(|world| {
        let missed = world.ledger.iter().skip(world.reached).find(|entry| entry.has_landed);
        if let Some(write) = missed {
            panic!(
                "the step has diverged from its ledger: it did not reach `{}`",
                write.effect.name
            );
        }
        let returned = returned.filter(|_| !world.is_cut());
        if returned.is_none() {
            world.log.truncate(logged);
        }
        returned
    })
}

fn end_wait(wait: Wait, script: &Script, made: &mut Vec<(String, Value)>) -> Wake {
    let pass =
        |millis: u64| world::with(|world| world.now_ms = world.now_ms.saturating_add(millis));
    match wait {
        Wait::Nothing => Wake::Ready,
        Wait::SleepMs(millis) => {
            pass(millis);
            Wake::Ready
        }
        Wait::Signal(SignalWait { names, timeout_ms }) => {
            let signal = world::with(|World { script, .. }| {
                let oldest =
                    script.signals.iter().position(|signal| names.contains(&signal.name))?;
                Some(script.signals.remove(oldest))
            });
            signal.map(Wake::Signal).unwrap_or_else(|| {
                let forever =
                    || panic!("the step waits for one of {names:?} forever; add `.signal(…)`");
                pass(timeout_ms.unwrap_or_else(forever));
                Wake::TimedOut
            })
        }
        Wait::Calls(calls) => {
            let call = |ToolCall { tool, input }| {
                let result = match script.tools.iter().find(|scripted| scripted.name == tool) {
                    Some(scripted) => (scripted.call)(&input),
                    None => Err(Failure::new(format!("the step has no tool `{tool}`"))),
                };
                made.push((tool, decode("input", &input).unwrap_or_default()));
                result.map_err(Failure::into_wit)
            };
            Wake::Results(calls.into_iter().map(call).collect())
        }
    }
}

/// The leases that have run out between two rounds.
fn return_leases(world: &mut World) -> Vec<String> {
    let expired = world.leases.extract_if(.., |_, (expires_ms, _)| *expires_ms <= world.now_ms);
    let returned = |(name, (_, is_renewable)): (String, (u64, bool))| {
        assert!(is_renewable, "the lease `{name}` has expired, which would block the run");
        name
    };
    expired.map(returned).collect()
}
