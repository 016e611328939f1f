//! Watches one trial, and notes each breach of a promise.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem::discriminant;

use super::boundary::Place;
use super::tape::{Take, Tape};
use crate::base::{Digest, Timestamp};
use crate::control::Report;
use crate::ledger::{Call, Remedy};
use crate::plan::Role;
use crate::run::{Effect, EffectStatus, Impact, Launch, Round, Status};

#[derive(Default)]
pub struct Witness {
    pub breaches: Vec<String>,
    /// The worker has been told to cut its guests.
    pub is_cut: bool,
    /// A pause or a cancel has been reported as done.
    pub is_hushed: bool,
    /// What the engine gave the first attempt at each round.
    begun: BTreeMap<Place, (Timestamp, Digest)>,
    ended: BTreeSet<Place>,
    /// The key of each effect that has reached the world.
    received: BTreeMap<Place, Digest>,
    /// The request that each key has carried.
    requests: HashMap<Digest, Digest>,
    /// Effects whose intent is stored, and those whose success is.
    intended: BTreeSet<Place>,
    succeeded: BTreeSet<Place>,
}

impl Witness {
    pub fn expect(&mut self, holds: bool, breach: impl FnOnce() -> String) {
        self.breaches.extend((!holds).then(breach));
    }

    pub fn has_received(&self, place: &Place) -> bool {
        self.received.contains_key(place)
    }

    /// How many rounds of the plan's own steps have ended.
    pub fn rounds_ended(&self) -> usize {
        self.ended.len()
    }

    pub fn has_intent(&self, place: &Place) -> bool {
        self.intended.contains(place)
    }

    pub fn round_begins(&mut self, launch: &Launch, take: &Take) {
        let (place, given) = (Place::of_round(&launch.step), (launch.clock, launch.seed));
        self.expect(!self.is_hushed, || format!("round {place} began after the run had stopped"));
        self.expect(!self.ended.contains(&place), || {
            format!("round {place} ran again after its checkpoint")
        });
        let first = *self.begun.entry(place.clone()).or_insert(given);
        self.expect(first == given, || {
            format!("two attempts at round {place} got other time or randomness")
        });
        let is_woken_alike =
            discriminant(&launch.step.cue.wake) == discriminant(&take.round.cue.wake);
        self.expect(is_woken_alike, || {
            format!("round {place} was not woken as recorded: a signal is lost or repeated")
        });
    }

    pub fn effect_begins(&mut self, place: &Place, call: &Call, recorded: Option<&Effect>) {
        self.expect(!self.is_cut && !self.is_hushed, || {
            format!("effect {place} started after its guest was cut")
        });
        // A check has another path and key in each sweep, and may put those in its requests.
        let is_recorded = recorded.is_some_and(|recorded| recorded.request == call.fingerprint());
        self.expect(is_recorded || Role::of(&place.step).is_check(), || {
            format!("effect {place}, `{}`, is not what the recording has", call.summary())
        });
    }

    /// An effect has reached the world, with this impact.
    pub fn receive(&mut self, place: &Place, key: Digest, call: &Call, impact: Impact) {
        self.expect(!self.is_hushed, || {
            format!("effect {place} was sent after the run had stopped")
        });
        let earlier = self.received.insert(place.clone(), key);
        if !call.needs_intent() {
            return;
        }
        self.expect(self.has_intent(place), || {
            format!("effect {place} was sent before its intent was stored")
        });
        let first = *self.requests.entry(key).or_insert(call.fingerprint());
        self.expect(first == call.fingerprint(), || {
            format!("the key of effect {place} has carried other bytes")
        });
        let Some(earlier) = earlier.filter(|_| call.is_write() && impact != Impact::None) else {
            return;
        };
        let breach = match call.remedy() {
            _ if self.succeeded.contains(place) => "although its answer was stored",
            Remedy::Resend(_) if earlier == key => return,
            Remedy::Resend(_) => "under another key",
            Remedy::Ask | Remedy::Examine | Remedy::Redo => "and nothing allowed that",
        };
        self.breaches.push(format!("write {place}, `{}`, was sent again {breach}", call.summary()));
    }

    pub fn effect_stored(&mut self, effect: &Effect) {
        if effect.status == EffectStatus::Started {
            self.intended.insert(Place::of_effect(effect));
        } else if effect.impact == Impact::Certain {
            self.succeeded.insert(Place::of_effect(effect));
        }
    }

    pub fn round_stored(&mut self, place: &Place, round: &Round, take: &Take) {
        if !Role::of(&place.step).is_check() {
            self.ended.insert(place.clone());
            self.expect(round.outcome == take.round.outcome, || {
                format!("round {place} did not end as recorded")
            });
        }
    }

    /// The run is final. It must own up to all that it did and, unless cancelled, have done all.
    pub fn conclude(&mut self, tape: &Tape, report: &Report) {
        let has_landed =
            |place: &Place| tape.effect(place).is_some_and(|(effect, _)| effect.may_have_landed());
        let listed: BTreeSet<_> = report
            .effects
            .iter()
            .filter(|effect| effect.status != EffectStatus::Failed)
            .map(|effect| effect.key)
            .collect();
        let unlisted =
            self.received.iter().filter(|(place, key)| has_landed(place) && !listed.contains(key));
        self.breaches.extend(
            unlisted
                .map(|(place, _)| format!("write {place} was made, and the run does not list it")),
        );
        if report.summary.status != Status::Done {
            return;
        }
        for (round, take) in tape.takes() {
            self.expect(self.ended.contains(&round), || format!("round {round} is lost"));
            for write in take
                .ledger
                .iter()
                .filter(|effect| effect.may_have_landed() && !effect.is_aside)
                .map(Place::of_effect)
            {
                self.expect(self.has_received(&write), || format!("write {write} is lost"));
            }
        }
        self.expect(report.queued_signals.is_empty(), || {
            "a signal was handed out and is still queued".to_owned()
        });
    }
}
