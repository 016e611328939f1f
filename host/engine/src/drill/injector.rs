//! What a worker has around it in a trial: the recording in place of the world, and a hook on its
//! store.
//! Both know the boundaries, and spring the trial's fault at one of them.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use stepwell_rules::run::{Change, EffectStatus, Goal, RunId, Step, StopRequest};
use stepwell_sandbox::clock;
use tokio::sync::watch;
use tokio::task::{JoinHandle, yield_now};

use super::boundary::{Boundary, Case, Event, Fault, Place, Side};
use super::checker::Checker;
use super::expiry;
use super::recording::Recording;
use crate::control::{Stepwell, Verdict};
use crate::store::{Commit, CommitHook, Receipt, Store};

pub struct FaultInjector {
    pub recording: Arc<Recording>,
    /// An operator, whose way to the store is not hooked.
    pub stepwell: Stepwell,
    /// Set from a crash until the worker is replaced.
    pub is_dead: watch::Sender<bool>,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub checker: Checker,
    /// The fault that is yet to strike.
    pub armed: Option<Case>,
    /// In a trial with no fault, the cases that its boundaries offer.
    pub offered: Option<BTreeSet<Case>>,
    holds_lease: bool,
    /// The pause that is under way is to outlast the leases.
    pub is_expiry_due: bool,
    /// A `pause` or `cancel` that is under way, and when it must have returned.
    pub stop: Option<(StopRequest, JoinHandle<Result<Verdict<()>>>)>,
}

impl State {
    fn offer(&mut self, boundary: &Boundary) {
        let Some(offered) = &mut self.offered else { return };
        let faults =
            Fault::ALL.into_iter().filter(|&fault| fault != Fault::Expiry || self.holds_lease);
        offered.extend(faults.map(|fault| Case { fault, boundary: boundary.clone() }));
    }
}

impl FaultInjector {
    pub fn new(recording: Arc<Recording>, stepwell: Stepwell, armed: Option<Case>) -> Self {
        let offered = armed.is_none().then(BTreeSet::new);
        Self {
            recording,
            stepwell,
            is_dead: watch::Sender::new(false),
            state: Mutex::new(State { armed, offered, ..State::default() }),
        }
    }

    pub fn id(&self) -> RunId {
        self.recording.snapshot.run.id
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Never returns to a worker that has crashed.
    pub async fn if_alive(&self) {
        if *self.is_dead.borrow() {
            pending().await
        }
    }

    /// The worker is at a boundary.
    pub async fn pass(&self, place: &Place, event: Event, side: Side) -> Result<()> {
        let boundary = Boundary { place: place.clone(), event, side };
        let sprung = self.state().armed.take_if(|case| case.boundary == boundary);
        self.state().offer(&boundary);
        match sprung.map(|case| case.fault) {
            None => {}
            Some(Fault::Crash) => drop(self.is_dead.send_replace(true)),
            Some(Fault::Pause) => self.begin_stop(Goal::Pause).await?,
            Some(Fault::Expiry) => {
                self.state().is_expiry_due = true;
                self.begin_stop(Goal::Pause).await?
            }
            Some(Fault::Cancel) => self.begin_stop(Goal::Cancel).await?,
            Some(Fault::Timeout) => {
                self.outlast_every_round().await?;
                if event == Event::Send {
                    pending().await
                }
            }
        }
        self.if_alive().await;
        Ok(())
    }

    /// Returns once the request is stored. It cannot be carried out before the worker goes on.
    async fn begin_stop(&self, goal: Goal) -> Result<()> {
        let (stepwell, id) = (self.stepwell.clone(), self.id());
        let request = StopRequest::new(goal, clock::steady(), StopRequest::DEFAULT_BUDGET, true);
        let command = tokio::spawn(async move { stepwell.stop(id, request).await });
        while !command.is_finished() && self.stepwell.store.run(id).await?.request.is_none() {
            yield_now().await;
        }
        self.state().stop = Some((request, command));
        Ok(())
    }

    async fn outlast_every_round(&self) -> Result<()> {
        let snapshot = &self.recording.snapshot;
        let timeouts = snapshot
            .plan
            .tasks()
            .map(|task| snapshot.overrides.apply(u32::MAX, task.limits).timeout);
        tokio::time::advance(timeouts.max().ok_or_else(|| anyhow!("the plan has no step"))?).await;
        Ok(())
    }

    /// What a commit is to the rounds and effects that are on the recording.
    fn events_in(&self, changes: &[Change]) -> Vec<(Place, Event)> {
        let ends_round = changes.iter().any(|change| matches!(change, Change::Round(_)));
        // Whether a start shares its commit with another round's end can be a matter of timing.
        let awaited = self.state().armed.as_ref().map(|case| case.boundary.place.clone());
        let event = |change: &Change| match change {
            Change::Effect(effect) => {
                let place = Place::of_effect(effect);
                let is_outcome = effect.answer.is_some() && self.state().checker.has_intent(&place);
                let is_intent = effect.status == EffectStatus::Started;
                (is_intent || is_outcome)
                    .then_some((place, if is_intent { Event::Intent } else { Event::Outcome }))
            }
            Change::Round(round) => {
                Some((place_of(round.step, round.round, changes)?, Event::Checkpoint))
            }
            Change::Begin { step, .. } if !ends_round || awaited == Some(Place::of_round(step)) => {
                Some((Place::of_round(step), Event::Start))
            }
            _ => None,
        };
        let events = changes.iter().filter_map(event);
        events
            .filter(|(place, _)| self.recording.round(&place.step, place.round).is_some())
            .collect()
    }

    fn note_stored(&self, changes: &[Change]) {
        let State { checker, holds_lease, .. } = &mut *self.state();
        for change in changes {
            if let Change::Effect(effect) = change {
                checker.effect_stored(effect);
            } else if let Change::Leases(leases) = change {
                *holds_lease = leases.iter().any(|(_, lease)| expiry::can_expire(lease));
            } else if let Change::Round(round) = change
                && let Some(place) = place_of(round.step, round.round, changes)
            {
                checker.round_stored(place);
            }
        }
    }
}

/// A round knows its step by number, and the step is stored in the same commit.
fn place_of(number: u32, round: u32, changes: &[Change]) -> Option<Place> {
    let step: &Step = changes.iter().filter_map(Change::step).find(|step| step.number == number)?;
    Some(Place { round, ..Place::of_round(step) })
}

#[async_trait]
impl CommitHook for FaultInjector {
    async fn enter(&self) {
        self.if_alive().await;
    }

    async fn commit(&self, store: &Store, commit: Commit) -> Result<Receipt> {
        let (events, changes) = (self.events_in(&commit.changes), commit.changes.clone());
        for (place, event) in &events {
            self.pass(place, *event, Side::Before).await?;
        }
        let receipt = store.commit(commit).await?;
        if receipt.applied {
            self.note_stored(&changes);
        }
        for (place, event) in &events {
            self.pass(place, *event, Side::After).await?;
        }
        self.state().checker.is_cut |= receipt.found.request.is_some();
        Ok(receipt)
    }
}
