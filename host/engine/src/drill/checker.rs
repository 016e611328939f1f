//! Watches one trial, and notes each breach of a promise.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use stepwell_rules::base::{Digest, Timestamp};
use stepwell_rules::effect::{Call, Impact, Repeat};
use stepwell_rules::plan::TaskId;
use stepwell_rules::run::{Effect, EffectStatus, Ending, Launch, Status, Step};

use super::boundary::{Part, Place};
use super::expiry::Expired;
use super::recording::Recording;
use crate::control::Report;

#[derive(Default)]
pub struct Checker {
    pub breaches: Vec<String>,
    /// The worker has been told to cut its guests.
    pub is_cut: bool,
    /// A pause or a cancel has been reported as done.
    pub is_stopped: bool,
    pub approved: BTreeSet<String>,
    /// The steps whose checks have run since the run last changed hands by force.
    pub checked: BTreeSet<u32>,
    /// Set once the run's leases have been left to expire.
    pub expired: Option<Expired>,
    /// An operator has let the run go on without its leases, and so without its checks too.
    is_forced: bool,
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
    /// The take in which each stored answer was had. Only a retry may ask again.
    answered: BTreeMap<Place, u32>,
}

impl Checker {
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

    pub fn forced(&mut self) {
        self.is_forced = true;
        self.expired.iter_mut().for_each(Expired::accept);
    }

    pub fn round_begins(
        &mut self,
        Launch { step, clock, seed, .. }: &Launch,
        recording: &Recording,
    ) {
        let place = Place::of_round(step);
        self.expect(!self.is_stopped, || format!("round {place} began after the run had stopped"));
        self.expect(!self.ended.contains(&place), || {
            format!("round {place} ran again after its checkpoint")
        });
        let first = *self.begun.entry(place.clone()).or_insert((*clock, *seed));
        self.expect(first == (*clock, *seed), || {
            format!("two attempts at round {place} got other time or randomness")
        });
        self.expect(recording.wake(&place).is_none_or(|wake| wake == step.cue.wake), || {
            format!("round {place} was not woken as recorded")
        });
        if let Some(lease) = self.expired.as_mut().and_then(|leases| leases.relied_on_by(step)) {
            self.breaches.push(format!("round {place} began as if the lease `{lease}` still held"));
        }
        let plan = &recording.snapshot.plan;
        if step.role.is_check() {
            self.checked.extend(step.parent_number());
        } else if let Some(planned) = match step.task_id() {
            TaskId::Tool(name) => plan.tools.get(name).map(|tool| &tool.step),
            TaskId::Step(id) => plan.steps.iter().find(|planned| planned.id == id),
            _ => None,
        } {
            let is_checked = planned.requires.is_empty() || self.checked.contains(&step.number);
            self.expect(is_checked || self.is_forced, || {
                format!("round {place} began without its checks")
            });
            self.expect(!planned.approve || self.approved.contains(&step.path), || {
                format!("round {place} began without approval")
            });
        }
    }

    pub fn round_ends(&mut self, step: &Step, ending: &Ending, recording: &Recording) {
        let recorded = recording.round(&step.path, step.round).map(|take| take.round.outcome);
        let is_as_recorded = ending.outcome().is_none_or(|outcome| Some(outcome) == recorded);
        self.expect(is_as_recorded || step.role.is_check(), || {
            format!("round {} did not end as recorded", Place::of_round(step))
        });
    }

    pub fn effect_begins(&mut self, effect: &Effect, call: &Call, recorded: Option<&Effect>) {
        let place = Place::of_effect(effect);
        self.expect(!self.is_cut && !self.is_stopped, || {
            format!("effect {place} started after its guest was cut")
        });
        self.expect(self.answered.get(&place) != Some(&effect.take), || {
            format!("effect {place} started again, although its answer was stored")
        });
        // A check has another path and key in each sweep, and may put those in its requests.
        let is_recorded = recorded.is_some_and(|recorded| recorded.request == call.fingerprint());
        self.expect(is_recorded || place.is_in_check(), || {
            format!("effect {place}, `{}`, is not what the recording has", call.summary())
        });
    }

    /// An effect has reached the world. The plan and the recording say what it is, and not the
    /// engine.
    pub fn receive(&mut self, place: &Place, key: Digest, call: &Call, recording: &Recording) {
        self.expect(!self.is_stopped, || {
            format!("effect {place} was sent after the run had stopped")
        });
        let earlier = self.received.insert(place.clone(), key);
        let Some((recorded, _)) = recording.effect(place).filter(|(effect, _)| effect.write) else {
            return;
        };
        self.expect(self.has_intent(place), || {
            format!("effect {place} was sent before its intent was stored")
        });
        let first = *self.requests.entry(key).or_insert(call.fingerprint());
        self.expect(first == call.fingerprint(), || {
            format!("the key of effect {place} has carried other bytes")
        });
        let Some(earlier) = earlier.filter(|_| recorded.may_have_landed()) else { return };
        let breach = match recording.repeat(recorded) {
            _ if self.succeeded.contains(place) => "although it had succeeded",
            Some(Repeat::Keyed) if earlier == key => return,
            Some(Repeat::Keyed) => "under another key",
            Some(Repeat::Safe) => return,
            Some(Repeat::Ask) | None => "and nothing allowed that",
        };
        self.breaches.push(format!("write {place}, `{}`, was sent again {breach}", call.summary()));
    }

    pub fn effect_stored(&mut self, effect: &Effect) {
        let place = Place::of_effect(effect);
        self.intended.extend((effect.status == EffectStatus::Started).then(|| place.clone()));
        self.succeeded.extend((effect.impact == Impact::Certain).then(|| place.clone()));
        if effect.answer.is_some() {
            self.answered.insert(place, effect.take)
        } else {
            self.answered.remove(&place)
        };
    }

    pub fn round_stored(&mut self, place: Place) {
        self.ended.extend(Some(place).filter(|place| !place.is_in_check()));
    }

    /// The run is final. It must own up to all that it did and, unless cancelled, have done all.
    pub fn conclude(&mut self, recording: &Recording, part: Part, report: &Report) {
        let has_landed = |place: &Place| {
            recording.effect(place).is_some_and(|(effect, _)| effect.may_have_landed())
        };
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
        if report.summary.undo.unwrap_or(report.summary.status) != Status::Done {
            return;
        }
        for (round, take) in recording.rounds_of(part) {
            self.expect(self.ended.contains(&round), || format!("round {round} is lost"));
            for write in take
                .ledger
                .iter()
                .filter(|effect| effect.may_have_landed() && !effect.is_aside)
                .map(|effect| Place { ordinal: Some(effect.id.ordinal), ..round.clone() })
            {
                self.expect(self.has_received(&write), || format!("write {write} is lost"));
            }
        }
        self.expect(report.queued_signals.is_empty(), || {
            "a signal was handed out and is still queued".to_owned()
        });
    }
}
