//! `replay`.

#![allow(missing_docs, reason = "a plain field goes by its name")]

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use stepwell_rules::base::{Json, names, text};
use stepwell_rules::run::{Attempt, Ending, Heap, Reason, Round, RunId, Step, Trouble};
use stepwell_sandbox::{Plugin, Sandbox};

use super::Stepwell;
use super::record::{Record, RoundRecord};
use crate::ledger::{Deadlines, LedgerGate};
use crate::load::folder_of;

/// Bytes of an output or a state that a message quotes.
const QUOTED_BYTES: usize = 200;

/// The result of executing the recorded rounds of a run again.
#[derive(Debug, Serialize)]
pub struct Replay {
    pub id: RunId,
    /// How many came out as recorded.
    pub rounds: u64,
    /// The first of each step. Its later rounds cannot be compared.
    pub differences: Vec<Difference>,
}

/// A round that did not do what it did the first time.
#[derive(Debug, Serialize)]
pub struct Difference {
    pub step: String,
    pub round: u32,
    pub kind: DifferenceKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum DifferenceKind {
    Effect,
    Outcome,
    Fuel,
}

struct Replayer<'a> {
    record: Record,
    stepwell: &'a Stepwell,
    sandbox: &'a Sandbox,
    /// New code, by the plugin's name.
    swapped: HashMap<&'a str, Arc<Plugin>>,
    rounds: u64,
}

impl Stepwell {
    /// Executes every round of a run again, with its recorded input, time and answers. `plugins`
    /// stand in for the run's own. `progress` is told of each round.
    pub async fn replay(
        &self,
        id: RunId,
        plugins: &[(String, PathBuf)],
        progress: impl Fn(),
    ) -> Result<Replay> {
        let record = Record::open(self.store.clone(), id).await?;
        let (sandbox, mut swapped) = (&self.loader.sandbox()?, HashMap::new());
        for (name, path) in plugins {
            let known = &record.snapshot.plan.plugins;
            let help = || names::suggest(name, known.keys().map(String::as_str));
            ensure!(known.contains_key(name), "the run's plan has no plugin `{name}`; {}", help());
            let (catalogue, bytes) =
                self.loader.load_plugin(path, None, folder_of(&record.snapshot.plan)).await?;
            swapped
                .insert(name.as_str(), sandbox.load(catalogue.plugin, async { Ok(bytes) }).await?);
        }
        let mut replayer = Replayer { record, stepwell: self, sandbox, swapped, rounds: 0 };
        let mut differences = Vec::new();
        while let Some(step) = replayer.record.next_step().await? {
            differences.extend(replayer.step(&step, &progress).await?);
        }
        Ok(Replay { id, rounds: replayer.rounds, differences })
    }
}

impl Replayer<'_> {
    async fn step(&mut self, step: &Step, progress: impl Fn()) -> Result<Option<Difference>> {
        let difference =
            |round, (kind, message)| Difference { step: step.path.clone(), round, kind, message };
        let (mut state, mut heap) = (None, Heap::default());
        for number in 0..step.round {
            let (round, mut scene) = self.record.round(step, number).await?;
            (scene.launch.step.state, scene.launch.step.heap) = (state.take(), heap.clone());
            let is_swapped = self.is_swapped(&scene);
            let attempt = self
                .attempt(scene, true)
                .await
                .with_context(|| self.record.damaged(step, number))?;
            if let Some(found) = compare(step, &round, &attempt, is_swapped) {
                return Ok(Some(difference(number, found)));
            }
            if let Ending::Again(checkpoint) = attempt.ending {
                state = Some(checkpoint.state);
                heap = checkpoint.heap.map(|delta| delta.after(&heap)).unwrap_or_default();
            }
            self.rounds += 1;
            progress();
        }
        // Of a round that has not ended, new code can be asked only to make the same calls.
        let Some(mut scene) = self
            .record
            .open_round(step)
            .await?
            .filter(|scene| self.is_swapped(scene) && !scene.ledger.is_empty())
        else {
            return Ok(None);
        };
        scene.launch.step.heap = heap;
        Ok(match self.attempt(scene, false).await?.ending {
            Ending::Stopped(Trouble { reason: Reason::Diverged, message, .. }) => {
                Some(difference(step.round, (DifferenceKind::Effect, message)))
            }
            _ => None,
        })
    }

    fn is_swapped(&self, scene: &RoundRecord) -> bool {
        self.swapped.contains_key(scene.launch.task.code_name())
    }

    async fn attempt(
        &self,
        RoundRecord { launch, plan, ledger }: RoundRecord,
        is_over: bool,
    ) -> Result<Attempt> {
        let plugin = match self.swapped.get(launch.task.code_name()) {
            Some(plugin) => plugin.clone(),
            None => {
                self.sandbox.load(launch.plugin, self.stepwell.store.plugin(launch.plugin)).await?
            }
        };
        if let Err(why) = plugin.catalogue.usable(&launch.task) {
            return Ok(Ending::Stopped(Trouble::new(Reason::Trap, why)).into());
        }
        let deadlines = Deadlines::timeout_only(launch.limits.timeout);
        let gate = LedgerGate::replay(&plan, &launch, &deadlines, ledger, is_over);
        plugin.attempt(&self.sandbox.share(), self.record.snapshot.run.id, &launch, gate).await
    }
}

/// New code is bound to burn other fuel, so that is no difference.
fn compare(
    step: &Step,
    round: &Round,
    attempt: &Attempt,
    is_new_code: bool,
) -> Option<(DifferenceKind, String)> {
    if attempt.ending.outcome() == Some(round.outcome) {
        let message =
            || format!("it burns {} fuel, and the record says {}", attempt.fuel, round.fuel);
        return (attempt.fuel != round.fuel && !is_new_code)
            .then(|| (DifferenceKind::Fuel, message()));
    }
    let quote = |json: &Json| text::clip(json.as_str(), QUOTED_BYTES).into_owned();
    let now = match &attempt.ending {
        Ending::Stopped(Trouble { reason: Reason::Diverged, message, .. }) => {
            return Some((DifferenceKind::Effect, message.clone()));
        }
        Ending::Stopped(trouble) | Ending::Retry(trouble) => {
            return Some((
                DifferenceKind::Outcome,
                format!("it now stops ({}): {}", trouble.reason, trouble.message),
            ));
        }
        Ending::Done(output) => format!("returns {}", quote(output)),
        Ending::Again(checkpoint)
            if checkpoint.heap.is_some() && checkpoint.calls().next().is_none() =>
        {
            "waits".to_owned()
        }
        Ending::Again(checkpoint) if checkpoint.calls().next().is_none() => {
            format!("saves {}", quote(&checkpoint.state))
        }
        Ending::Again(checkpoint) => {
            let tools: Vec<_> = checkpoint.calls().map(|(_, call)| call.tool.as_str()).collect();
            format!("calls [{}]", text::clip(&tools.join(", "), QUOTED_BYTES))
        }
        Ending::Interrupted | Ending::Parked(_) => "does not end".to_owned(),
    };
    let then = match step.output.as_ref().filter(|_| round.round + 1 == step.round) {
        Some(output) => format!("the output {}", quote(output)),
        None => "another state or wait".to_owned(),
    };
    Some((DifferenceKind::Outcome, format!("it now {now}, and the record has {then}")))
}
