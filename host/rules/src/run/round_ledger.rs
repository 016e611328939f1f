//! What earlier attempts at a round recorded, and what that means for the next request. No I/O.
//!
//! A retry deletes nothing. Each entry carries the `take` in which it was performed, and the
//! entries that still bind the step are worked out from that whenever the ledger is opened.

use std::collections::{BTreeMap, HashMap};

use crate::base::{Digest, Timestamp, caps};
use crate::effect::{Answer, Call, Impact};
use crate::run::{Change, Effect, EffectId, EffectStatus, Step};

pub struct RoundLedger {
    step_key: Digest,
    path: String,
    take: u32,
    /// Whether a retry would be an operator's, and not one that the step has asked for.
    is_resumed: bool,
    /// Whether it is a recording, against which the round is only being replayed.
    is_recording: bool,
    /// The place of the next effect, at generation 0.
    next: EffectId,
    /// The latest entry at each ordinal that this attempt has not reached.
    entries: BTreeMap<u32, Effect>,
    /// The first generation that is unused, at each ordinal whose entries were set aside.
    unused: HashMap<u32, u32>,
    /// Entries below this ordinal bind the step. The rest are stale, and are performed afresh.
    kept: u32,
    /// The round's last write, if it was left open and this is the retry.
    reopened: Option<u32>,
    /// The step's open writes so far, by their requests.
    open: HashMap<Digest, Effect>,
}

/// What to do about a request.
#[derive(Debug)]
pub enum Lookup {
    /// Give the answer that an earlier attempt got.
    Recorded(Answer),
    /// An earlier attempt asked for something else here. This says what.
    Diverged(String),
    Perform(Box<Entry>),
}

/// An effect that has no answer to give yet.
#[derive(Debug)]
pub struct Entry {
    pub effect: Effect,
    /// Whether it is one more effect for the run, and not another send of an old one.
    pub is_new: bool,
    /// Whether an earlier take was refused under this key.
    pub was_refused: bool,
    /// What becomes of other entries, to be stored together with this one.
    pub consequences: Vec<Change>,
}

impl Entry {
    fn again(effect: Effect) -> Self {
        Self { effect, is_new: false, was_refused: false, consequences: Vec::new() }
    }
}

impl RoundLedger {
    /// `ledger` has the entries of the step's round, after the open writes of its earlier ones.
    pub fn open(step: &Step, step_key: Digest, ledger: Vec<Effect>) -> Self {
        // What earlier code has done in this round is like an earlier round.
        let first = step.cue.first_ordinal();
        let is_own = |effect: &Effect| effect.id.round == step.round && effect.id.ordinal >= first;
        let (this_round, mut earlier): (Vec<_>, Vec<_>) = ledger.into_iter().partition(is_own);
        earlier.retain(|effect| {
            effect.id.round < step.round || (effect.is_open() && !effect.is_aside)
        });
        let (aside, binding): (Vec<_>, Vec<_>) = this_round.into_iter().partition(|e| e.is_aside);
        let entries: BTreeMap<_, _> = binding.into_iter().map(|e| (e.id.ordinal, e)).collect();

        let last_kept = entries.values().rfind(|e| e.take == step.take || e.may_have_landed());
        // A write that took no effect counts as the last only if the previous take reached it, and
        // nothing is reopened that this take has already passed.
        let was_reached =
            |effect: &Effect| effect.write && effect.take.wrapping_add(1) == step.take;
        let last_write = entries
            .values()
            .rfind(|e| e.take == step.take || e.may_have_landed() || was_reached(e));
        Self {
            step_key,
            path: step.path.clone(),
            take: step.take,
            is_resumed: step.retries == 0,
            is_recording: false,
            next: EffectId { step: step.number, round: step.round, ordinal: first, generation: 0 },
            kept: last_kept.map_or(0, |effect| effect.id.ordinal + 1),
            reopened: last_write
                .filter(|e| e.is_open() && e.take != step.take)
                .map(|e| e.id.ordinal),
            open: earlier.into_iter().map(|effect| (effect.request, effect)).collect(),
            unused: aside.iter().map(|e| (e.id.ordinal, e.id.generation + 1)).collect(),
            entries,
        }
    }

    /// For a replay, which every entry binds. `latest` has the round's latest entry at each
    /// ordinal.
    pub fn of_recording(step: &Step, step_key: Digest, latest: Vec<Effect>) -> Self {
        let own = latest.into_iter().filter(|effect| effect.id.ordinal >= step.cue.first_ordinal());
        let entries = own.map(|effect| (effect.id.ordinal, effect)).collect();
        Self {
            is_recording: true,
            entries,
            kept: u32::MAX,
            ..Self::open(step, step_key, Vec::new())
        }
    }

    pub fn next_ordinal(&self) -> u32 {
        self.next.ordinal
    }

    /// Moves on to the next ordinal, with the call that the step makes there.
    pub fn look_up(&mut self, call: &Call, now: Timestamp) -> Lookup {
        let (id, request) = (self.next, call.fingerprint());
        self.next.ordinal += 1;
        let mut entry = match self.entries.remove(&id.ordinal) {
            Some(kept) if id.ordinal < self.kept && kept.request != request => {
                return Lookup::Diverged(departure(&kept, call));
            }
            Some(mut kept) if id.ordinal < self.kept => {
                if self.reopened == Some(id.ordinal) {
                    kept.doubt(why_open(&kept));
                } else if let Some(answer) = kept.answer.clone() {
                    self.note(kept);
                    return Lookup::Recorded(answer);
                }
                Entry::again(kept)
            }
            Some(mut stale)
                if stale.request == request
                    && !self.open.contains_key(&request)
                    && !self.needs_new_key(&stale, call) =>
            {
                let was_refused = call.needs_intent() && stale.is_refused();
                // One that is held has not been tried yet, and its wait goes on.
                if stale.status != EffectStatus::Held {
                    stale.void();
                }
                Entry { was_refused, ..Entry::again(stale) }
            }
            stale => {
                let unused = self.unused.get(&id.ordinal).copied().unwrap_or(0);
                let generation = stale.as_ref().map_or(unused, |stale| stale.id.generation + 1);
                let mut entry = self.new_entry(EffectId { generation, ..id }, call, request, now);
                entry.consequences.extend(stale.and_then(abandon));
                entry
            }
        };
        entry.effect.take = self.take;
        Lookup::Perform(Box::new(entry))
    }

    /// Whether a target may have saved its refusal under the key, and would give it for ever. Not
    /// every target says so, and then it shows only by the refusal coming again.
    fn needs_new_key(&self, stale: &Effect, call: &Call) -> bool {
        call.needs_intent()
            && stale.is_refused()
            && (is_replayed(stale) || (self.is_resumed && stale.sends > 1))
    }

    /// The same call under a new key, if a send has only brought back a refusal from an earlier
    /// take.
    pub fn after_saved_refusal(
        &mut self,
        sent: &Entry,
        call: &Call,
        now: Timestamp,
    ) -> Option<Entry> {
        let Entry { effect, was_refused, .. } = sent;
        let id = EffectId { generation: effect.id.generation + 1, ..effect.id };
        (*was_refused && effect.is_refused() && is_replayed(effect))
            .then(|| self.new_entry(id, call, effect.request, now))
    }

    /// Remembers an answered effect if the step might ask for the same write again.
    pub fn note(&mut self, mut effect: Effect) {
        if effect.is_open() {
            effect.body = None;
            effect.answer.iter_mut().for_each(|answer| answer.body = Default::default());
            self.open.insert(effect.request, effect);
        }
    }

    pub fn has_open_writes(&self) -> bool {
        !self.open.is_empty()
            || self.entries.values().any(|e| e.write && e.impact == Impact::Possible)
    }

    /// The step has returned. Fails if it has not accounted for a write that it made before.
    pub fn close(&mut self) -> Result<Vec<Change>, String> {
        // A recording also has writes that were refused or set aside, which its last attempt did
        // not make.
        let is_binding = |e: &&Effect| {
            if self.is_recording { e.may_have_landed() && !e.is_aside } else { e.write }
        };
        if let Some(write) = self.entries.range(..self.kept).map(|(_, e)| e).find(is_binding) {
            return Err(omission(write));
        }
        Ok(std::mem::take(&mut self.entries).into_values().filter_map(abandon).collect())
    }

    fn new_entry(&mut self, id: EffectId, call: &Call, request: Digest, now: Timestamp) -> Entry {
        let (body, same) = (call.body(), self.open.remove(&request));
        let key = same.as_ref().map_or_else(|| id.key(&self.step_key), |same| same.key);
        let kept = if call.is_write() { caps::KEPT_BODY_BYTES } else { caps::KEPT_READ_BYTES };
        let mut effect = Effect {
            head: Some(call.head(key, &body).into()),
            id,
            path: self.path.clone(),
            key,
            kind: call.kind(),
            grant: call.grant.clone(),
            write: call.is_write(),
            request,
            summary: call.summary(),
            body: (call.is_write() || !body.is_empty()).then(|| body.slice(..body.len().min(kept))),
            status: EffectStatus::Failed,
            impact: Impact::None,
            sends: 0,
            take: self.take,
            at: now,
            answer: None,
            note: None,
            target: None,
            witness: None,
            not_before: None,
            sender: None,
            continued: false,
            is_aside: false,
        };
        let Some(same) = same else {
            return Entry { is_new: true, ..Entry::again(effect) };
        };
        (effect.sends, effect.at, effect.head) = (same.sends, same.at, same.head.clone());
        effect.doubt(why_open(&same));
        Entry { consequences: vec![Change::Continued(same.id)], ..Entry::again(effect) }
    }
}

/// Says how a call differs from the one that is recorded in its place.
fn departure(Effect { id, summary, .. }: &Effect, call: &Call) -> String {
    let (asked, EffectId { round, ordinal, .. }) = (call.summary(), id);
    let changed = if *summary == asked { ", with other content" } else { "" };
    format!(
        "effect {ordinal} of round {round} was `{summary}`, but the step now asks for `{asked}`{changed}"
    )
}

/// Says that a step has returned before a recorded write.
fn omission(Effect { id: EffectId { round, ordinal, .. }, summary, .. }: &Effect) -> String {
    format!(
        "the step ended round {round} without reaching effect {ordinal}, `{summary}`, which is recorded"
    )
}

fn is_replayed(effect: &Effect) -> bool {
    effect.answer.as_ref().is_some_and(|answer| answer.head.is_replayed())
}

fn why_open(write: &Effect) -> String {
    let status = write.answer.as_ref().map(|answer| answer.head.brief()).unwrap_or_default();
    format!("it was answered {status}, which does not say whether it took effect")
}

/// Nothing will come back for a stale entry that is held, or is a read that was cut off.
fn abandon(mut stale: Effect) -> Option<Change> {
    (stale.is_unsettled() || stale.status == EffectStatus::Held).then(|| {
        stale.void();
        Change::Effect(stale)
    })
}

#[cfg(test)]
mod tests;
