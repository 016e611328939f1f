//! A run as its owner loads it.

use std::collections::HashSet;
use std::sync::Arc;

use super::change::Change;
use super::effect::Effect;
use super::record::Run;
use super::status::StepStatus;
use super::{Leases, Message, Objection, Overrides, Step};
use crate::base::{Digest, Json, names};
use crate::plan::{Plan, TaskId};

/// All that it takes to go on with a run. Its size does not depend on how many rounds are past.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub run: Run,
    pub plan: Arc<Plan>,
    /// What the store knows the plan by.
    pub plan_hash: Digest,
    pub input: Json,
    /// The source of all of the run's randomness.
    pub seed: Digest,
    pub overrides: Overrides,
    /// In the order of their numbers, without the checks and items that have ended and the calls
    /// that are retired.
    pub steps: Vec<Step>,
    /// The number of the next step to begin.
    pub next_number: u32,
    pub leases: Leases,
    /// The messages that are unread, and the signals that are queued, oldest first.
    pub mail: Vec<(u64, Message)>,
}

impl Snapshot {
    /// What must be stored first by whoever takes over the run: if its owner was lost in a round,
    /// the effects that it had in flight are in doubt.
    pub(super) fn recover_orphan(&self) -> Option<Change> {
        let is_orphan = self.steps.iter().any(|step| step.status == StepStatus::Running);
        is_orphan.then_some(Change::DoubtStarted(Effect::WORKER_LOST))
    }

    /// Who may approve the step at a path, which has no record while it is pending. If there are
    /// none, anyone may.
    pub fn approvers(&self, path: &str, step: Option<&Step>) -> &[String] {
        self.plan.approvers(step.map_or(TaskId::Step(path), Step::task_id))
    }

    /// The children of the step with this number, and theirs, without checks.
    pub fn descendants(&self, number: u32) -> impl Iterator<Item = &Step> {
        let mut under = HashSet::from([number]);
        self.steps.iter().filter(move |step| {
            !step.role.is_check()
                && step.parent_number().is_some_and(|parent| under.contains(&parent))
                && under.insert(step.number)
        })
    }

    /// The step that an operator has named, or `None` if it has not begun.
    pub fn step_at(&self, path: &str) -> Result<Option<&Step>, Objection> {
        let (plan, handle) = (self.working_plan(), self.run.handle());
        let is_open = |step: &&Step| {
            step.parent.is_some() && !step.role.is_check() && self.run.is_working_on(&step.role)
        };
        let calls = self.steps.iter().filter(is_open).map(|call| call.path.as_str());
        let known = || plan.steps.iter().map(|planned| planned.id.as_str()).chain(calls.clone());
        if known().any(|known| known == path) {
            return Ok(self.steps.iter().find(|step| step.path == path));
        }
        // A near path is another call, which nobody should be nudged into approving.
        Err(
            match path
                .split_once('/')
                .is_some_and(|(_, rest)| rest.starts_with(|c: char| c.is_ascii_digit()))
            {
                true => Objection::Forbidden(format!(
                    "run {handle} has no call or item under way at `{path}`"
                )),
                false => {
                    let help = names::suggest(path, known());
                    Objection::Invalid(format!("run {handle} has no step `{path}`; {help}"))
                }
            },
        )
    }
}
