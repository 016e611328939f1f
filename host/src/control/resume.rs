//! `resume`.

use anyhow::Result;

use super::{Control, Forbidden, Started, Verdict};
use crate::base::Timestamp;
use crate::base::units::{Size, Span};
use crate::run::{self, Change, Overrides, RunId, Status, WorkerId};
use crate::store::Selection;

impl Control {
    /// Resumes the selected runs that are paused, blocked, failed or orphaned.
    pub async fn resume_selected(
        &self,
        selection: Selection,
        overrides: Overrides,
        owner: Option<&WorkerId>,
    ) -> Result<Vec<Started>> {
        use Status::{Blocked, Failed, Paused, Pausing, Queued, Running, Waiting};
        let mut resumed = Vec::new();
        for run in self
            .select(selection, &[Paused, Blocked, Failed, Queued, Running, Waiting, Pausing])
            .await?
        {
            // A live worker's run is refused, and one that is queued for any worker needs nothing.
            if run.status.is_stopped() || run.worker.is_some() {
                resumed.extend(self.resume(run.id, overrides, owner).await?);
            }
        }
        Ok(resumed)
    }

    /// Lets a run go on, with `owner` or else with any worker. A final run is left as it is.
    pub async fn resume(
        &self,
        id: RunId,
        overrides: Overrides,
        owner: Option<&WorkerId>,
    ) -> Result<Verdict<Started>> {
        loop {
            let snapshot = self.store.snapshot(id).await?;
            let run = &snapshot.run;
            if self.has_live_owner(run).await? {
                let (name, status) = (run.handle(), run.status);
                return Ok(Err(Forbidden(format!(
                    "run {name} is {status}, and a live worker has it"
                ))));
            }
            match (run.status, run.request) {
                (Status::Done | Status::Cancelled, _) => {
                    return Ok(Ok(Started { id, owned_at: None }));
                }
                // Its worker died while draining. A cancel must still be final.
                (_, Some(request)) => {
                    self.stop_unattended(run, request, None).await?;
                }
                (
                    Status::Queued
                    | Status::Running
                    | Status::Waiting
                    | Status::Pausing
                    | Status::Paused
                    | Status::Cancelling
                    | Status::Blocked
                    | Status::Failed,
                    None,
                ) => {
                    let mut changes =
                        run::resume(&snapshot, overrides, owner.cloned(), Timestamp::now());
                    changes.push(Change::Act(self.act(describe(&overrides))));
                    if self.try_commit(run, changes).await? {
                        return Ok(Ok(Started { id, owned_at: owner.map(|_| run.epoch + 1) }));
                    }
                }
            }
        }
    }
}

fn describe(Overrides { fuel, memory, timeout, budget }: &Overrides) -> String {
    let flags = [
        fuel.map(|fuel| format!(" --fuel {fuel}")),
        memory.map(|memory| format!(" --memory {}", Size(memory))),
        timeout.map(|timeout| format!(" --timeout {}", Span(timeout))),
        budget.rounds.map(|rounds| format!(" --run-budget rounds={rounds}")),
        budget.effects.map(|effects| format!(" --run-budget effects={effects}")),
        budget.fuel.map(|fuel| format!(" --run-budget fuel={fuel}")),
    ];
    flags.into_iter().flatten().fold("resume".to_owned(), |action, flag| action + &flag)
}
