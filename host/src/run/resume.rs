//! What `resume` does to a run that no live worker owns.

use super::{Change, Overrides, Snapshot, Standing, Step, StepStatus, WorkerId};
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
        StepStatus::Failed | StepStatus::Blocked => Some(Step {
            take: step.take_on_resume(),
            retries: 0,
            crashes: 0,
            trouble: None,
            ..queued()
        }),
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
