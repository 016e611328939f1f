//! `drill --live`: a real run that is paused and resumed between all of its rounds.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use crate::base::Timestamp;
use crate::control::{Control, Started, Summary, WaysOut};
use crate::run::{Change, Goal, Status, StopRequest};
use crate::store::{Commit, Receipt, Store, Tap, Tapped};
use crate::worker::Worker;

const PAUSE: &str = "pause (drill)";
/// These effects are real, so the pause must never cut one short.
const BUDGET: Duration = Duration::from_secs(7 * 24 * 3600);

/// Asks for a pause just before each checkpoint that ends a round.
struct Stutter(Control);

/// The store for a worker that [`attend`] will be given.
pub fn stuttering(control: &Control) -> Arc<dyn Store> {
    Arc::new(Tapped { store: control.store.clone(), tap: Arc::new(Stutter(control.clone())) })
}

#[async_trait]
impl Tap for Stutter {
    async fn commit(&self, store: &dyn Store, commit: Commit) -> Result<Receipt> {
        // A pause after a check would call for the check again, for ever.
        let is_check = |number| {
            commit
                .changes
                .iter()
                .filter_map(Change::step)
                .any(|step| step.number == number && step.role().is_check())
        };
        let ends_round = commit
            .changes
            .iter()
            .any(|change| matches!(change, Change::Round(round) if !is_check(round.step)));
        let ends_run = commit.changes.iter().any(|change| matches!(change, Change::Transfer(_)));
        if ends_round && !ends_run && store.run(commit.run).await?.request.is_none() {
            let request = StopRequest::new(Goal::Pause, Timestamp::steady(), BUDGET, false);
            self.0.request_stop(commit.run, request, PAUSE).await?;
        }
        store.commit(commit).await
    }
}

/// Stays with a run, and resumes it after each pause but those that others have asked for.
pub async fn attend(control: &Control, worker: &Arc<Worker>, mut run: Started) -> Result<Summary> {
    loop {
        let summary = control.attend(worker, run).await?;
        let acts = control.history(Some(run.id), 100).await?;
        let mut since_resume = acts
            .iter()
            .map(|act| &act.act.action)
            .take_while(|action| !action.starts_with("resume"));
        if summary.status != Status::Paused
            || since_resume.any(|action| action.starts_with("pause") && action != PAUSE)
        {
            return Ok(summary);
        }
        match control
            .resume(run.id, &WaysOut::default(), worker.sandbox(), Some(worker.id()))
            .await?
        {
            Ok(resumed) => run = resumed.started,
            Err(_) => run.owned_at = None,
        }
    }
}
