//! What `resume` does to a run that no live worker owns.

use super::{Change, Overrides, Reason, Snapshot, Standing, Step, StepStatus, WorkerId};
use crate::base::Timestamp;

/// The changes that let a run go on, in the hands of `owner` or else of the first worker to come.
pub fn resume(
    snapshot: &Snapshot,
    overrides: Overrides,
    owner: Option<WorkerId>,
    now: Timestamp,
) -> Vec<Change> {
    let mut changes: Vec<_> = snapshot.steps.iter().filter_map(requeue).map(Change::Step).collect();
    changes.push(Change::Overrides(overrides.or(snapshot.overrides)));
    changes.push(Change::Transfer(Standing::queued(owner, now)));
    changes
}

fn requeue(step: &Step) -> Option<Step> {
    let queued = || Step { status: StepStatus::Queued, ..step.clone() };
    match step.status {
        StepStatus::Paused => Some(queued()),
        StepStatus::Failed | StepStatus::Blocked => {
            // What the operator resolved must reach the step, and not be set aside as stale.
            let was_in_doubt = step.trouble.as_ref().is_some_and(|t| t.reason == Reason::InDoubt);
            let take = step.take.wrapping_add(u32::from(!was_in_doubt));
            Some(Step { take, retries: 0, crashes: 0, trouble: None, ..queued() })
        }
        // The next owner counts a `running` step as a crash, and a sleep runs on.
        StepStatus::Pending
        | StepStatus::Queued
        | StepStatus::Running
        | StepStatus::Waiting
        | StepStatus::Done
        | StepStatus::Skipped
        | StepStatus::Cancelled => None,
    }
}
