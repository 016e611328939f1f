//! Decides which steps of a run execute, and when.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, VecDeque};
use std::mem;
use std::sync::Arc;

use serde_json::Value;

use super::{
    Attempt, Change, Effect, Ending, Launch, Overrides, Reason, RunId, Snapshot, Status, Step,
    StepStatus, StopRequest, Totals, Trouble, step_key,
};
use crate::base::{Digest, Json, Timestamp, caps};
use crate::plan::{self, Budget, Plan, Scope};

/// A run in the hands of its owner. Steps are known here by their position in the plan.
///
/// Events change it at once. [`Machine::advance`] then gives all that must be committed, and if
/// that commit fails the machine is thrown away. No event costs more in a longer run.
pub struct Machine {
    id: RunId,
    id_json: Json,
    plan: Arc<Plan>,
    input: Json,
    seed: Digest,
    overrides: Overrides,
    budget: Budget,
    totals: Totals,
    /// The status that the store has for the run.
    status: Status,

    dependents: Vec<Vec<usize>>,
    /// For each step, how many of those that it needs are unfinished.
    unmet: Vec<usize>,
    /// Has a key for each step whose output is used. Other outputs are not kept in memory.
    outputs: HashMap<String, Option<Json>>,
    begun: u32,
    pub(super) unfinished: usize,
    /// Steps that have begun and not finished.
    pub(super) active: BTreeMap<usize, Step>,
    /// Steps that could start a round now, oldest first.
    pub(super) ready: VecDeque<usize>,
    timers: BinaryHeap<Reverse<(Timestamp, usize)>>,
    executing: usize,

    /// The first step to fail or be blocked.
    pub(super) trouble: Option<Trouble>,
    pub(super) drain: Option<Drain>,
    changed: BTreeSet<usize>,
    next: Transition,
}

/// A stop in progress.
pub(super) struct Drain {
    pub request: StopRequest,
    pub noticed_at: Timestamp,
    /// When the latest attempt ended.
    pub drained_at: Timestamp,
}

/// A checkpoint: what to commit, and what to launch after that.
#[derive(Debug, Default)]
pub struct Transition {
    pub changes: Vec<Change>,
    pub spent: Totals,
    pub launches: Vec<Launch>,
}

/// What a run needs from its owner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// Rounds are in flight or ready to start.
    Busy,
    /// Nothing, until this time.
    Asleep(Timestamp),
    /// To be released, because it cannot or must not go on.
    Stopped,
    /// To be released, because every step has finished.
    Done,
}

impl Machine {
    /// Takes over a run. A step that is still `running` was cut off with its previous owner.
    pub fn new(snapshot: Snapshot, now: Timestamp) -> Self {
        let Snapshot { run, plan, input, seed, overrides, steps } = snapshot;
        let templates = plan.steps.iter().flat_map(|step| step.when.iter().chain([&step.with]));
        let last = plan.steps.last().map(|step| step.id.as_str());
        let used = templates.flat_map(|template| template.steps_used()).chain(last);
        let mut machine = Self {
            id: run.id,
            id_json: Value::from(run.id.to_string()).into(),
            plan: plan.clone(),
            input,
            seed,
            overrides,
            budget: overrides.budget.or(plan.budget),
            totals: run.totals,
            status: run.status,
            dependents: plan::dependents(&plan.steps),
            unmet: plan.steps.iter().map(|step| step.needs.len()).collect(),
            outputs: used.map(|id| (id.to_owned(), None)).collect(),
            begun: steps.iter().map(|step| step.number + 1).max().unwrap_or(0),
            unfinished: plan.steps.len(),
            active: BTreeMap::new(),
            ready: VecDeque::new(),
            timers: BinaryHeap::new(),
            executing: 0,
            trouble: None,
            drain: None,
            changed: BTreeSet::new(),
            next: Transition::default(),
        };
        machine.restore(steps, now);
        if let Some(request) = run.request {
            machine.stop(request, now);
        }
        machine
    }

    fn restore(&mut self, steps: Vec<Step>, now: Timestamp) {
        if steps.iter().any(|step| step.status == StepStatus::Running) {
            self.next.changes.push(Change::DoubtStarted(Effect::WORKER_LOST));
        }
        let mut by_path: HashMap<_, _> = steps.into_iter().map(|s| (s.path.clone(), s)).collect();
        let mut pending = Vec::new();
        for (position, planned) in self.plan.clone().steps.iter().enumerate() {
            match by_path.remove(&planned.id) {
                None => pending.push(position),
                Some(step) if step.status.is_finished() => drop(self.finish(position, &step)),
                Some(mut step) if step.status == StepStatus::Running => {
                    step.crash();
                    self.update(position, step, now);
                }
                Some(step) => self.schedule(position, step),
            }
        }
        self.ready.extend(pending.into_iter().filter(|&position| self.unmet[position] == 0));
    }

    /// A stop was requested: from now on no round starts.
    pub fn stop(&mut self, request: StopRequest, now: Timestamp) {
        let drain = self.drain.get_or_insert(Drain { request, noticed_at: now, drained_at: now });
        drain.request = request.merge(Some(drain.request));
    }

    /// An attempt has ended.
    pub fn attempted(&mut self, launch: &Launch, mut attempt: Attempt, now: Timestamp) {
        let Some(mut step) = self.active.remove(&launch.position) else { return };
        self.executing -= 1;
        if let Some(drain) = &mut self.drain {
            drain.drained_at = now;
        }
        if let Ending::Stopped(trouble) = &mut attempt.ending
            && trouble.reason == Reason::OutOfFuel
            && launch.limits.fuel < self.overrides.apply(self.planned(launch.position).limits).fuel
        {
            *trouble = out_of("fuel", self.budget.fuel);
        }

        let round = step.conclude(launch, &attempt, now);
        let rounds = u64::from(round.is_some());
        let spent = Totals { rounds, effects: attempt.unsaved_effects, fuel: attempt.fuel };
        self.totals += spent;
        self.next.spent += spent;
        self.next.changes.append(&mut attempt.unsaved);
        self.next.changes.extend(round.map(Change::Round));
        self.update(launch.position, step, now);
    }

    /// Starts what can start, and gives all that has changed since the last call.
    pub fn advance(&mut self, now: Timestamp) -> Transition {
        while let Some(&Reverse((wake_at, position))) = self.timers.peek()
            && wake_at <= now
        {
            self.timers.pop();
            self.ready.push_back(position);
        }
        while !self.is_halted()
            && self.executing < caps::PARALLEL_ROUNDS
            && let Some(position) = self.ready.pop_front()
        {
            let step = self.active.remove(&position).unwrap_or_else(|| self.new_step(position));
            let step = self.start_round(position, step, now);
            self.update(position, step, now);
        }

        let changed = mem::take(&mut self.changed);
        let changed = changed.iter().filter_map(|position| self.active.get(position));
        self.next.changes.extend(changed.cloned().map(Change::Step));
        let activity = match self.phase(now) {
            Phase::Busy => Status::Running,
            Phase::Asleep(_) => Status::Waiting,
            Phase::Stopped | Phase::Done => self.status,
        };
        if mem::replace(&mut self.status, activity) != activity {
            self.next.changes.push(Change::Activity(activity));
        }
        mem::take(&mut self.next)
    }

    pub fn phase(&self, now: Timestamp) -> Phase {
        match self.next_timer() {
            _ if self.executing > 0 => Phase::Busy,
            _ if self.unfinished == 0 => Phase::Done,
            _ if self.is_halted() => Phase::Stopped,
            Some(wake_at) if wake_at > now && self.ready.is_empty() => Phase::Asleep(wake_at),
            _ => Phase::Busy,
        }
    }

    /// When the next sleep or backoff ends, if that would let a round start.
    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.peek().filter(|_| !self.is_halted()).map(|Reverse((wake_at, _))| *wake_at)
    }

    /// How many effects the run may make in all.
    pub fn effect_budget(&self) -> Option<u64> {
        self.budget.effects
    }

    /// The last step's output, once it has one.
    pub(super) fn output(&self) -> Option<&Json> {
        self.outputs.get(&self.plan.steps.last()?.id)?.as_ref()
    }

    fn is_halted(&self) -> bool {
        self.trouble.is_some() || self.drain.is_some()
    }

    fn planned(&self, position: usize) -> &plan::StepPlan {
        &self.plan.steps[position]
    }

    fn new_step(&mut self, position: usize) -> Step {
        self.begun += 1;
        let planned = self.planned(position);
        Step::new(self.begun - 1, planned.id.clone(), self.plan.lane(planned))
    }

    /// Leaves the step `running` with a launch queued, or else skipped or stopped.
    fn start_round(&mut self, position: usize, mut step: Step, now: Timestamp) -> Step {
        (step.trouble, step.wake_at) = (None, None);
        match self.prepare_round(position, &mut step, now) {
            Ok(Some(launch)) => {
                self.executing += 1;
                self.next.launches.push(launch);
            }
            Ok(None) => step.status = StepStatus::Skipped,
            Err(trouble) => step.stop(trouble),
        }
        step
    }

    fn prepare_round(
        &mut self,
        position: usize,
        step: &mut Step,
        now: Timestamp,
    ) -> Result<Option<Launch>, Trouble> {
        if step.input.is_none() {
            let Some(input) = self.input_of(position)? else { return Ok(None) };
            self.next.changes.push(Change::Input { step: step.number, input: input.clone() });
            step.input = Some(input);
        }

        let Budget { rounds, fuel, .. } = self.budget;
        if rounds.is_some_and(|rounds| self.totals.rounds + self.executing as u64 >= rounds) {
            return Err(out_of("rounds", rounds));
        }
        let fuel_left = fuel.map_or(u64::MAX, |fuel| fuel.saturating_sub(self.totals.fuel));
        if fuel_left == 0 {
            return Err(out_of("fuel", fuel));
        }
        let planned = self.planned(position);
        let mut limits = self.overrides.apply(planned.limits);
        limits.fuel = limits.fuel.min(fuel_left);
        let plugin = *self.plan.plugins.get(&planned.plugin).ok_or_else(|| {
            Trouble::new(Reason::Error, format!("the plugin `{}` is not pinned", planned.plugin))
        })?;

        let has_ledger = step.clock.is_some() || step.has_open_writes;
        let clock = *step.clock.get_or_insert(now);
        step.status = StepStatus::Running;
        let key = step_key(self.id, &step.path);
        let seed = Digest::of_parts([&self.seed.0[..], &key.0, &step.round.to_le_bytes()]);
        let step = step.clone();
        Ok(Some(Launch { position, step, key, plugin, limits, clock, seed, has_ledger }))
    }

    /// A step's input, or `None` if its `when` skips it.
    fn input_of(&self, position: usize) -> Result<Option<Json>, Trouble> {
        let planned = self.planned(position);
        let output = |id: &str| self.outputs.get(id)?.as_ref();
        let scope =
            Scope { input: Some(&self.input), run_id: Some(&self.id_json), output: &output };
        if planned.when.as_ref().is_some_and(|when| when.holds(scope) != Some(true)) {
            return Ok(None);
        }
        match planned.with.render(scope) {
            Ok(rendered) => Ok(Some(rendered.json)),
            Err(why) => Err(Trouble::new(Reason::BadInput, why.message)),
        }
    }

    /// Takes in a step that has changed.
    fn update(&mut self, position: usize, step: Step, now: Timestamp) {
        self.next.changes.extend(step.complaint(now).map(Change::Log));
        if step.status.is_finished() {
            let freed = self.finish(position, &step);
            self.ready.extend(freed);
            self.next.changes.push(Change::Step(step));
        } else {
            self.changed.insert(position);
            self.schedule(position, step);
        }
    }

    fn schedule(&mut self, position: usize, step: Step) {
        match step.status {
            StepStatus::Pending | StepStatus::Queued | StepStatus::Paused => {
                self.ready.push_back(position);
            }
            StepStatus::Waiting => {
                self.timers.push(Reverse((step.wake_at.unwrap_or_default(), position)));
            }
            StepStatus::Failed | StepStatus::Blocked => {
                self.trouble = self.trouble.take().or_else(|| step.trouble.clone());
            }
            StepStatus::Running
            | StepStatus::Done
            | StepStatus::Skipped
            | StepStatus::Cancelled => {}
        }
        self.active.insert(position, step);
    }

    /// Notes that a step has finished, and gives those that were waiting for it alone.
    fn finish(&mut self, position: usize, step: &Step) -> Vec<usize> {
        self.unfinished -= 1;
        if let Some(output) = self.outputs.get_mut(&step.path) {
            *output = Some(step.output.clone().unwrap_or_else(Json::null));
        }
        let mut freed = mem::take(&mut self.dependents[position]);
        freed.retain(|&dependent| {
            self.unmet[dependent] -= 1;
            self.unmet[dependent] == 0
        });
        freed
    }
}

/// The trouble of a run that has used all of one budget.
pub fn out_of(what: &str, budget: Option<u64>) -> Trouble {
    let budget = budget.unwrap_or_default();
    Trouble::new(Reason::Budget, format!("the run has used its budget of {what} = {budget}"))
}
