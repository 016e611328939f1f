//! The runs behind a client's calls.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::future::join_all;
use parking_lot::Mutex;
use rmcp::model::CallToolResult;
use stepwell_engine::operator::{Poller, RunFilter};
use stepwell_engine::{LoadedPlan, Started, Stepwell, Summary, Worker};
use stepwell_rules::base::{Digest, Json};
use stepwell_rules::run::{Awaited, RunId, Status};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::answer;
use super::offer::Offer;

/// A call that waits for the same call in another run is reported as held after this long.
const ONCE_PATIENCE: Duration = Duration::from_secs(5);

pub struct Calls {
    stepwell: Stepwell,
    worker: Arc<Worker>,
    plan: LoadedPlan,
    /// The runs of calls that were answered or given up before their end, by a hash of the call. A
    /// client that repeats such a call is asking after it, and must not make it twice.
    unheard: Mutex<HashMap<Digest, BTreeSet<RunId>>>,
    attending: Mutex<HashMap<RunId, JoinHandle<Result<Summary>>>>,
}

impl Calls {
    pub fn new(stepwell: Stepwell, worker: Arc<Worker>, plan: LoadedPlan) -> Self {
        Self { stepwell, worker, plan, unheard: Mutex::default(), attending: Mutex::default() }
    }

    /// Waits until the call's run has stopped or is held, or the call is `given_up`. The run goes
    /// on here in any case.
    pub(super) async fn make(
        &self,
        offer: &Offer,
        input: Json,
        given_up: impl Future<Output = ()>,
    ) -> Result<CallToolResult> {
        let call = Digest::of(format!("{} {}", offer.tool.step.id, input.canonical_text()));
        let run = match self.oldest_unheard(call).await? {
            Some(id) => Started::found(id),
            None => {
                self.stepwell.start_call(&self.plan, &offer.plan, input, self.worker.id()).await?
            }
        };
        self.attend(run);
        let watched = tokio::select! {
            biased;
            () = given_up => None,
            watched = self.watch(run.id) => Some(watched),
        };
        let has_ended = |run: &Summary| run.status.is_final() || run.status == Status::Failed;
        if matches!(&watched, Some(Ok(run)) if has_ended(run)) {
            self.forget(call, run.id);
        } else {
            self.unheard.lock().entry(call).or_default().insert(run.id);
        }
        watched.map_or(Ok(answer::abandoned(run.id)), |watched| Ok(answer::of(&watched?)))
    }

    async fn oldest_unheard(&self, call: Digest) -> Result<Option<RunId>> {
        let oldest = self.unheard.lock().get(&call).and_then(BTreeSet::first).copied();
        let Some(id) = oldest else { return Ok(None) };
        if self.stepwell.list(RunFilter::Ids(vec![id]), 1).await?.is_empty() {
            self.forget(call, id);
            bail!(
                "this call was run {id}, which has ended and been pruned; calling again starts another"
            );
        }
        Ok(oldest)
    }

    fn forget(&self, call: Digest, id: RunId) {
        if let Entry::Occupied(mut runs) = self.unheard.lock().entry(call) {
            runs.get_mut().remove(&id);
            if runs.get().is_empty() {
                runs.remove();
            }
        }
    }

    fn attend(&self, run: Started) {
        let (stepwell, worker) = (self.stepwell.clone(), self.worker.clone());
        let mut attending = self.attending.lock();
        attending.retain(|_, task| !task.is_finished());
        let attend = async move {
            let attended = stepwell.attend(&worker, run).await;
            attended.inspect_err(|error| tracing::error!(run = %run.id, "{error:#}"))
        };
        attending.entry(run.id).or_insert_with(|| tokio::spawn(attend));
    }

    async fn watch(&self, id: RunId) -> Result<Summary> {
        let (poller, since) = (Poller::start(), Instant::now());
        loop {
            let is_unattended = self.attending.lock().get(&id).is_none_or(JoinHandle::is_finished);
            let run = self.stepwell.summary(id).await?;
            let is_held = match run.waits_for {
                Some(Awaited::Approval | Awaited::Signal) => true,
                Some(Awaited::Lane) => {
                    self.stepwell.report(id, false).await?.held_by_pause().next().is_some()
                }
                Some(Awaited::Once) => since.elapsed() > ONCE_PATIENCE,
                Some(
                    Awaited::Timer
                    | Awaited::Rate
                    | Awaited::Checks
                    | Awaited::Calls
                    | Awaited::Items,
                )
                | None => false,
            };
            if is_held || is_unattended || run.status.is_stopped() {
                return Ok(run);
            }
            poller.wait().await;
        }
    }

    /// Waits until the worker, which must be leaving, has let go. Gives the runs that it has left
    /// for another.
    pub async fn drain(&self) -> Result<Vec<Summary>> {
        let attending = mem::take(&mut *self.attending.lock());
        // All of them, since an error of one must not cut off the writes of another.
        let mut left = Vec::new();
        for attended in join_all(attending.into_values()).await {
            left.extend(Some(attended??).filter(|run| !run.status.is_stopped()));
        }
        Ok(left)
    }
}
