//! `pause` and `cancel`.

use std::collections::HashMap;

use anyhow::Result;

use super::{Control, Forbidden, Pace, Verdict, each};
use crate::base::Timestamp;
use crate::run::{Act, Change, Goal, Run, RunId, Standing, Status, StopRequest};
use crate::store::{Commit, Guard, Receipt, RunFilter, Selection};

/// What came of asking for a stop.
enum Lodged {
    /// The run's state has settled the matter already.
    Foregone(Verdict<()>),
    /// There was no worker, so it is done.
    CarriedOut,
    /// It is stored, and must be carried out by these deadlines.
    Requested(StopRequest),
}

impl Control {
    /// Stops a run within the request's budget, whatever its worker does. `action` is for the record.
    pub async fn stop(&self, id: RunId, request: StopRequest, action: &str) -> Result<Verdict<()>> {
        let run = self.store.run(id).await?;
        match self.lodge(run, request, self.act(action)).await? {
            Lodged::Foregone(verdict) => return Ok(verdict),
            Lodged::CarriedOut => {}
            Lodged::Requested(request) => self.enforce(HashMap::from([(id, request)])).await?,
        }
        if request.goal == Goal::Cancel {
            self.remove_staged_files().await;
        }
        Ok(outcome(&self.store.run(id).await?, request.goal))
    }

    /// Asks for a stop, and leaves it to the run's worker.
    pub async fn request_stop(&self, id: RunId, request: StopRequest, action: &str) -> Result<()> {
        self.lodge(self.store.run(id).await?, request, self.act(action)).await.map(drop)
    }

    /// Stops all selected runs that can be stopped, within one budget, and gives their ids.
    pub async fn stop_selected(
        &self,
        selection: Selection,
        request: StopRequest,
        action: &str,
    ) -> Result<Vec<RunId>> {
        use Status::{Pausing, Queued, Running, Waiting};
        let eligible: &[Status] = match request.goal {
            Goal::Cancel => &Status::UNFINISHED,
            Goal::Pause | Goal::HandBack => &[Queued, Running, Waiting, Pausing],
        };
        self.stop_each(self.select(selection, eligible).await?, request, action).await
    }

    /// Stops runs within one budget, and gives their ids. Any that stop by themselves are let be.
    pub async fn stop_each(
        &self,
        mut runs: Vec<Run>,
        request: StopRequest,
        action: &str,
    ) -> Result<Vec<RunId>> {
        let ids: Vec<RunId> = runs.iter().map(|run| run.id).collect();
        // Those that are executing must hear of it first.
        runs.sort_by_key(|run| run.status != Status::Running);
        let act = self.act(action);
        let lodged = each(runs, |run| {
            let (id, lodging) = (run.id, self.lodge(run, request, act.clone()));
            async move {
                Ok(if let Lodged::Requested(request) = lodging.await? {
                    Some((id, request))
                } else {
                    None
                })
            }
        });
        self.enforce(lodged.await?.into_iter().flatten().collect()).await?;
        if request.goal == Goal::Cancel {
            self.remove_staged_files().await;
        }
        Ok(ids)
    }

    /// Gets a request into the store, or carries it out if there is no worker to.
    async fn lodge(&self, mut run: Run, request: StopRequest, act: Act) -> Result<Lodged> {
        loop {
            if let Some(verdict) = foregone(&run, request.goal) {
                // Otherwise `resume --paused-by` of the first operator would lift this pause too.
                let noted = || Commit::decided_on(&run, vec![Change::Act(act.clone())]);
                if run.status != Status::Paused || self.insist(noted(), request).await?.applied {
                    return Ok(Lodged::Foregone(verdict));
                }
            } else if !self.has_live_owner(&run).await?
                && self.stop_unattended(&run, Some(request), Some(act.clone())).await?
            {
                return Ok(Lodged::CarriedOut);
            } else {
                // This applies however busy the run is, and however often it changes hands.
                let changes = vec![Change::Request(request), Change::Act(act.clone())];
                let receipt =
                    self.insist(Commit::new(run.id, Guard::Unstopped, changes), request).await?;
                if receipt.applied {
                    let mut lodged = request.renewed_if_late(Timestamp::steady());
                    lodged.epoch =
                        request.added_to(receipt.found.request, receipt.found.epoch).epoch;
                    return Ok(Lodged::Requested(lodged));
                }
            }
            run = self.store.run(run.id).await?;
        }
    }

    /// Waits until the runs' requests are carried out, and steps in for workers that do not.
    async fn enforce(&self, mut lodged: HashMap<RunId, StopRequest>) -> Result<()> {
        let pace = Pace::start();
        while !lodged.is_empty() {
            let (mut waiting, mut neglected, mut nap) = (HashMap::new(), Vec::new(), pace.nap());
            for run in self
                .store
                .runs(RunFilter::Ids(lodged.keys().copied().collect()), usize::MAX)
                .await?
            {
                let request = lodged[&run.id];
                // Any other is for a run that has stopped and been resumed, and has its own budget.
                if run.request.is_none_or(|found| found.epoch != request.epoch) {
                    continue;
                }
                waiting.insert(run.id, request);
                let time_left = request.depose_at - Timestamp::steady();
                nap = nap.min(time_left);
                if time_left.is_zero() || !self.has_live_owner(&run).await? {
                    neglected.push((run, request));
                }
            }
            if neglected.is_empty() && !waiting.is_empty() {
                tokio::time::sleep(nap).await;
            }
            each(neglected, |(run, request)| async move { self.step_in(&run, request).await })
                .await?;
            lodged = waiting;
        }
        Ok(())
    }

    /// Takes a run from a worker that is alive but does not answer, or else does its work for it.
    async fn step_in(&self, run: &Run, request: StopRequest) -> Result<bool> {
        match self.has_live_owner(run).await? {
            true => self.depose(run, request).await,
            false => self.stop_unattended(run, Some(request), None).await,
        }
    }

    /// Leaves a run to anyone, within the budget of a stop that its worker has not heeded.
    pub(super) async fn depose(&self, run: &Run, unheeded: StopRequest) -> Result<bool> {
        let worker = run.worker.as_ref().map_or("", |worker| &worker.0);
        let act = self.act(format!("depose worker {worker}, which did not answer"));
        let standing = Standing::abandoned(run.request, act.at);
        let guard = Guard::Request { epoch: run.epoch, request: run.request };
        let commit = Commit::new(run.id, guard, vec![Change::Transfer(standing), Change::Act(act)]);
        let is_deposed = self.insist(commit, unheeded).await?.applied;
        if is_deposed {
            let run = run.handle();
            tracing::warn!(
                "worker {worker} did not answer, and has lost run {run}; end it if it is frozen"
            );
        }
        Ok(is_deposed)
    }

    /// Carries out a `request`, together with any that the run has stored.
    pub(super) async fn stop_unattended(
        &self,
        run: &Run,
        request: Option<StopRequest>,
        act: Option<Act>,
    ) -> Result<bool> {
        let mut changes = self.stand_in(run, request).await?;
        changes.extend(act.map(Change::Act));
        let deadline = request.map(|request| request.depose_at);
        Ok(self
            .store
            .commit(Commit { deadline, ..Commit::decided_on(run, changes) })
            .await?
            .applied)
    }

    /// Commits within the request's budget, even if a frozen worker is in the way.
    pub(super) async fn insist(&self, commit: Commit, request: StopRequest) -> Result<Receipt> {
        self.store.commit(Commit { deadline: Some(request.depose_at), ..commit }).await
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
    match run.undo_status().unwrap_or(run.status) {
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
