//! `pause` and `cancel`.

use std::mem;

use anyhow::Result;

use super::{Control, Forbidden, Pace, Verdict, each};
use crate::base::Timestamp;
use crate::run::{Act, Change, Goal, Run, RunId, Standing, Status, StopRequest};
use crate::store::{Commit, RunFilter, Selection};

impl Control {
    /// Stops a run within the request's budget, whatever its worker does. `action` is for the record.
    pub async fn stop(&self, id: RunId, request: StopRequest, action: &str) -> Result<Verdict<()>> {
        let run = self.store.run(id).await?;
        if let Some(verdict) = self.lodge(run, request, self.act(action)).await? {
            return Ok(verdict);
        }
        self.enforce(vec![id], request).await?;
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
        each(runs, |run| {
            let (control, act) = (self.clone(), act.clone());
            async move { control.lodge(run, request, act).await.map(drop) }
        })
        .await?;
        self.enforce(ids.clone(), request).await.map(|()| ids)
    }

    /// Gets a request into the store, or carries it out if there is no worker to. Gives a verdict
    /// if the run's state has settled the matter already.
    async fn lodge(
        &self,
        mut run: Run,
        request: StopRequest,
        act: Act,
    ) -> Result<Option<Verdict<()>>> {
        loop {
            if let Some(verdict) = foregone(&run, request.goal) {
                // Otherwise `resume --paused-by` of the first operator would lift this pause too.
                if run.status == Status::Paused
                    && !self.insist(&run, vec![Change::Act(act.clone())], request).await?
                {
                    run = self.store.run(run.id).await?;
                    continue;
                }
                return Ok(Some(verdict));
            }
            let (request, act) = (request.merge(run.request), act.clone());
            let is_recorded = if self.has_live_owner(&run).await? {
                self.insist(&run, vec![Change::Request(request), Change::Act(act)], request).await?
            } else {
                self.stop_unattended(&run, request, Some(act)).await?
            };
            if is_recorded {
                return Ok(None);
            }
            run = self.store.run(run.id).await?;
        }
    }

    /// Waits until a request is carried out for the runs, and steps in for workers that do not.
    async fn enforce(&self, mut ids: Vec<RunId>, lodged: StopRequest) -> Result<()> {
        let pace = Pace::start();
        loop {
            let (mut neglected, mut nap) = (Vec::new(), pace.nap());
            for run in self.store.runs(RunFilter::Ids(mem::take(&mut ids)), usize::MAX).await? {
                // Any other is for a run that has stopped and been resumed, and has its own budget.
                let Some(request) = run.request.filter(|found| found.includes(lodged)) else {
                    continue;
                };
                ids.push(run.id);
                let time_left = request.depose_at - Timestamp::now();
                nap = nap.min(time_left);
                if time_left.is_zero() || !self.has_live_owner(&run).await? {
                    neglected.push((run, request));
                }
            }
            if ids.is_empty() {
                return Ok(());
            }
            if neglected.is_empty() {
                tokio::time::sleep(nap).await;
            }
            each(neglected, |(run, request)| {
                let control = self.clone();
                async move { control.step_in(&run, request).await.map(drop) }
            })
            .await?;
        }
    }

    /// Takes a run from a worker that is alive but does not answer, or else does its work for it.
    async fn step_in(&self, run: &Run, request: StopRequest) -> Result<bool> {
        match self.has_live_owner(run).await? {
            true => self.depose(run, request).await,
            false => self.stop_unattended(run, request, None).await,
        }
    }

    /// Leaves a run to anyone, within the budget of a stop that its worker has not heeded.
    pub(super) async fn depose(&self, run: &Run, unheeded: StopRequest) -> Result<bool> {
        let worker = run.worker.as_ref().map_or("", |worker| &worker.0);
        let act = self.act(format!("depose worker {worker}, which did not answer"));
        let standing = Standing::abandoned(run.request, act.at);
        let is_deposed =
            self.insist(run, vec![Change::Transfer(standing), Change::Act(act)], unheeded).await?;
        if is_deposed {
            let run = run.handle();
            tracing::warn!(
                "worker {worker} did not answer, and has lost run {run}; end it if it is frozen"
            );
        }
        Ok(is_deposed)
    }

    pub(super) async fn stop_unattended(
        &self,
        run: &Run,
        request: StopRequest,
        act: Option<Act>,
    ) -> Result<bool> {
        let mut changes = self.stand_in(run, Some(request)).await?;
        changes.extend(act.map(Change::Act));
        self.insist(run, changes, request).await
    }

    /// Like `try_commit`, but within the request's budget even if a frozen worker is in the way.
    pub(super) async fn insist(
        &self,
        run: &Run,
        changes: Vec<Change>,
        request: StopRequest,
    ) -> Result<bool> {
        let commit =
            Commit { deadline: Some(request.depose_at), ..Commit::decided_on(run, changes) };
        Ok(self.store.commit(commit).await?.applied)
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
