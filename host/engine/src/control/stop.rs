//! `pause` and `cancel`.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use stepwell_rules::run::{
    Act, Change, Goal, Objection, Run, RunId, Standing, Status, StopRequest, Verb,
};
use stepwell_sandbox::clock;

use super::bulk::each;
use super::{Stepwell, Verdict};
use crate::store::{Commit, Guard, Poller, Receipt, RunFilter, Selection};

/// What came of asking for a stop.
enum Submitted {
    /// The run's state has settled the matter already.
    Needless(Verdict<()>),
    /// There was no worker, so it is done.
    CarriedOut,
    /// It is stored, and must be carried out by these deadlines.
    Requested(StopRequest),
}

/// A request whose budget starts now. One that `is_urgent` cuts rounds in flight at once.
pub fn stop_request(goal: Goal, budget: Option<Duration>, is_urgent: bool) -> StopRequest {
    StopRequest::new(
        goal,
        clock::steady(),
        budget.unwrap_or(StopRequest::DEFAULT_BUDGET),
        is_urgent,
    )
}

impl Stepwell {
    /// Stops a run within a budget, so that it can be resumed.
    pub async fn pause(&self, id: RunId, budget: Duration) -> Result<Verdict<()>> {
        self.stop(id, stop_request(Goal::Pause, Some(budget), false)).await
    }

    /// Stops a run within a budget, for good. Nothing is undone.
    pub async fn cancel(&self, id: RunId, budget: Duration) -> Result<Verdict<()>> {
        self.stop(id, stop_request(Goal::Cancel, Some(budget), false)).await
    }

    /// Stops a run within the request's budget, whatever its worker does.
    pub async fn stop(&self, id: RunId, request: StopRequest) -> Result<Verdict<()>> {
        let run = self.store.run(id).await?;
        match self.submit(run, request, self.stop_act(request, "")).await? {
            Submitted::Needless(verdict) => return Ok(verdict),
            Submitted::CarriedOut => {}
            Submitted::Requested(request) => self.enforce(HashMap::from([(id, request)])).await?,
        }
        if request.goal == Goal::Cancel {
            self.remove_staged_files().await;
        }
        Ok(outcome(&self.store.run(id).await?, request.goal))
    }

    /// Asks for a stop, and leaves it to the run's worker.
    pub(crate) async fn request_stop(
        &self,
        id: RunId,
        request: StopRequest,
        cause: &str,
    ) -> Result<()> {
        self.submit(self.store.run(id).await?, request, self.stop_act(request, cause))
            .await
            .map(drop)
    }

    /// Stops all selected runs that can be stopped, within one budget, and gives their ids.
    pub async fn stop_selected(
        &self,
        selection: Selection,
        request: StopRequest,
    ) -> Result<Vec<RunId>> {
        use Status::{Pausing, Queued, Running, Waiting};
        let eligible: &[Status] = match request.goal {
            Goal::Cancel => &Status::UNFINISHED,
            Goal::Pause | Goal::HandBack => &[Queued, Running, Waiting, Pausing],
        };
        self.stop_each(self.select(selection, eligible).await?, request, "").await
    }

    /// Stops these runs within one budget. `cause` is for the record.
    pub async fn stop_listed(
        &self,
        ids: Vec<RunId>,
        request: StopRequest,
        cause: &str,
    ) -> Result<()> {
        let runs = self.store.runs(RunFilter::Ids(ids), usize::MAX).await?;
        self.stop_each(runs, request, cause).await.map(drop)
    }

    fn stop_act(&self, request: StopRequest, cause: &str) -> Act {
        let verb = if request.goal == Goal::Cancel { Verb::Cancel } else { Verb::Pause };
        let details = format!("{} {cause}", if request.is_urgent() { "--now" } else { "" });
        self.act(verb, details.trim_start())
    }

    /// Gives their ids. Any that stop by themselves are let be.
    async fn stop_each(
        &self,
        mut runs: Vec<Run>,
        request: StopRequest,
        cause: &str,
    ) -> Result<Vec<RunId>> {
        let ids: Vec<RunId> = runs.iter().map(|run| run.id).collect();
        // Those that are executing must hear of it first.
        runs.sort_by_key(|run| run.status != Status::Running);
        let act = self.stop_act(request, cause);
        let submitted = each(runs, |run| {
            let (id, submitting) = (run.id, self.submit(run, request, act.clone()));
            async move {
                Ok(if let Submitted::Requested(request) = submitting.await? {
                    Some((id, request))
                } else {
                    None
                })
            }
        });
        self.enforce(submitted.await?.into_iter().flatten().collect()).await?;
        if request.goal == Goal::Cancel {
            self.remove_staged_files().await;
        }
        Ok(ids)
    }

    /// Gets a request into the store, or carries it out if there is no worker to.
    async fn submit(&self, mut run: Run, request: StopRequest, act: Act) -> Result<Submitted> {
        loop {
            if let Some(verdict) = verdict_if_needless(&run, request.goal) {
                // Otherwise `resume --paused-by` of the first operator would lift this pause too.
                let noted = || Commit::decided_on(&run, vec![Change::Act(act.clone())]);
                if run.status != Status::Paused
                    || self.commit_by_deadline(noted(), request).await?.applied
                {
                    return Ok(Submitted::Needless(verdict));
                }
            } else if !self.store.has_live_owner(&run).await?
                && self.stop_unattended(&run, Some(request), Some(act.clone())).await?
            {
                return Ok(Submitted::CarriedOut);
            } else {
                // This applies however busy the run is, and however often it changes hands.
                let changes = vec![Change::Request(request), Change::Act(act.clone())];
                let receipt = self
                    .commit_by_deadline(Commit::new(run.id, Guard::Unstopped, changes), request)
                    .await?;
                if receipt.applied {
                    let mut submitted = request.renewed_if_late(clock::steady());
                    submitted.epoch =
                        request.added_to(receipt.found.request, receipt.found.epoch).epoch;
                    return Ok(Submitted::Requested(submitted));
                }
            }
            run = self.store.run(run.id).await?;
        }
    }

    /// Waits until the runs' requests are carried out, and steps in for workers that do not.
    async fn enforce(&self, mut submitted: HashMap<RunId, StopRequest>) -> Result<()> {
        let poller = Poller::start();
        while !submitted.is_empty() {
            let (mut waiting, mut neglected, mut nap) = (HashMap::new(), Vec::new(), poller.nap());
            for run in self
                .store
                .runs(RunFilter::Ids(submitted.keys().copied().collect()), usize::MAX)
                .await?
            {
                let request = submitted[&run.id];
                // Any other is for a run that has stopped and been resumed, and has its own budget.
                if run.request.is_none_or(|found| found.epoch != request.epoch) {
                    continue;
                }
                waiting.insert(run.id, request);
                let time_left = request.depose_at - clock::steady();
                nap = nap.min(time_left);
                if time_left.is_zero() || !self.store.has_live_owner(&run).await? {
                    neglected.push((run, request));
                }
            }
            if neglected.is_empty() && !waiting.is_empty() {
                tokio::time::sleep(nap).await;
            }
            each(neglected, |(run, request)| async move { self.step_in(&run, request).await })
                .await?;
            submitted = waiting;
        }
        Ok(())
    }

    /// Takes a run from a worker that is alive but does not answer, or else does its work for it.
    async fn step_in(&self, run: &Run, request: StopRequest) -> Result<bool> {
        match self.store.has_live_owner(run).await? {
            true => self.depose(run, request).await,
            false => self.stop_unattended(run, Some(request), None).await,
        }
    }

    /// Leaves a run to anyone, within the budget of a stop that its worker has not heeded.
    pub(super) async fn depose(&self, run: &Run, unheeded: StopRequest) -> Result<bool> {
        let worker = run.worker.as_ref().map_or("", |worker| &worker.0);
        let act = self.act(Verb::Depose, &format!("worker {worker}, which did not answer"));
        let standing = Standing::abandoned(run.request, act.at);
        let guard = Guard::Request { epoch: run.epoch, request: run.request };
        let commit = Commit::new(run.id, guard, vec![Change::Transfer(standing), Change::Act(act)]);
        let is_deposed = self.commit_by_deadline(commit, unheeded).await?.applied;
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
        let mut changes = self.release_in_place_of_worker(run, request).await?;
        changes.extend(act.map(Change::Act));
        let deadline = request.map(|request| request.depose_at);
        Ok(self
            .store
            .commit(Commit { deadline, ..Commit::decided_on(run, changes) })
            .await?
            .applied)
    }

    /// Commits within the request's budget, even if a frozen worker is in the way.
    pub(super) async fn commit_by_deadline(
        &self,
        commit: Commit,
        request: StopRequest,
    ) -> Result<Receipt> {
        self.store.commit(Commit { deadline: Some(request.depose_at), ..commit }).await
    }
}

/// The verdict on a stop that there is no need or no way to carry out.
fn verdict_if_needless(run: &Run, goal: Goal) -> Option<Verdict<()>> {
    let forbidden =
        |why: &str| Some(Err(Objection::Forbidden(format!("run {} {why}", run.handle()))));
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
        Err(Objection::Forbidden(format!(
            "run {} {what} before the {verb} took hold",
            run.handle()
        )))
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
