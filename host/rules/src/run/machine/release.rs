//! How a run is left when its owner lets go of it.

use super::Machine;
use super::once::settle;
use crate::base::{Json, Timestamp};
use crate::run::{
    Awaited, Change, Goal, Output, PauseReport, Standing, Status, Step, StepStatus, Undoing,
};

/// Letting go of a run raises its epoch, and so does claiming it.
const EPOCHS_PER_SLEEP: u64 = 2;

impl Machine {
    /// The changes that leave the run without an owner. No round may be in flight.
    ///
    /// This changes nothing in the machine, so it can be asked again if a request or a message gets
    /// into the store first.
    pub fn release(&self, now: Timestamp, pause: Option<PauseReport>) -> Vec<Change> {
        let standing = self.standing(now, pause);
        let mut changes: Vec<Change> =
            self.active.values().filter_map(|step| left(step, &standing)).collect();
        if standing.status.is_final() {
            let claimants = self.active.values().filter(|step| step.once.is_some());
            changes.extend(claimants.filter_map(|step| settle(&mut step.clone())));
            let parked = self
                .active
                .values()
                .filter(|step| step.clock.is_some() && !self.plan.held_grants.is_empty());
            changes.extend(parked.map(|step| Change::DropHeld { step: step.number }));
        }
        if self.agenda.is_complete() {
            changes.push(match self.undoing {
                Some(undoing) => Change::Undoing(Undoing { is_complete: true, ..undoing }),
                None => Change::Output(
                    self.output.clone().unwrap_or_else(|| Output::Whole(Json::null())),
                ),
            });
        }
        changes.extend(self.tell_of_outcome(&standing, now));
        changes.push(Change::Transfer(standing));
        changes
    }

    /// All that has changed, and then the release, for a run that no round was launched for.
    pub fn into_released(mut self, now: Timestamp, pause: Option<PauseReport>) -> Vec<Change> {
        let mut changes = self.checkpoint().changes;
        changes.extend(self.release(now, pause));
        changes
    }

    /// Like `release`, for a run that is only asleep. That is no pause, so checks that have passed
    /// still count for whoever claims it next.
    pub fn release_asleep(&self, now: Timestamp) -> Vec<Change> {
        let carried = |step: &Step| {
            let mut clearance = step.clearance;
            let counts = clearance.carry(self.epoch, self.epoch + EPOCHS_PER_SLEEP);
            counts.then(|| Change::Step(Step { clearance, ..step.clone() }))
        };
        self.active.values().filter_map(carried).chain(self.release(now, None)).collect()
    }

    fn standing(&self, now: Timestamp, pause: Option<PauseReport>) -> Standing {
        let stopped = |status| Standing { pause, ..Standing::at_rest(status) };
        let ended = |status| self.undoing.map_or(status, |undoing| undoing.of);
        let trouble =
            self.queues.first_in_trouble().and_then(|at| self.active.get(&at)?.trouble.as_ref());
        match (self.goal, trouble) {
            // A stop that comes after the last step has lost the race.
            _ if self.agenda.is_complete() => {
                Standing { ended_at: Some(now), ..Standing::at_rest(ended(Status::Done)) }
            }
            (Some(Goal::Cancel), _) => {
                Standing { ended_at: Some(now), ..stopped(ended(Status::Cancelled)) }
            }
            // Trouble outranks a pause, because `resume` must treat it as a retry.
            (_, Some(trouble)) => Standing {
                reason: Some(trouble.reason),
                message: Some(trouble.message.clone()),
                ..stopped(if trouble.reason.is_failure() {
                    Status::Failed
                } else {
                    Status::Blocked
                })
            },
            (Some(Goal::Pause), None) => stopped(Status::Paused),
            // A message may end a run's trouble, but only `resume` sets it going.
            (Some(Goal::HandBack) | None, None) if self.activity.0.is_stopped() => {
                stopped(Status::Paused)
            }
            (Some(Goal::HandBack) | None, None)
                if self.queues.ready.is_empty() && !self.has_waits_to_end() =>
            {
                Standing {
                    awaits: self.queues.awaited(),
                    due_at: self.queues.next_timer().map(|(time, _)| time),
                    ..Standing::at_rest(Status::Waiting)
                }
            }
            (Some(Goal::HandBack) | None, None) => Standing::queued(None, now),
        }
    }
}

/// How an active step is left in a run that stands like this, if that is not how it is now.
fn left(step: &Step, run: &Standing) -> Option<Change> {
    // A step of a stopped run must not take a call from its lane that another could use.
    let is_ready = step.status == StepStatus::Queued
        || matches!(step.awaits(), Some(Awaited::Lane | Awaited::Checks));
    let left = match step.status {
        StepStatus::Failed | StepStatus::Blocked | StepStatus::Pending => return None,
        _ if run.status.is_final() => Step { status: StepStatus::Cancelled, ..step.clone() },
        _ if run.status.is_stopped() && is_ready => {
            Step { status: StepStatus::Paused, wait: None, ..step.clone() }
        }
        _ => return None,
    };
    Some(Change::Step(left))
}
