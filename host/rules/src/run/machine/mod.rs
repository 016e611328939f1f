//! Decides which steps of a run execute, and when.

mod calls;
mod checks;
mod children;
mod confirm;
mod inbox;
mod items;
mod mail;
mod notify;
mod once;
mod queues;
mod release;
mod restore;
mod start;
mod waits;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use self::children::Children;
use self::inbox::Inbox;
use self::queues::{Queues, Ready};
pub use self::start::out_of;
use super::agenda::Agenda;
use super::inputs::Inputs;
use super::made::as_failure_of_code;
use super::{
    Attempt, Awaited, Change, Claim, Doubt, Ending, Goal, Launch, Output, Overrides, Reason, Role,
    RunId, SharedLeases, Status, Step, StepStatus, Totals, Undoing, Wait,
};
use crate::base::{Digest, Json, Timestamp};
use crate::plan::{Budget, Plan, StepPlan};

/// A run in the hands of its owner.
///
/// Events change it at once. [`Machine::checkpoint`] then gives all that must be committed, and if
/// that commit fails the machine is thrown away. No event costs more in a longer run.
pub struct Machine {
    id: RunId,
    /// What commands call the run.
    handle: String,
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
    children: Children,
    /// The steps whose waits may be over.
    stirred: BTreeSet<u32>,
    /// That of the plan's last step, once it has one.
    output: Option<Output>,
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
    /// How many of the changes are questions, on each of which the store must [rule](Machine::ruled).
    pub questions: usize,
}

/// What the store says to a change that asks for something.
#[derive(Clone, Debug, PartialEq)]
pub enum Ruling {
    Claim(Claim),
    /// The array of the outputs of a step's items.
    Gathered(Json),
    Doubt(Option<Doubt>),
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
            let output = if attempt.is_verbatim {
                Ok(result.clone())
            } else {
                self.admit_output(launch, result)
            };
            match output {
                Ok(output) => step.output = Some(output),
                Err(trouble) => attempt.ending = Ending::Stopped(trouble),
            }
        }
        let calls = self.admit(launch, &attempt.ending).unwrap_or_else(|over| {
            attempt.ending = Ending::Stopped(over.into());
            Vec::new()
        });

        if let (Ending::Stopped(trouble) | Ending::Retry(trouble), Some(_)) =
            (&mut attempt.ending, step.role.calls_made())
        {
            as_failure_of_code(trouble);
        }
        let round = step.conclude(launch, &attempt, now);
        if round.is_some() {
            self.leases.lock().end_round(&launch.step);
        }
        let rounds = u64::from(round.is_some());
        let spent = Totals { rounds, effects: attempt.unsaved_effects, fuel: attempt.fuel };
        self.totals += spent;
        self.next.spent += spent;
        self.tell_of_held_writes(&step, &attempt.unsaved, now);
        self.next.changes.append(&mut attempt.unsaved);
        self.next.changes.extend(round.map(Change::Round));
        self.block_if_in_doubt(&mut step);
        self.await_confirm(&mut step, now);
        match &attempt.ending {
            Ending::Again(checkpoint) => self.suspend(step, checkpoint, calls, now),
            _ => self.update(step, now),
        }
        self.follow_children(now);
    }

    /// The store has ruled on what the step with this number has asked.
    pub fn ruled(&mut self, number: u32, ruling: Ruling, now: Timestamp) {
        let Some(mut step) = self.take(number) else { return };
        match ruling {
            Ruling::Claim(claim) => self.claimed(&mut step, claim, now),
            Ruling::Gathered(array) => step.end_items(Some(array)),
            Ruling::Doubt(doubt) => self.look_into(&mut step, doubt),
        }
        self.update(step, now);
        self.follow_children(now);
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

    /// Gives all that has changed since the last call.
    pub fn checkpoint(&mut self) -> Transition {
        // A run that only asks the store something between two rounds goes on running.
        let goes_on = self.next.questions > 0 && self.activity.0 == Status::Running;
        let activity = match self.phase() {
            _ if self.activity.0.is_stopped() => self.activity,
            Phase::Busy if self.executing == 0 && !goes_on => {
                (Status::Queued, self.need_of_person())
            }
            Phase::Busy => (Status::Running, self.need_of_person()),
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
        match self.executing + self.next.questions {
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

    /// What a run that is busy needs of a person all the same.
    fn need_of_person(&self) -> Option<Awaited> {
        let approval = self.queues.awaited().filter(|awaited| *awaited == Awaited::Approval);
        self.queues.first_in_trouble().map(|_| Awaited::Operator).or(approval)
    }

    fn is_halted(&self) -> bool {
        self.queues.first_in_trouble().is_some() || self.goal.is_some()
    }

    fn new_number(&mut self) -> u32 {
        self.next_number += 1;
        self.next_number - 1
    }

    /// Gives a record to the step at a position of the plan.
    fn begin(&mut self, position: usize) -> Step {
        let step = Step::of(self.new_number(), &self.plan.steps[position]);
        self.agenda.begin(position, step.number);
        step
    }

    /// What the plan says about a step, unless that is a check.
    fn planned<'p>(&self, plan: &'p Plan, step: &Step) -> Option<&'p StepPlan> {
        let path = match &step.role {
            Role::Check { .. } | Role::Confirm { .. } => return None,
            Role::Call { tool, .. } => return Some(&plan.tools.get(tool)?.step),
            Role::Planned | Role::Undo { .. } => &step.path,
            Role::Item { .. } => &self.active.get(&step.parent_number()?)?.path,
        };
        Some(&plan.steps[self.agenda.position(path)?])
    }

    /// Takes in a step after a verdict on it, whatever that was.
    fn update(&mut self, mut step: Step, now: Timestamp) {
        // The items' failures are what `optional` is for, and not their step's.
        let is_accepted = step.status == StepStatus::Failed
            && self.planned(&self.plan, &step).is_some_and(|planned| {
                planned.optional && (planned.each.is_none() || step.role.is_item())
            });
        if step.is_over() || is_accepted {
            self.await_leftovers(&mut step, now);
        }
        self.next.changes.extend(step.complaint(now).map(Change::Log));
        if step.is_over() || step.status == StepStatus::Failed {
            self.next.changes.extend(once::settle(&mut step));
        }
        if is_accepted && step.status == StepStatus::Failed {
            step.accept_failure();
        }
        if step.role.is_check() {
            self.update_check(step, now);
        } else if step.is_over() {
            self.finish(step, now);
        } else if step.is_held() && self.is_leftover(&step) {
            self.withdraw_call(step, now);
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
        let is_put_off = step.status.is_trouble() && self.put_off_trouble(&step);
        if !is_put_off && (self.is_due(&step) || step.status.is_trouble()) {
            self.queues.add(&step);
        }
        if step.status == StepStatus::Waiting {
            match step.wait {
                Some(Wait::Set) => _ = self.stirred.insert(step.number),
                Some(Wait::Items | Wait::Leftovers) => self.children.stir(step.number),
                _ => {}
            }
        }
        self.active.insert(step.number, step);
    }

    /// Whether all that a step needs has finished.
    fn is_due(&self, step: &Step) -> bool {
        step.parent.is_some()
            || self.agenda.position(&step.path).is_none_or(|at| self.agenda.is_due(at))
    }

    /// The number of the plan's step or the open child at a path, if it has a record.
    fn number_at(&self, path: &str) -> Option<u32> {
        match self.agenda.position(path) {
            Some(position) => self.agenda.number(position),
            None => self.children.number_at(path),
        }
    }

    /// Takes an active step out, to change it and put it back.
    fn take(&mut self, number: u32) -> Option<Step> {
        let step = self.active.remove(&number)?;
        self.queues.remove(&step);
        self.children.take_up(&step);
        Some(step)
    }

    fn finish(&mut self, mut step: Step, now: Timestamp) {
        step.ended_at = step.caller().map(|_| now);
        self.account_for_code(&mut step);
        self.next.changes.extend(step.drop_heap());
        self.children.disband(step.number, &mut self.next.changes);
        self.leases.lock().follow(&step);
        self.inputs.record(&step);
        let due = self.agenda.position(&step.path).map(|position| self.agenda.finish(position));
        self.next.changes.push(Change::Step(step.clone()));
        self.note_end(&step);
        if step.role.is_item() {
            self.count_item(&step);
        }
        for position in due.into_iter().flatten() {
            match self.agenda.number(position).and_then(|number| self.take(number)) {
                Some(parked) => self.enqueue(parked),
                None => self.queues.ready.push_back(Ready::Begin(position)),
            }
        }
    }

    /// Keeps what is still needed of a step that is over.
    fn note_end(&mut self, step: &Step) {
        self.children.end(step);
        if step.parent.is_none() && self.plan.steps.last().is_some_and(|last| last.id == step.path)
        {
            let by_item =
                step.items().filter(|_| step.status == StepStatus::Done).map(Output::ByItem);
            self.output = step.output.clone().map(Output::Whole).or(by_item);
        }
    }
}
