//! Decides which steps of a run execute, and when.

mod batches;
mod calls;
mod checks;
mod inbox;
mod mail;
mod once;
mod queues;
mod release;
mod start;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use self::batches::Calls;
use self::inbox::Inbox;
use self::queues::{Queues, Ready};
pub use self::start::out_of;
use super::agenda::Agenda;
use super::inputs::Inputs;
use super::{
    Attempt, Awaited, Change, Ending, Goal, Launch, Overrides, Reason, RunId, SharedLeases,
    Snapshot, Status, Step, StepStatus, Totals, Trouble, Undoing, Wait,
};
use crate::base::{Digest, Timestamp};
use crate::plan::{Budget, Plan};

/// A run in the hands of its owner.
///
/// Events change it at once. [`Machine::checkpoint`] then gives all that must be committed, and if
/// that commit fails the machine is thrown away. No event costs more in a longer run.
pub struct Machine {
    id: RunId,
    epoch: u64,
    /// The run's plan, or its undo.
    plan: Arc<Plan>,
    plan_hash: Digest,
    undoing: Option<Undoing>,
    seed: Digest,
    overrides: Overrides,
    budget: Budget,
    totals: Totals,
    /// What the store says that the run is doing.
    activity: (Status, Option<Awaited>),

    agenda: Agenda,
    inputs: Inputs,
    leases: SharedLeases,
    inbox: Inbox,
    next_number: u32,
    latest_start: u32,
    /// Steps that have a record and have not ended, by number.
    active: BTreeMap<u32, Step>,
    queues: Queues,
    calls: Calls,
    executing: usize,
    /// That of the stop in progress.
    goal: Option<Goal>,

    /// The active steps that differ from their records.
    changed: BTreeSet<u32>,
    next: Transition,
}

/// A checkpoint: what to commit, and what to launch after that.
#[derive(Debug, Default)]
pub struct Transition {
    pub changes: Vec<Change>,
    pub spent: Totals,
    pub launches: Vec<Launch>,
    /// How many of the changes are claims, each of which must be [answered](Machine::claimed).
    pub claims: usize,
}

/// What a run needs from its owner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// Rounds are in flight or ready to start.
    Busy,
    /// Nothing, until a message comes or else until this time.
    Asleep(Option<Timestamp>),
    /// To be released, because it cannot or must not go on.
    Stopped,
    /// To be released, because every step has finished.
    Done,
}

impl Machine {
    /// Takes over a run. A step that is still `running` was cut off with its previous owner.
    pub fn new(snapshot: Snapshot, now: Timestamp) -> Self {
        Self::take_over(snapshot, None, now)
    }

    /// The same, for an owner that lives but could not store those steps, which `cause` blocks.
    pub fn blocked_by(snapshot: Snapshot, cause: &Trouble, now: Timestamp) -> Self {
        Self::take_over(snapshot, Some(cause), now)
    }

    fn take_over(snapshot: Snapshot, cause: Option<&Trouble>, now: Timestamp) -> Self {
        let (plan, recovery) = (snapshot.working_plan(), snapshot.recover_orphan());
        let (agenda, inputs) = (Agenda::new(&plan, &snapshot.steps), Inputs::new(&snapshot, &plan));
        let Snapshot { run, plan_hash, seed, overrides, steps, next_number, leases, mail, .. } =
            snapshot;
        let mut machine = Self {
            id: run.id,
            epoch: run.epoch,
            budget: overrides.budget.or(plan.budget),
            plan,
            plan_hash,
            undoing: run.undo,
            seed,
            overrides,
            totals: run.totals,
            activity: (run.status, run.awaits),
            agenda,
            inputs,
            leases: Arc::new(leases.into()),
            inbox: Inbox::new(run.mail_read),
            next_number,
            latest_start: steps.iter().map(|step| step.start).max().unwrap_or(0),
            active: BTreeMap::new(),
            queues: Queues::default(),
            calls: Calls::default(),
            executing: 0,
            goal: None,
            changed: BTreeSet::new(),
            next: Transition::default(),
        };
        machine.next.changes.extend(recovery);
        machine.restore(steps, cause, now);
        machine.read(mail, now);
        machine.goal = run.request.map(|request| request.goal);
        machine
    }

    fn restore(&mut self, steps: Vec<Step>, cause: Option<&Trouble>, now: Timestamp) {
        for mut step in steps {
            let is_ours = step.role().is_check()
                || (step.caller().is_some() && self.undoing.is_none())
                || self.agenda.position(&step.path).is_some();
            match step.status {
                _ if !is_ours => {}
                _ if step.is_over() => self.deliver(&step),
                // The answer to its claim is lost, and it can ask again.
                StepStatus::Waiting if step.wait == Some(Wait::Once(None)) => {
                    step.set_status(StepStatus::Queued);
                    self.keep(step);
                }
                StepStatus::Running => {
                    match cause {
                        Some(cause) => step.stop(cause.clone()),
                        None => step.crash(),
                    }
                    self.update(step, now);
                }
                _ => self.enqueue(step),
            }
        }
        self.drop_stale_checks(now);
        self.queues.ready.extend(self.agenda.due_to_begin().map(Ready::Begin));
    }

    /// A stop was requested: from now on no round starts.
    pub fn stop(&mut self, goal: Goal) {
        self.goal = self.goal.max(Some(goal));
    }

    /// An attempt has ended.
    pub fn attempted(&mut self, launch: &Launch, mut attempt: Attempt, now: Timestamp) {
        let Some(mut step) = self.take_launched(launch) else { return };
        if let Ending::Stopped(trouble) = &mut attempt.ending
            && trouble.reason == Reason::OutOfFuel
            && launch.limits.fuel < self.overrides.apply(step.number, launch.task.limits).fuel
        {
            *trouble = out_of("fuel", self.budget.fuel);
        }

        if let Ending::Done(result) = &attempt.ending {
            match self.admit_output(launch, result) {
                Ok(output) => step.output = Some(output),
                Err(trouble) => attempt.ending = Ending::Stopped(trouble),
            }
        }
        let calls = self.admit(launch, &attempt.ending).unwrap_or_else(|over| {
            attempt.ending = Ending::Stopped(over.into());
            Vec::new()
        });

        let round = step.conclude(launch, &attempt, now);
        if round.is_some() {
            self.leases.lock().end_round(&launch.step);
        }
        let rounds = u64::from(round.is_some());
        let spent = Totals { rounds, effects: attempt.unsaved_effects, fuel: attempt.fuel };
        self.totals += spent;
        self.next.spent += spent;
        self.next.changes.append(&mut attempt.unsaved);
        self.next.changes.extend(round.map(Change::Round));
        self.block_if_in_doubt(&mut step);
        match attempt.ending {
            Ending::Calls { .. } => self.make_calls(step, calls, now),
            _ => self.update(step, now),
        }
    }

    /// A launch was committed, but news has overtaken it, and it was not made.
    pub fn withdrawn(&mut self, launch: &Launch, now: Timestamp) {
        let Some(mut step) = self.take_launched(launch) else { return };
        step.withdraw(launch.is_first);
        self.update(step, now);
    }

    /// The store found no room for a launch in its lane, and has stored the step as held.
    pub fn held(&mut self, launch: &Launch) {
        let Some(step) = self.take_launched(launch) else { return };
        self.enqueue(step.held(launch.is_first));
    }

    fn take_launched(&mut self, launch: &Launch) -> Option<Step> {
        let step = self.active.remove(&launch.step.number)?;
        self.executing -= 1;

        Some(step)
    }

    /// Ends the waits that are over. A signal that is queued beats its wait's timeout.
    pub fn wake(&mut self, now: Timestamp) {
        if self.is_halted() {
            return;
        }
        self.hand_out_signals();
        while let Some((_, number)) = self.queues.next_timer().filter(|(time, _)| *time <= now)
            && let Some(mut step) = self.take(number)
        {
            step.time_out();
            self.keep(step);
        }
    }

    /// Gives all that has changed since the last call.
    pub fn checkpoint(&mut self) -> Transition {
        let activity = match self.phase() {
            _ if self.activity.0.is_stopped() => self.activity,
            Phase::Busy if self.executing == 0 => (Status::Queued, None),
            Phase::Busy => (Status::Running, None),
            Phase::Asleep(_) => (Status::Waiting, self.queues.awaited()),
            Phase::Stopped | Phase::Done => self.activity,
        };
        let mut next = mem::take(&mut self.next);
        if mem::replace(&mut self.activity, activity) != activity {
            next.changes.push(Change::Activity(activity.0, activity.1));
        }
        // Beginnings come last, so that they find the room which endings have made in their lanes.
        let mut changed = mem::take(&mut self.changed);
        let begin = |launch: &Launch| {
            changed.remove(&launch.step.number);
            Change::Begin { step: launch.step.clone(), is_first: launch.is_first }
        };
        let beginnings: Vec<_> = next.launches.iter().map(begin).collect();
        let changed = changed.iter().filter_map(|number| self.active.get(number));
        next.changes.extend(changed.cloned().map(Change::Step).chain(beginnings));
        next
    }

    pub fn phase(&self) -> Phase {
        match self.executing + self.next.claims {
            0 if self.agenda.is_complete() => Phase::Done,
            0 if self.is_halted() => Phase::Stopped,
            0 if self.queues.ready.is_empty() => Phase::Asleep(self.next_timer()),
            _ => Phase::Busy,
        }
    }

    /// When the next sleep, backoff or timeout ends, if that would let a round start.
    pub fn next_timer(&self) -> Option<Timestamp> {
        self.queues.next_timer().filter(|_| !self.is_halted()).map(|(time, _)| time)
    }

    /// How many effects the run may make in all.
    pub fn effect_budget(&self) -> Option<u64> {
        self.budget.effects
    }

    /// Whoever commits for this machine stores these too, when their version has risen.
    pub fn leases(&self) -> &SharedLeases {
        &self.leases
    }

    fn is_halted(&self) -> bool {
        self.queues.first_in_trouble().is_some() || self.goal.is_some()
    }

    fn new_step(&mut self, path: String, lane: String) -> Step {
        self.next_number += 1;
        Step::new(self.next_number - 1, path, lane)
    }

    /// Gives a record to the step at a position of the plan.
    fn begin(&mut self, position: usize) -> Step {
        let planned = &self.plan.steps[position];
        let step = self.new_step(planned.id.clone(), planned.lane.clone());
        self.agenda.begin(position, step.number);
        step
    }

    /// Takes in a step after a verdict on it, whatever that was.
    fn update(&mut self, mut step: Step, now: Timestamp) {
        self.next.changes.extend(step.complaint(now).map(Change::Log));
        if step.status.is_finished() || step.status == StepStatus::Failed {
            self.next.changes.extend(once::settle(&mut step));
        }
        if step.role().is_check() {
            self.update_check(step, now);
        } else if step.is_over() {
            self.finish(step);
        } else {
            self.keep(step);
        }
    }

    /// Takes in a step that has changed and is still active.
    fn keep(&mut self, step: Step) {
        self.changed.insert(step.number);
        self.enqueue(step);
    }

    /// Puts an active step where it belongs. One that waits for other steps is in no queue.
    fn enqueue(&mut self, step: Step) {
        self.leases.lock().follow(&step);
        self.calls.follow(&step);
        let is_due = self.agenda.position(&step.path).is_none_or(|at| self.agenda.is_due(at));
        if is_due || step.status.is_trouble() {
            self.inbox.has_news |= step.awaits() == Some(Awaited::Signal);
            self.queues.add(&step);
        }
        self.active.insert(step.number, step);
    }

    /// The number of the plan's step or the open call at a path, if it has a record.
    fn number_at(&self, path: &str) -> Option<u32> {
        match self.agenda.position(path) {
            Some(position) => self.agenda.number(position),
            None => self.calls.numbers.get(path).copied(),
        }
    }

    /// Takes an active step out, to change it and put it back.
    fn take(&mut self, number: u32) -> Option<Step> {
        self.active.remove(&number).inspect(|step| self.queues.remove(step))
    }

    fn finish(&mut self, step: Step) {
        self.leases.lock().follow(&step);
        self.inputs.record(&step);
        let due = self.agenda.position(&step.path).map(|position| self.agenda.finish(position));
        self.next.changes.push(Change::Step(step.clone()));
        self.deliver(&step);
        for position in due.into_iter().flatten() {
            match self.agenda.number(position).and_then(|number| self.take(number)) {
                Some(parked) => self.enqueue(parked),
                None => self.queues.ready.push_back(Ready::Begin(position)),
            }
        }
    }
}
