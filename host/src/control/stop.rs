//! `pause` and `cancel`.

use anyhow::Result;

use super::{Control, Forbidden, Pace, Verdict};
use crate::base::Timestamp;
use crate::run::{Act, Change, Goal, Machine, Run, RunId, Standing, Status, StopRequest};
use crate::store::Commit;

impl Control {
    /// Stops a run within the request's budget, whatever its worker does. `action` is for the record.
    pub async fn stop(&self, id: RunId, request: StopRequest, action: &str) -> Result<Verdict<()>> {
        // First get the request into the store, or carry it out if there is no worker to.
        loop {
            let run = self.store.run(id).await?;
            if let Some(verdict) = foregone(&run, request.goal) {
                return Ok(verdict);
            }
            let (request, act) = (request.merge(run.request), self.act(action));
            let is_recorded = if self.has_live_owner(&run).await? {
                self.insist(&run, vec![Change::Request(request), Change::Act(act)], request).await?
            } else {
                self.stop_unattended(&run, request, Some(act)).await?
            };
            if is_recorded {
                break;
            }
        }

        let pace = Pace::start();
        loop {
            let run = self.store.run(id).await?;
            let Some(pending) = run.request else { return Ok(outcome(&run, request.goal)) };
            let time_left = pending.depose_at - Timestamp::now();
            if !self.has_live_owner(&run).await? {
                self.stop_unattended(&run, pending, None).await?;
            } else if time_left.is_zero() {
                let worker = run.worker.as_ref().map_or("", |worker| &worker.0);
                let act = self.act(format!("depose worker {worker}, which did not answer"));
                let changes = vec![Change::Transfer(Standing::deposed(pending)), Change::Act(act)];
                self.insist(&run, changes, pending).await?;
            } else {
                tokio::time::sleep(pace.nap().min(time_left)).await;
            }
        }
    }

    /// Does what the run's worker would have done, by the same rules.
    pub(super) async fn stop_unattended(
        &self,
        run: &Run,
        request: StopRequest,
        act: Option<Act>,
    ) -> Result<bool> {
        let snapshot = self.store.snapshot(run.id).await?;
        let now = Timestamp::now();
        let mut machine = Machine::new(snapshot, now);
        machine.stop(request, now);
        let mut changes = machine.advance(now).changes;
        changes.extend(machine.release(now));
        changes.extend(act.map(Change::Act));
        self.insist(run, changes, request).await
    }

    /// Like `try_commit`, but within the request's budget even if a frozen worker is in the way.
    async fn insist(&self, run: &Run, changes: Vec<Change>, request: StopRequest) -> Result<bool> {
        Ok(self.store.commit_by(Commit::decided_on(run, changes), request.depose_at).await?.applied)
    }
}

/// The verdict on a stop that there is no need or no way to carry out.
fn foregone(run: &Run, goal: Goal) -> Option<Verdict<()>> {
    let forbidden = |why: &str| Some(Err(Forbidden(format!("run {} {why}", run.handle()))));
    let is_cancel = goal == Goal::Cancel;
    match run.status {
        Status::Queued | Status::Running | Status::Waiting | Status::Pausing => None,
        Status::Paused | Status::Cancelling | Status::Blocked | Status::Failed if is_cancel => None,
        Status::Paused => Some(Ok(())),
        Status::Cancelled if is_cancel => Some(Ok(())),
        Status::Done => forbidden("has already finished, so there was nothing to stop"),
        Status::Cancelling => forbidden("is being cancelled, so it cannot be paused"),
        Status::Cancelled => forbidden("is cancelled, so it cannot be paused"),
        Status::Blocked => forbidden("is blocked, so it has stopped already"),
        Status::Failed => forbidden("has failed, so it has stopped already"),
    }
}

/// The verdict on a stop whose request has been dealt with.
fn outcome(run: &Run, goal: Goal) -> Verdict<()> {
    let verb = if goal == Goal::Cancel { "cancel" } else { "pause" };
    let lost = |what: &str| {
        Err(Forbidden(format!("run {} {what} before the {verb} took hold", run.handle())))
    };
    match run.status {
        Status::Done => lost("had already finished"),
        Status::Failed => lost("failed"),
        Status::Blocked => lost("was blocked"),
        Status::Cancelled if goal != Goal::Cancel => lost("was cancelled"),
        Status::Paused | Status::Cancelled => Ok(()),
        // It did stop, and somebody has resumed it since.
        Status::Queued
        | Status::Running
        | Status::Waiting
        | Status::Pausing
        | Status::Cancelling => Ok(()),
    }
}
