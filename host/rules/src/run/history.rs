//! What a script has asked for and been told so far, against which its new code catches up.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{CallResult, Cue, Effect, Happened, Role, Round, Step, Ticket};
use crate::base::{Digest, Json, Timestamp};
use crate::effect::{Answer, Impact};

/// Marks a round that begins without a heap, because the script's code was swapped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CatchUp {
    /// For each swap within the round, the ordinal of the first effect that the new code makes.
    pub swaps: Vec<u32>,
    pub next_ticket: Ticket,
}

impl Cue {
    /// The ordinal of the first effect that the round's present code makes.
    pub fn first_ordinal(&self) -> u32 {
        self.swaps().last().copied().unwrap_or(0)
    }

    pub(super) fn swaps(&self) -> &[u32] {
        self.catch_up.as_ref().map_or(&[], |catch_up| &catch_up.swaps)
    }
}

/// How a script has asked for a call.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Asked {
    pub content: Digest,
    pub round: u32,
    /// Those of the script, at the time.
    pub restarts: u32,
}

/// What the store has on one step.
pub struct Recorded {
    pub run_seed: Digest,
    pub rounds: Vec<Round>,
    /// In order, with all generations.
    pub effects: Vec<Effect>,
    pub calls: Vec<Step>,
    /// The steps of the run at or under which a write may have taken effect.
    pub writers: HashSet<u32>,
}

#[derive(Debug)]
pub struct History {
    /// That of the first round.
    pub seed: Digest,
    pub began: Timestamp,
    /// In the order in which the script was told.
    pub past: Vec<Past>,
}

#[derive(Debug)]
pub enum Past {
    /// Time has moved on.
    Clock(Timestamp),
    /// The same, and timers that were due have fired.
    Tick(Timestamp),
    Ask(PastAsk),
}

#[derive(Debug)]
pub struct PastAsk {
    pub content: Digest,
    /// What it was, if it may have changed the world, so that new code must ask for it too.
    pub write: Option<String>,
    pub outcome: PastOutcome,
    /// For a read of code that was swapped in, the length of the history that this code was given. It
    /// may have made the read anywhere on its way through that.
    pub since: Option<usize>,
}

#[derive(Debug)]
pub enum PastOutcome {
    /// It also moves the time on, and fires timers.
    Answer(Answer),
    Signal(Json),
    Call(CallResult),
    /// A call whose end the script has not been told of.
    Open(Ticket),
    /// A write that a retry sends again under its key.
    Unknown,
}

/// The content of a wait for a signal.
pub fn signal_content(name: &str) -> Digest {
    Digest::of_parts([b"signal", name.as_bytes()])
}

impl History {
    /// That of a step up to its current round, which has begun. It stays the same whatever the
    /// store records afterwards.
    pub fn of(step: &Step, key: Digest, recorded: Recorded) -> Self {
        let Recorded { run_seed, mut rounds, effects, calls, writers } = recorded;
        rounds.truncate(step.round as usize);
        let restarts = rounds.first().map_or(step.restarts, |first| first.restarts);
        let seed = Step { round: 0, restarts, ..step.clone() }.seed(run_seed, key);
        let mut calls = calls_by_ticket(&calls, &rounds);
        let call_ask = |(content, call): (Digest, &Step), outcome| {
            let may_write =
                writers.contains(&call.number) || (call.has_started() && !call.is_over());
            let tool = call.role.tool().unwrap_or_default();
            let write = may_write.then(|| format!("the call {} of `{tool}`", call.path));
            Past::Ask(PastAsk { content, write, outcome, since: None })
        };
        let mut by_round = BTreeMap::<u32, BTreeMap<u32, Effect>>::new();
        for effect in effects.into_iter().filter(|effect| !effect.is_aside) {
            by_round.entry(effect.id.round).or_default().insert(effect.id.ordinal, effect);
        }

        let now = step.clock.unwrap_or_default();
        let cues = rounds.iter().map(|round| (round.clock, &round.cue)).chain([(now, &step.cue)]);
        let mut past = Vec::new();
        for (round, (clock, cue)) in (0..).zip(cues) {
            past.push(Past::Clock(clock));
            let events = cue.wake.events();
            past.extend(events.iter().filter_map(|event| match &event.happened {
                Happened::Timer => Some(Past::Tick(clock)),
                Happened::Signal(signal) => Some(Past::Ask(PastAsk {
                    content: signal_content(&signal.name),
                    write: None,
                    since: None,
                    outcome: PastOutcome::Signal(signal.payload.clone()),
                })),
                Happened::Call(result) => {
                    Some(call_ask(calls.remove(&event.ticket)?, PastOutcome::Call(result.clone())))
                }
            }));
            if round > 0 && !events.iter().any(|event| event.happened == Happened::Timer) {
                past.push(Past::Tick(clock));
            }
            let effects = by_round.remove(&round).unwrap_or_default();
            add_effects(&mut past, effects, cue, round == step.round);
        }
        past.extend(
            calls.into_iter().map(|(ticket, call)| call_ask(call, PastOutcome::Open(ticket))),
        );
        Self { seed, began: rounds.first().map_or(now, |first| first.clock), past }
    }
}

/// The calls that these rounds have made, and not rounds that a restart has dropped.
fn calls_by_ticket<'a>(
    calls: &'a [Step],
    rounds: &[Round],
) -> BTreeMap<Ticket, (Digest, &'a Step)> {
    let entry = |call: &'a Step| {
        let Role::Call { ticket, asked: Some(asked), .. } = &call.role else { return None };
        let is_kept = rounds.get(asked.round as usize)?.restarts == asked.restarts;
        is_kept.then_some((*ticket, (asked.content, call)))
    };
    calls.iter().filter_map(entry).collect()
}

/// Of what earlier code has done in a round that it did not end, as much binds as would in a retry.
fn add_effects(
    past: &mut Vec<Past>,
    mut effects: BTreeMap<u32, Effect>,
    cue: &Cue,
    is_current: bool,
) {
    let own = effects.split_off(&cue.first_ordinal()).into_values().filter(|_| !is_current);
    let mut effects: Vec<_> = effects.into_values().collect();
    effects.truncate(effects.iter().rposition(Effect::may_have_landed).map_or(0, |last| last + 1));
    let unknown = effects.pop_if(|last| last.impact == Impact::Possible).filter(|_| is_current);
    // How many swaps came before it.
    let version =
        |effect: &Effect| cue.swaps().partition_point(|&first| first <= effect.id.ordinal);
    // An open write that one version has left to the next was never that one's to hear of.
    let last_of_version = |pair: &[Effect]| {
        (version(&pair[0]) < version(&pair[1]) && pair[0].continued).then_some(pair[0].id)
    };
    let handed_on: Vec<_> = effects.windows(2).filter_map(last_of_version).collect();
    effects.retain(|effect| !handed_on.contains(&effect.id));
    effects.extend(own);
    effects.sort_by_key(|effect| (version(effect), effect.answer.as_ref().map(|answer| answer.at)));

    let ask = |effect: &Effect, outcome, since| {
        let write = effect.may_have_landed().then(|| format!("`{}`", effect.summary));
        Past::Ask(PastAsk { content: effect.request, write, outcome, since })
    };
    for effects in effects.chunk_by(|a, b| version(a) == version(b)) {
        let since = (version(&effects[0]) > 0).then_some(past.len());
        past.extend(effects.iter().filter_map(|effect| {
            Some(ask(
                effect,
                PastOutcome::Answer(effect.answer.clone()?),
                since.filter(|_| !effect.write),
            ))
        }));
    }
    past.extend(unknown.map(|effect| ask(&effect, PastOutcome::Unknown, None)));
}
