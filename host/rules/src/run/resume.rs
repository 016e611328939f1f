//! What `resume` does to a run that no live worker owns.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::agenda::Agenda;
use super::objection::Objection;
use super::{
    Awaited, Change, Effect, NewLimits, Role, Snapshot, Standing, Step, StepStatus, Wait, WorkerId,
};
use crate::base::{Json, Timestamp};
use crate::plan::{StepPlan, TaskId};

/// A run on its way back to work. Each way out edits it, and [`Resumption::finish`] gives the
/// changes, so one that is refused leaves the stored run as it was.
pub struct Resumption {
    pub(super) snapshot: Snapshot,
    /// The steps whose first round is under way, and has a write that may have taken effect.
    written: HashSet<u32>,
    /// For each step whose round is under way, the ordinal after its last effect.
    pub(super) ledger_ends: HashMap<u32, u32>,
    /// The effects of the rounds under way that have left, and still bind their steps.
    pub(super) sent: Vec<Effect>,
    /// The steps that have a write in doubt.
    pub(super) in_doubt: HashSet<u32>,
    /// The steps that a restart has left at the beginning of a later round.
    pub(super) restarted: HashSet<u32>,
    pub(super) changes: Vec<Change>,
    /// Indexes into the snapshot's steps.
    edited: BTreeSet<usize>,
    leases_version: u64,
    /// The ids of the steps that had `each` when the run was loaded.
    with_each: HashSet<String>,
    pub(super) now: Timestamp,
}

impl Resumption {
    /// `ledgers` has that of each round that is under way, in order. Only a restart or new code needs
    /// them.
    pub fn new(snapshot: Snapshot, ledgers: &[Effect], now: Timestamp) -> Self {
        let landed =
            || ledgers.iter().filter(|effect| effect.may_have_landed() && !effect.is_aside);
        Self {
            written: landed().filter(|it| it.id.round == 0).map(|it| it.id.step).collect(),
            in_doubt: landed().filter(|it| it.is_unsettled()).map(|it| it.id.step).collect(),
            ledger_ends: ledgers.iter().map(|it| (it.id.step, it.id.ordinal + 1)).collect(),
            sent: ledgers.iter().filter(|it| it.sends > 0 && !it.is_aside).cloned().collect(),
            changes: snapshot.recover_orphan().into_iter().collect(),
            restarted: HashSet::new(),
            edited: BTreeSet::new(),
            leases_version: snapshot.leases.version,
            with_each: snapshot
                .plan
                .steps
                .iter()
                .filter(|step| step.each.is_some())
                .map(|step| step.id.clone())
                .collect(),
            snapshot,
            now,
        }
    }

    /// Sets the ledger of a step's stopped round aside, or lets a finished step run again. Gives
    /// the step's number, and the first of its rounds whose writes may repeat.
    pub fn restart(&mut self, path: &str) -> Result<(u32, u32), Objection> {
        let Some(step) = self.snapshot.step_at(path)?.cloned() else {
            return Err(Objection::Forbidden(format!(
                "step {path} has not started, so there is nothing to restart"
            )));
        };
        if step.is_over() && step.parent.is_some() {
            let why = format!(
                "the call {path} is {}, and only its caller can make it again",
                step.status
            );
            return Err(Objection::Forbidden(why));
        }
        if step.has_items() && !step.status.is_finished() {
            return Err(Objection::Forbidden(format!(
                "step {path} has items under way; restart one of those, or skip the step first"
            )));
        }
        let (number, now) = (step.number, self.now);
        let from_start = step.status.is_finished() || step.round == 0;
        // The step takes these again. A renewable one stays, so that the step is told.
        self.snapshot.leases.remove(|_, lease| {
            let is_retaken =
                from_start || (lease.began_in_round_of(&step) && !lease.hold.renewable);
            lease.holder == path && lease.hold.expires_at <= now && is_retaken
        });
        self.written.remove(&number);
        self.in_doubt.remove(&number);
        if from_start {
            // Steps that have not started get their input anew, from its new output.
            let others = if step.status.is_finished() { self.unstarted() } else { HashSet::new() };
            self.reopen(&others.into_iter().chain([number]).collect());
            return Ok((number, 0));
        }
        self.restarted.insert(number);
        if step.clock.is_some() {
            self.changes.push(Change::SetAside { step: number, from_round: step.round });
            self.edit_current(|step| {
                if step.number == number {
                    (step.clock, step.restarts) = (None, step.restarts + 1);
                    step.cue.expired_leases.clear();
                    step.reconsider_writes();
                    step.delays.clear();
                }
            });
        }
        Ok((number, step.round))
    }

    /// The steps that can begin afresh, because nothing that they did has counted.
    pub(super) fn unstarted(&self) -> HashSet<u32> {
        let first = self.snapshot.steps.iter().filter(|step| {
            // The undo of items is given its array, and could not make it anew.
            let has_array =
                step.has_items() || (matches!(step.role, Role::Undo { .. }) && self.has_each(step));
            !step.is_over() && step.round == 0 && !has_array
        });
        first.map(|step| step.number).filter(|number| !self.written.contains(number)).collect()
    }

    /// Whether it is a step with `each`, its undo, or one of their items.
    pub(super) fn has_each(&self, step: &Step) -> bool {
        let (TaskId::Step(id) | TaskId::Undo(id)) = step.task_id() else { return false };
        self.with_each.contains(id)
    }

    /// Gives a record to a step that has none.
    pub(super) fn add_step(&mut self, planned: &StepPlan, input: Option<Json>) {
        let Snapshot { steps, next_number, .. } = &mut self.snapshot;
        self.changes.extend(input.clone().map(|input| Change::Input { step: *next_number, input }));
        self.edited.insert(steps.len());
        steps.push(Step { input, ..Step::of(*next_number, planned) });
        *next_number += 1;
    }

    /// Makes steps pending again.
    pub(super) fn reopen(&mut self, numbers: &HashSet<u32>) {
        let mut resets = Vec::new();
        self.edit_current(|step| {
            if !numbers.contains(&step.number) {
                return;
            }
            resets.extend([
                Change::SetAside { step: step.number, from_round: 0 },
                Change::Reset(step.number),
            ]);
            let mut clearance = step.clearance;
            clearance.approved.take_if(|_| step.status.is_finished());
            let restarts = step.restarts
                + u32::from(step.round > 0 || step.clock.is_some() || step.has_items());
            let fresh = Step::new(step.number, step.path.clone(), step.lane.clone());
            // A call keeps the input that it was made with, which its claim is for.
            let input = step.input.take().filter(|_| step.role.is_call());
            resets.extend(input.clone().map(|input| Change::Input { step: step.number, input }));
            // Any other step may come to another value, and must not leave this one taken.
            if input.is_none() && step.once.as_ref().is_some_and(|once| once.reused_from.is_none())
            {
                resets.extend(
                    step.once
                        .take()
                        .map(|once| Change::Free { step: step.number, key: once.value.key }),
                );
            }
            *step = Step {
                role: step.role.clone(),
                parent: step.parent,
                once: step.once.take().filter(|_| input.is_some()),
                input,
                clearance,
                restarts,
                fuel: step.fuel,
                start: step.start,
                stops: step.stops
                    + u32::from(step.status.is_trouble() || step.status.is_finished()),
                ..fresh
            };
        });
        self.changes.append(&mut resets);
    }

    /// The changes that let the run go on, in the hands of `owner` or else of the first worker to
    /// come. With `force`, it goes on despite checks and leases.
    pub fn finish(
        mut self,
        limits: NewLimits,
        force: bool,
        owner: Option<WorkerId>,
    ) -> Vec<Change> {
        let overrides = self.snapshot.overrides.with(limits, self.snapshot.next_number);
        self.edit_current(|step| {
            requeue(step);
            step.clearance.lapse();
        });
        if force {
            self.snapshot.leases.waive(self.now);
            // A run that is left for a worker changes hands once more.
            self.waive_checks(self.snapshot.run.epoch + if owner.is_some() { 1 } else { 2 });
        }

        let standing = Standing::queued(owner, self.now);
        let mut changes = self.into_changes();
        changes.extend([Change::Overrides(overrides), Change::Transfer(standing)]);
        changes
    }

    pub(super) fn into_changes(self) -> Vec<Change> {
        let Self { snapshot: Snapshot { steps, leases, .. }, mut changes, edited, .. } = self;
        changes.extend(edited.into_iter().map(|index| Change::Step(steps[index].clone())));
        changes.extend((leases.version != self.leases_version).then_some(Change::Leases(leases)));
        changes
    }

    /// Waives the checks of the steps that wait for no other step, nor for word from outside.
    fn waive_checks(&mut self, epoch: u64) {
        let plan = self.snapshot.working_plan();
        let agenda = Agenda::new(&plan, &self.snapshot.steps);
        for planned in agenda.due_to_begin().map(|position| &plan.steps[position]) {
            if !planned.requires.is_empty() && planned.each.is_none() {
                self.add_step(planned, None);
            }
        }
        self.edit_current(|step| {
            let own = if let Role::Item { of, .. } = &step.role { of } else { &step.path };
            let due = agenda.position(own).filter(|&position| agenda.is_due(position));
            let planned = match step.task_id() {
                TaskId::Tool(name) => plan.tools.get(name).map(|tool| &tool.step),
                _ => due.map(|position| &plan.steps[position]),
            };
            let requires = planned.map_or(&[][..], |planned| &planned.requires);
            if requires.is_empty()
                || matches!(
                    step.awaits(),
                    Some(Awaited::Approval | Awaited::Signal | Awaited::Once | Awaited::Items)
                )
            {
                return;
            }
            step.clearance.waive(requires, epoch);
            if step.wait == Some(Wait::Checks) {
                step.set_status(StepStatus::Queued);
            }
        });
    }

    /// Lets `edit` change the steps that the run is working on. Their checks are left to lapse.
    pub(super) fn edit_current(&mut self, mut edit: impl FnMut(&mut Step)) {
        let Snapshot { run, steps, .. } = &mut self.snapshot;
        for (index, step) in steps.iter_mut().enumerate() {
            if run.is_working_on(&step.role) && !step.role.is_check() {
                let before = step.clone();
                edit(step);
                self.edited.extend((*step != before).then_some(index));
            }
        }
    }
}

fn requeue(step: &mut Step) {
    match step.status {
        _ if step.is_over() => {}
        StepStatus::Paused => step.status = StepStatus::Queued,
        StepStatus::Failed | StepStatus::Blocked => {
            (step.take, step.retries, step.crashes) = (step.take_on_resume(), 0, 0);
            // A write that was denied is asked about again.
            step.decisions.retain(|decision| decision.denial.is_none());
            step.set_status(StepStatus::Queued);
        }
        // The next owner counts a `running` step as a crash, and a wait goes on.
        StepStatus::Pending
        | StepStatus::Queued
        | StepStatus::Running
        | StepStatus::Waiting
        | StepStatus::Done
        | StepStatus::Skipped
        | StepStatus::Cancelled
        | StepStatus::Withdrawn => {}
    }
}
