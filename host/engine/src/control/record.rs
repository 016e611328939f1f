//! Reads all that a run has done, a page at a time.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use stepwell_rules::base::Digest;
use stepwell_rules::plan::{Limits, Plan};
use stepwell_rules::run::{Effect, Ending, Heap, Launch, Round, RunId, Snapshot, Step, step_key};

use crate::store::Store;

/// A step or a cue may be large, so pages are short.
const STEPS_PER_PAGE: usize = 8;
const ROUNDS_PER_PAGE: usize = 32;

pub struct Record {
    store: Store,
    /// Without its steps.
    pub snapshot: Snapshot,
    plans: HashMap<Digest, Arc<Plan>>,
    steps: VecDeque<Step>,
    next_step: u32,
    rounds: VecDeque<Round>,
    /// Of the run's total, those that no step has accounted for so far.
    rounds_missing: u64,
}

/// A round, with all that it takes to attempt it again but its state.
pub struct RoundRecord {
    pub launch: Launch,
    pub plan: Arc<Plan>,
    /// The latest entry at each ordinal.
    pub ledger: Vec<Effect>,
}

impl Record {
    pub async fn open(store: Store, id: RunId) -> Result<Self> {
        let snapshot =
            store.snapshot(id).await.with_context(|| format!("run {id} cannot be read"))?;
        Ok(Self {
            plans: HashMap::from([(snapshot.plan_hash, snapshot.plan.clone())]),
            rounds_missing: snapshot.run.totals.rounds,
            snapshot: Snapshot { steps: Vec::new(), ..snapshot },
            store,
            steps: VecDeque::new(),
            next_step: 0,
            rounds: VecDeque::new(),
        })
    }

    /// The steps in the order of their numbers, checks and undos among them.
    pub async fn next_step(&mut self) -> Result<Option<Step>> {
        if self.steps.is_empty() {
            let run = &self.snapshot.run;
            let page = self.store.steps(run.id, self.next_step, STEPS_PER_PAGE).await;
            self.steps = page
                .with_context(|| format!("the steps of run {} cannot be read", run.handle()))?
                .into();
        }
        self.rounds.clear();
        let Some(step) = self.steps.pop_front() else {
            let (run, missing) = (self.snapshot.run.handle(), self.rounds_missing);
            ensure!(
                missing == 0,
                "the record of run {run} is damaged: a step is missing, with {missing} of its rounds"
            );
            return Ok(None);
        };
        self.next_step = step.number + 1;
        // A restart drops rounds from the record, and not from the total.
        self.rounds_missing = if step.restarts > 0 {
            0
        } else {
            self.rounds_missing.saturating_sub(step.round.into())
        };
        Ok(Some(step))
    }

    /// A past round of the latest step. Ask for them in order.
    pub async fn round(&mut self, step: &Step, number: u32) -> Result<(Round, RoundRecord)> {
        let read = async {
            let round = self.next_round(step, number).await?;
            // The output of a failure that `optional` has let pass is that of no round.
            let is_last = number + 1 == step.round && step.trouble.is_none();
            let last = step.output.clone().filter(|_| is_last).map(Ending::Done);
            let (clock, cue, restarts) = (Some(round.clock), round.cue.clone(), round.restarts);
            let input = round.former_input.clone().or_else(|| step.input.clone());
            let then = Step {
                round: number,
                clock,
                cue,
                restarts,
                input,
                state: None,
                heap: Heap::default(),
                ..step.clone()
            };
            let mut scene = self.scene(then, round.plan, true).await?;
            // The record has a hash of what the code returned, which an `output` replaces.
            let last = last.filter(|_| scene.launch.task.output.is_none());
            ensure!(
                last.is_none_or(|last| last.outcome() == Some(round.outcome)),
                "the step's output is not this round's"
            );
            scene.launch.limits.fuel = scene.launch.limits.fuel.max(round.fuel);
            anyhow::Ok((round, scene))
        };
        read.await.with_context(|| self.damaged(step, number))
    }

    /// The round that a step has begun and not ended, if there is one.
    pub async fn open_round(&mut self, step: &Step) -> Result<Option<RoundRecord>> {
        if step.clock.is_none() || step.status.is_finished() {
            return Ok(None);
        }
        let scene = self.scene(step.clone(), self.snapshot.plan_hash, false).await;
        let mut scene = scene.with_context(|| self.damaged(step, step.round))?;
        scene.ledger.retain(|effect| !effect.is_aside);
        Ok(Some(scene))
    }

    pub fn damaged(&self, step: &Step, round: u32) -> String {
        format!(
            "the record of run {} is damaged at round {round} of step {}",
            self.snapshot.run.handle(),
            step.path
        )
    }

    async fn next_round(&mut self, step: &Step, number: u32) -> Result<Round> {
        if self.rounds.is_empty() {
            let page = |limit| self.store.rounds(self.snapshot.run.id, step.number, number, limit);
            // The fault may be in a later round, which is not this one's to report.
            self.rounds = match page(ROUNDS_PER_PAGE).await {
                Ok(rounds) => rounds.into(),
                Err(_) => page(1).await?.into(),
            };
        }
        self.rounds.pop_front().filter(|round| round.round == number).context("it is missing")
    }

    async fn scene(&mut self, step: Step, plan_hash: Digest, is_over: bool) -> Result<RoundRecord> {
        let plan = match self.plans.get(&plan_hash) {
            Some(plan) => plan.clone(),
            None => self.store.plan(plan_hash).await?,
        };
        self.plans.insert(plan_hash, plan.clone());
        let task = plan.task(step.task_id()).context("its plan has no such step")?.clone();
        let Snapshot { run, seed, overrides, .. } = &self.snapshot;

        // Of one ordinal, later generations come later.
        let entries = self.store.ledger(run.id, step.number, step.round).await?.into_iter();
        let latest: BTreeMap<_, _> =
            entries.filter(|e| e.id.round == step.round).map(|e| (e.id.ordinal, e)).collect();
        // Of calls that were made together, any may be stored before the others.
        let first = step.cue.first_ordinal();
        let gap =
            (first..).zip(latest.range(first..)).find(|(expected, (found, _))| expected != *found);
        ensure!(
            !is_over || gap.is_none(),
            "its effect {} is missing",
            gap.map_or(0, |(ordinal, _)| ordinal)
        );

        let (key, given) =
            (step_key(run.id, &step.path), overrides.apply(step.number, task.limits));
        let mut launch = Launch {
            history: None,
            key,
            plan: plan_hash,
            plugin: plan.code_of(&task).context("its plan has no such plugin")?,
            limits: Limits {
                memory: given.memory.max(task.limits.memory),
                timeout: given.timeout.max(task.limits.timeout),
                ..given
            },
            clock: step.clock.unwrap_or_default(),
            seed: step.seed(*seed, key),
            is_first: false,
            step,
            task,
        };
        launch.history = self.store.history(run.id, &launch).await?;
        Ok(RoundRecord { launch, plan, ledger: latest.into_values().collect() })
    }
}
