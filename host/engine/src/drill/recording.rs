//! A recorded run, in memory.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result};
use stepwell_rules::base::{Digest, Json, Timestamp};
use stepwell_rules::effect::{Answer, Repeat};

use stepwell_rules::plan::TaskId;
use stepwell_rules::run::{
    CallResult, Effect, History, Role, Round, RunId, Signal, Snapshot, Step, StepStatus, Wake,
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
    /// If the run has an undo, the plan's own steps and their items as that found them.
    pub before_undo: Vec<Step>,
    /// The past rounds of each step. Of a check, those of the last sweep that it passed.
    steps: BTreeMap<String, Vec<RecordedRound>>,
    /// The numbers of the steps that have a `confirm`.
    pub confirmable: BTreeSet<u32>,
    /// What came of the steps that have ended with no round to say so.
    results: BTreeMap<String, CallResult>,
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
    pub history: Option<Arc<History>>,
}

impl Recording {
    /// Also loads each plugin that the run has used.
    pub async fn load(store: &Store, sandbox: &Sandbox, id: RunId) -> Result<Self> {
        let mut record = Record::open(store.clone(), id).await?;
        let (mut steps, mut plugins) = (BTreeMap::new(), BTreeSet::new());
        let (mut inputs, mut is_edited) = (BTreeMap::new(), false);
        let (mut before_undo, mut results, mut parents) =
            (Vec::new(), BTreeMap::new(), HashMap::new());
        let (plan, mut confirmable) = (record.snapshot.plan.clone(), BTreeSet::new());
        let task_of = plan.task_finder();
        while let Some(step) = record.next_step().await? {
            confirmable.extend(step.task_id().confirm().and_then(&task_of).map(|_| step.number));
            if record.snapshot.run.undo.is_some() && matches!(step.task_id(), TaskId::Step(_)) {
                let input = step.input.clone().filter(|_| step.cursor.is_some());
                before_undo.push(Step { input, deltas: Default::default(), ..step.clone() });
            }
            let Some(track) = played_as(&step, &parents, &steps) else { continue };
            parents
                .insert(step.number, (track.clone(), step.cursor.map_or(0, |it| it.first_number)));
            let has_own_end = step.status == StepStatus::Done
                && step.trouble.is_none()
                && step.reused_from().is_none();
            if step.is_over() && !has_own_end && (step.role.is_call() || step.output.is_some()) {
                results.insert(track.clone(), step.result());
            }
            let mut rounds = Vec::new();
            for number in 0..step.round {
                let (round, RoundRecord { launch, mut ledger, .. }) =
                    record.round(&step, number).await?;
                if plugins.insert(launch.plugin) {
                    let loaded = sandbox.load(launch.plugin, store.plugin(launch.plugin)).await;
                    loaded.with_context(|| record.damaged(&step, number))?;
                }
                is_edited |= round.restarts > 0 || round.plan != record.snapshot.plan_hash;
                // What earlier code has done in the round is not played again.
                ledger.retain(|effect| effect.id.ordinal >= round.cue.first_ordinal());
                rounds.push(RecordedRound {
                    history: launch.history,
                    round,
                    key: launch.key,
                    plugin: launch.plugin,
                    seed: launch.seed,
                    ledger,
                });
            }
            steps.insert(track.clone(), rounds);
            inputs.extend(step.input.map(|input| (track, input)));
        }
        Ok(Self {
            snapshot: record.snapshot,
            start: clock::now(),
            before_undo,
            steps,
            results,
            confirmable,
            edited_inputs: if is_edited { inputs } else { BTreeMap::new() },
        })
    }

    pub fn edited_input(&self, step: &str) -> Option<&Json> {
        self.edited_inputs.get(track_of(step))
    }

    /// What wakes a round in a trial, where a signal is named after that round. A check's sweep
    /// may be given up at any time, so it is never left to wait for one.
    pub fn wake(&self, place: &Place) -> Option<Wake> {
        let take = self.round(&place.step, place.round).filter(|_| !place.is_in_check())?;
        Some(match take.round.cue.wake.clone() {
            Wake::Signal(signal) => Wake::Signal(Signal { name: place.to_string(), ..signal }),
            // A script is told of these whatever has woken it.
            Wake::Events(_) => return None,
            _ if take.round.cue.catch_up.is_some() => return None,
            other => other,
        })
    }

    /// What came of a step that has failed, was skipped or withdrawn, or has had another's result.
    pub fn result(&self, step: &str) -> Option<&CallResult> {
        self.results.get(step)
    }

    /// What the plan says about repeating an effect. It says nothing about files.
    pub fn repeat(&self, effect: &Effect) -> Option<Repeat> {
        Some(self.snapshot.plan.grants.get(&effect.grant)?.delivery()?.repeat)
    }

    pub fn round(&self, step: &str, round: u32) -> Option<&RecordedRound> {
        self.steps.get(track_of(step))?.get(round as usize)
    }

    /// The recorded effect at a place, if it was answered.
    pub fn effect(&self, Place { step, round, ordinal }: &Place) -> Option<(&Effect, &Answer)> {
        let take = self.round(step, *round)?;
        let effect =
            take.ledger.get((*ordinal)?.checked_sub(take.round.cue.first_ordinal())? as usize)?;
        Some((effect, effect.answer.as_ref()?))
    }

    pub fn rounds_of(&self, part: Part) -> impl Iterator<Item = (Place, &RecordedRound)> {
        self.rounds().filter(move |(place, _)| place.part() == part)
    }

    /// The rounds of the plan's own steps, of their calls and of their undos.
    pub fn rounds(&self) -> impl Iterator<Item = (Place, &RecordedRound)> {
        let all = self.steps.iter().flat_map(|(step, rounds)| {
            rounds.iter().map(|take| {
                (Place { step: step.clone(), round: take.round.round, ordinal: None }, take)
            })
        });
        all.filter(|(place, _)| !place.is_in_check())
    }
}

/// The track of a recorded step, unless a trial does not come to it. A trial has no restarts, so the
/// paths of its calls and items have none either. `parents` has the track of each earlier step, and
/// the number of its first item.
fn played_as(
    step: &Step,
    parents: &HashMap<u32, (String, u32)>,
    earlier: &BTreeMap<String, Vec<RecordedRound>>,
) -> Option<String> {
    let Some(parent) = step.parent_number().filter(|_| !step.role.is_undo()) else {
        return Some(step.path.clone());
    };
    let (above, first_item) = parents.get(&parent)?;
    let own = match &step.role {
        Role::Item { index, .. } => (step.number >= *first_item).then(|| index.to_string())?,
        Role::Check { name, .. } => {
            let is_false = step.output.as_ref().is_some_and(|output| output.as_str() == "false");
            (step.status == StepStatus::Done && !is_false).then(|| format!("check.{name}"))?
        }
        Role::Confirm { .. } => return None,
        _ => {
            let mut numbers = step.path.rsplit('/').next()?.split('.').flat_map(str::parse::<u32>);
            let (round, index, restarts) =
                (numbers.next()?, numbers.next()?, numbers.next().unwrap_or(0));
            // A restart has dropped the rounds that made some calls.
            let made_by = earlier.get(above)?.get(round as usize)?;
            (made_by.round.restarts == restarts).then(|| format!("{round}.{index}"))?
        }
    };
    Some(format!("{above}/{own}"))
}

/// The track of a step of a trial. Faults call for more sweeps of checks than the recording has, so
/// all sweeps share one.
fn track_of(path: &str) -> &str {
    path.rsplit_once('.').filter(|_| path.contains("/check.")).map_or(path, |(track, _)| track)
}
