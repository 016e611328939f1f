//! How a run is left when its owner lets go of it.

use super::{Change, Goal, Machine, PauseReport, Standing, Status, Step, StepStatus};
use crate::base::Timestamp;

impl Machine {
    /// The changes that leave the run without an owner. No round may be in flight.
    ///
    /// This changes nothing in the machine, so it can be asked again if a request gets into the
    /// store first.
    pub fn release(&self, now: Timestamp) -> Vec<Change> {
        let standing = self.standing(now);
        let mut changes: Vec<Change> =
            self.active.values().filter_map(|step| left(step, standing.status)).collect();
        if standing.status == Status::Done {
            changes.extend(self.output().cloned().map(Change::Output));
        }
        changes.push(Change::Transfer(standing));
        changes
    }

    fn standing(&self, now: Timestamp) -> Standing {
        let drain = self.drain.as_ref().filter(|drain| drain.request.goal != Goal::HandBack);
        let pause = drain.map(|d| PauseReport::new(&d.request, d.noticed_at, d.drained_at, now));
        let stopped = |status| Standing { pause, ..Standing::at_rest(status) };
        match (drain.map(|drain| drain.request.goal), &self.trouble) {
            // A stop that comes after the last step has lost the race.
            _ if self.unfinished == 0 => {
                Standing { ended_at: Some(now), ..Standing::at_rest(Status::Done) }
            }
            (Some(Goal::Cancel), _) => {
                Standing { ended_at: Some(now), ..stopped(Status::Cancelled) }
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
            (Some(Goal::HandBack) | None, None) if self.ready.is_empty() => Standing {
                due_at: self.active.values().filter_map(|step| step.wake_at).min().or(Some(now)),
                ..Standing::at_rest(Status::Waiting)
            },
            (Some(Goal::HandBack) | None, None) => Standing::queued(None, now),
        }
    }
}

/// How an unfinished step is left in a run of this status, if that is not how it is now.
fn left(step: &Step, run: Status) -> Option<Change> {
    let (status, wake_at) = match step.status {
        StepStatus::Failed | StepStatus::Blocked => return None,
        _ if run == Status::Cancelled => (StepStatus::Cancelled, None),
        StepStatus::Queued if run.is_stopped() => (StepStatus::Paused, None),
        _ => return None,
    };
    Some(Change::Step(Step { status, wake_at, ..step.clone() }))
}
