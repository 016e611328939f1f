//! From a stored run to its machine.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use super::children::Children;
use super::inbox::Inbox;
use super::queues::{Queues, Ready};
use super::{Machine, Transition};
use crate::base::Timestamp;
use crate::run::agenda::Agenda;
use crate::run::inputs::Inputs;
use crate::run::{Snapshot, Step, StepStatus, Trouble, Wait};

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
            handle: run.handle(),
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
            children: Children::default(),
            stirred: BTreeSet::new(),
            output: None,
            executing: 0,
            goal: None,
            changed: BTreeSet::new(),
            next: Transition::default(),
        };
        machine.next.changes.extend(recovery);
        machine.restore(steps, cause, now);
        machine.follow_children(now);
        machine.read(mail, now);
        machine.goal = run.request.map(|request| request.goal);
        machine
    }

    fn restore(&mut self, steps: Vec<Step>, cause: Option<&Trouble>, now: Timestamp) {
        // A parent comes before its children.
        let mut ours = HashSet::new();
        for mut step in steps {
            let is_ours = match step.parent {
                Some(parent) => ours.contains(&parent.number) || step.role.is_check(),
                None => self.agenda.position(&step.path).is_some(),
            };
            if !is_ours {
                continue;
            }
            ours.insert(step.number);
            self.children.adopt(&step);
            match step.status {
                _ if step.is_over() => self.note_end(&step),
                // The answer to its claim is lost, and it can ask again.
                StepStatus::Waiting if step.wait == Some(Wait::Once(None)) => {
                    step.set_status(StepStatus::Queued);
                    self.keep(step);
                }
                // So is the answer to its question about what is in doubt.
                StepStatus::Waiting
                    if matches!(step.wait, Some(Wait::Confirm { child: None, .. })) =>
                {
                    step.wake_at.get_or_insert(now);
                    self.enqueue(step);
                }
                StepStatus::Running => {
                    match cause {
                        Some(cause) => step.stop(cause.clone()),
                        None => step.crash(),
                    }
                    self.update(step, now);
                }
                // A resume may have queued more of them than `parallel` allows.
                _ if step.role.is_item() && step.is_ready() => self.hold_item(step),
                _ => self.enqueue(step),
            }
        }
        self.drop_stale_checks(now);
        self.queues.ready.extend(self.agenda.due_to_begin().map(Ready::Begin));
    }
}
