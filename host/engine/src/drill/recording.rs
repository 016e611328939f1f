//! A recorded run, in memory.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use stepwell_rules::base::{Digest, Json, Timestamp};
use stepwell_rules::effect::{Answer, Repeat};
use stepwell_rules::plan::Role;
use stepwell_rules::run::{
    CallResult, Effect, Round, RunId, Signal, Snapshot, Step, StepStatus, Wake, step_key,
};
use stepwell_sandbox::{Sandbox, clock};

use super::boundary::{Part, Place};
use crate::control::{Record, RoundRecord};
use crate::store::Store;

pub struct Recording {
    /// Without its steps.
    pub snapshot: Snapshot,
    /// When each trial begins. That is after the recording, as for any later attempt, so a sleep
    /// that a guest has been through is over.
    pub start: Timestamp,
    /// If the run has an undo, the plan's own steps as that found them.
    pub before_undo: Vec<Step>,
    /// The past rounds of each step. Of a check, those of the last sweep that it passed.
    steps: BTreeMap<String, Vec<RecordedRound>>,
    /// The steps' inputs, if a restart or an amendment has left some that the plan would not make.
    edited_inputs: BTreeMap<String, Json>,
}

pub struct RecordedRound {
    pub round: Round,
    /// The step's key, which is not the one in a trial if its caller was restarted.
    pub key: Digest,
    pub plugin: Digest,
    pub seed: Digest,
    pub ledger: Vec<Effect>,
}

impl Recording {
    /// Also loads each plugin that the run has used.
    pub async fn load(store: &Store, sandbox: &Sandbox, id: RunId) -> Result<Self> {
        let mut record = Record::open(store.clone(), id).await?;
        let (mut steps, mut plugins) = (BTreeMap::new(), BTreeSet::new());
        let (mut inputs, mut is_edited) = (BTreeMap::new(), false);
        let mut before_undo = Vec::new();
        while let Some(step) = record.next_step().await? {
            if record.snapshot.run.undo.is_some() && matches!(step.role(), Role::Planned(_)) {
                before_undo.push(Step { input: None, ..step.clone() });
            }
            if !is_played(id, &step, &steps) {
                continue;
            }
            let mut rounds = Vec::new();
            for number in 0..step.round {
                let (round, RoundRecord { launch, ledger, .. }) =
                    record.round(&step, number).await?;
                if plugins.insert(launch.plugin) {
                    let loaded = sandbox.load(launch.plugin, store.plugin(launch.plugin)).await;
                    loaded.with_context(|| record.damaged(&step, number))?;
                }
                is_edited |= round.restarts > 0 || round.plan != record.snapshot.plan_hash;
                rounds.push(RecordedRound {
                    round,
                    key: launch.key,
                    plugin: launch.plugin,
                    seed: launch.seed,
                    ledger,
                });
            }
            steps.insert(track_of(&step.path), rounds);
            inputs.extend(step.input.map(|input| (track_of(&step.path), input)));
        }
        Ok(Self {
            snapshot: record.snapshot,
            start: clock::now(),
            before_undo,
            steps,
            edited_inputs: if is_edited { inputs } else { BTreeMap::new() },
        })
    }

    pub fn edited_input(&self, step: &str) -> Option<&Json> {
        self.edited_inputs.get(&track_of(step))
    }

    /// What wakes a round in a trial, where a signal is named after that round. A check's sweep
    /// may be given up at any time, so it is never left to wait for one.
    pub fn wake(&self, place: &Place) -> Option<Wake> {
        let take =
            self.round(&place.step, place.round).filter(|_| !Role::of(&place.step).is_check())?;
        Some(match take.round.cue.wake.clone() {
            Wake::Signal(signal) => Wake::Signal(Signal { name: place.to_string(), ..signal }),
            other => other,
        })
    }

    /// What the caller of a call was given, if the recording gets that far.
    pub fn result(&self, call: &str) -> Option<&CallResult> {
        let Role::Call { by, round, index, .. } = Role::of(call) else { return None };
        match &self.round(by, round + 1)?.round.cue.wake {
            Wake::Results(results) => results.get(index as usize),
            _ => None,
        }
    }

    /// What the plan says about repeating an effect. It says nothing about files.
    pub fn repeat(&self, effect: &Effect) -> Option<Repeat> {
        Some(self.snapshot.plan.grants.get(&effect.grant)?.delivery()?.repeat)
    }

    pub fn round(&self, step: &str, round: u32) -> Option<&RecordedRound> {
        self.steps.get(&track_of(step))?.get(round as usize)
    }

    /// The recorded effect at a place, if it was answered.
    pub fn effect(&self, Place { step, round, ordinal }: &Place) -> Option<(&Effect, &Answer)> {
        let effect = self.round(step, *round)?.ledger.get((*ordinal)? as usize)?;
        Some((effect, effect.answer.as_ref()?))
    }

    pub fn rounds_of(&self, part: Part) -> impl Iterator<Item = (Place, &RecordedRound)> {
        self.rounds().filter(move |(place, _)| place.part() == part)
    }

    /// The rounds of the plan's own steps, of their calls and of their undos.
    pub fn rounds(&self) -> impl Iterator<Item = (Place, &RecordedRound)> {
        let planned = self.steps.iter().filter(|(path, _)| !Role::of(path).is_check());
        planned.flat_map(|(step, rounds)| {
            rounds.iter().map(|take| {
                (Place { step: step.clone(), round: take.round.round, ordinal: None }, take)
            })
        })
    }
}

/// `earlier` has the steps before this one, which its caller is among.
fn is_played(run: RunId, step: &Step, earlier: &BTreeMap<String, Vec<RecordedRound>>) -> bool {
    match step.role() {
        // A restart has dropped the rounds that made some calls.
        Role::Call { by, round, restarts, .. } => (earlier.get(&track_of(by)))
            .and_then(|rounds| rounds.get(round as usize))
            .is_some_and(|take| take.round.restarts == restarts && take.key == step_key(run, by)),
        Role::Planned(_) | Role::Undo { .. } => true,
        Role::Check { .. } => {
            step.status == StepStatus::Done
                && step.output.as_ref().is_none_or(|output| output.as_str() != "false")
        }
    }
}

/// Faults call for more sweeps of checks than the recording has, so all sweeps share one track.
/// A trial has no restarts, so the paths of its calls have none either.
fn track_of(path: &str) -> String {
    match Role::of(path) {
        Role::Check { of, name, .. } => {
            Role::Check { of: &track_of(of), name, sweep: 0 }.to_string()
        }
        Role::Call { by, round, index, .. } => {
            Role::Call { by: &track_of(by), round, index, restarts: 0 }.to_string()
        }
        Role::Planned(_) | Role::Undo { .. } => path.to_owned(),
    }
}
