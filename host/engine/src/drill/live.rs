//! `drill --live`: a real run that is paused and resumed between all of its rounds.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use stepwell_rules::run::{Change, Goal, Status, StopRequest, Verb};
use stepwell_sandbox::clock;

use crate::WorkerOptions;
use crate::control::{ResumeOptions, Started, Stepwell, Summary};
use crate::store::{Commit, CommitHook, Receipt, Store};
use crate::worker::Worker;

/// Marks its own pauses in the history.
const CAUSE: &str = "(drill)";
/// These effects are real, so the pause must never cut one short.
const BUDGET: Duration = Duration::from_secs(7 * 24 * 3600);

/// Asks for a pause just before each checkpoint that ends a round.
struct PauseEveryRound(Stepwell);

/// A worker for [`attend`].
pub async fn worker(stepwell: &Stepwell, options: WorkerOptions) -> Result<Arc<Worker>> {
    let mut hooked = stepwell.clone();
    hooked.store = stepwell.store.with_hook(Arc::new(PauseEveryRound(stepwell.clone())));
    hooked.worker(options).await
}

#[async_trait]
impl CommitHook for PauseEveryRound {
    async fn commit(&self, store: &Store, commit: Commit) -> Result<Receipt> {
        // A pause after a check would call for the check again, for ever.
        let is_check = |number| {
            commit
                .changes
                .iter()
                .filter_map(Change::step)
                .any(|step| step.number == number && step.role.is_check())
        };
        let ends_round = commit
            .changes
            .iter()
            .any(|change| matches!(change, Change::Round(round) if !is_check(round.step)));
        let ends_run = commit.changes.iter().any(|change| matches!(change, Change::Transfer(_)));
        if ends_round && !ends_run && store.run(commit.run).await?.request.is_none() {
            let request = StopRequest::new(Goal::Pause, clock::steady(), BUDGET, false);
            self.0.request_stop(commit.run, request, CAUSE).await?;
        }
        store.commit(commit).await
    }
}

/// Stays with a run, and resumes it after each pause but those that others have asked for.
pub async fn attend(stepwell: &Stepwell, worker: &Worker, mut run: Started) -> Result<Summary> {
    loop {
        let summary = stepwell.attend(worker, run).await?;
        let acts = stepwell.history(Some(run.id), 100).await?;
        let mut since_resume =
            acts.iter().map(|listed| &listed.act).take_while(|act| act.verb != Verb::Resume);
        let own = stepwell.act(Verb::Pause, CAUSE).action;
        if summary.status != Status::Paused
            || since_resume.any(|act| act.verb == Verb::Pause && act.action != own)
        {
            return Ok(summary);
        }
        match stepwell.resume_with(run.id, &ResumeOptions::default(), Some(worker.id())).await? {
            Ok(resumed) => run = resumed.started,
            Err(_) => run.owned_at = None,
        }
    }
}
