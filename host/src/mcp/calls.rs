//! The runs behind a client's calls.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::offer::Offer;
use crate::base::{Digest, Json};
use crate::control::{Control, LoadedPlan, Order, Pace, Started, Summary};
use crate::run::{Awaited, RunId, Status};
use crate::worker::Worker;

/// A call that waits for the same call in another run is reported as held after this long.
const ONCE_PATIENCE: Duration = Duration::from_secs(5);

pub struct Calls {
    control: Control,
    worker: Arc<Worker>,
    plan: LoadedPlan,
    /// The runs whose end the client has not heard of, by a hash of the call. A client that repeats
    /// such a call is asking after it, and must not make it twice.
    unheard: Mutex<HashMap<Digest, RunId>>,
    attending: Mutex<HashMap<RunId, JoinHandle<Result<Summary>>>>,
}

impl Calls {
    pub fn new(control: Control, worker: Arc<Worker>, plan: LoadedPlan) -> Self {
        Self { control, worker, plan, unheard: Mutex::default(), attending: Mutex::default() }
    }

    /// Gives the call's run once it has stopped or is held, or the client has `given_up`. It goes
    /// on here in any case.
    pub(super) async fn make(
        &self,
        offer: &Offer,
        input: Json,
        given_up: impl Future<Output = ()>,
    ) -> Result<Summary> {
        let call = Digest::of(format!("{} {}", offer.tool.step.id, input.canonical_text()));
        let known = self.unheard.lock().get(&call).copied();
        let run = match known {
            Some(id) => Started::found(id),
            None => {
                let (order, owner) = ([Order { name: None, input }], Some(self.worker.id()));
                let runs = self.control.start_as(&offer.plan, &self.plan, &order, owner).await?;
                runs.into_iter().next().context("no run was started")?
            }
        };
        self.attend(run);
        let watched = tokio::select! {
            biased;
            () = given_up => None,
            watched = self.watch(run.id) => Some(watched),
        };
        match &watched {
            Some(Ok(run)) if run.status.is_final() || run.status == Status::Failed => {
                self.unheard.lock().remove(&call)
            }
            _ => self.unheard.lock().insert(call, run.id),
        };
        match watched {
            Some(watched) => watched,
            None => self.control.summary(run.id).await,
        }
    }

    fn attend(&self, run: Started) {
        let (control, worker) = (self.control.clone(), self.worker.clone());
        let mut attending = self.attending.lock();
        attending.retain(|_, task| !task.is_finished());
        let attend = async move {
            let attended = control.attend(&worker, run).await;
            attended.inspect_err(|error| tracing::error!(run = %run.id, "{error:#}"))
        };
        attending.entry(run.id).or_insert_with(|| tokio::spawn(attend));
    }

    async fn watch(&self, id: RunId) -> Result<Summary> {
        let (pace, since) = (Pace::start(), Instant::now());
        loop {
            let is_unattended = self.attending.lock().get(&id).is_none_or(JoinHandle::is_finished);
            let run = self.control.summary(id).await?;
            let is_held = match run.waits_for {
                Some(Awaited::Approval | Awaited::Signal) => true,
                Some(Awaited::Lane) => {
                    self.control.report(id, false).await?.held_by_pause().next().is_some()
                }
                Some(Awaited::Once) => since.elapsed() > ONCE_PATIENCE,
                Some(Awaited::Timer | Awaited::Checks | Awaited::Calls) | None => false,
            };
            if is_held || is_unattended || run.status.is_stopped() {
                return Ok(run);
            }
            pace.wait().await;
        }
    }

    /// Waits until the worker, which must be leaving, has let go. Gives the runs that it has left
    /// for another.
    pub async fn drain(&self) -> Result<Vec<Summary>> {
        let (attending, mut left) = (mem::take(&mut *self.attending.lock()), Vec::new());
        for task in attending.into_values() {
            left.extend(Some(task.await??).filter(|run| !run.status.is_stopped()));
        }
        Ok(left)
    }
}
