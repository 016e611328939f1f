//! The runs behind the clients' calls.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, join_all};
use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::model::ProgressNotificationParam;
use rmcp::service::RequestContext;
use stepwell_engine::operator::{CallKey, Poller};
use stepwell_engine::{Objection, Started, Stepwell, Summary, Worker};
use stepwell_rules::run::{RunId, Status};
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::answer;
use super::exchange::{Exchange, Reply};
use super::offer::Offer;

/// Most calls end within this time, and so their runs are not looked at before.
const FIRST_LOOK: Duration = Duration::from_millis(25);

/// How often a client that has asked for progress gets some.
const PROGRESS: Duration = Duration::from_secs(1);

/// How long an exit waits for its last results to go out, and for the store to note that.
const LAST_RECEIPTS: Duration = Duration::from_secs(2);

/// What the gateway's worker does about a call's run.
#[derive(Clone, Copy, PartialEq)]
pub enum Execution {
    /// It stays with the run, and takes over one that nobody executes.
    Attends,
    /// It takes any run that is due, and so needs to be told only of a new one.
    Serves,
}

/// Ends once this process has let go of a run, and gives the run if it has attended it.
type Executing = Shared<BoxFuture<'static, Result<Option<Arc<Summary>>, Arc<anyhow::Error>>>>;

pub struct Calls {
    stepwell: Stepwell,
    worker: Arc<Worker>,
    execution: Execution,
    /// After this long, a held call is answered as pending.
    patience: Duration,
    executing: Mutex<HashMap<RunId, Executing>>,
    /// Each request holds the `Arc` of the run that it waits for.
    awaited: Mutex<HashMap<RunId, Arc<()>>>,
    requests: TaskTracker,
    receipts: TaskTracker,
}

pub struct Request {
    pub exchange: Arc<Exchange>,
    pub offer: Arc<Offer>,
    /// The client's own.
    pub key: Option<String>,
    pub context: RequestContext<RoleServer>,
}

/// Goes with a result, and ends its call once the client has it.
pub struct Receipt {
    stepwell: Stepwell,
    call: (CallKey, RunId),
    runtime: Handle,
    token: TaskTrackerToken,
}

impl Receipt {
    pub fn delivered(self) {
        let Self { stepwell, call: (key, run), runtime, token } = self;
        runtime.spawn(async move {
            if let Err(error) = stepwell.end_call(key, run).await {
                tracing::error!(%run, "{error:#}");
            }
            drop(token);
        });
    }
}

impl Calls {
    pub fn new(
        stepwell: Stepwell,
        worker: Arc<Worker>,
        execution: Execution,
        patience: Duration,
    ) -> Arc<Self> {
        let (executing, awaited, requests, receipts) = Default::default();
        Arc::new(Self {
            stepwell,
            worker,
            execution,
            patience,
            executing,
            awaited,
            requests,
            receipts,
        })
    }

    /// In a task of its own, so that no run is left between being stored and being executed.
    pub(super) async fn answer(self: &Arc<Self>, request: Request) -> Result<Reply> {
        let calls = self.clone();
        self.requests.spawn(async move { calls.make(&request).await }).await?
    }

    async fn make(
        &self,
        request @ Request { exchange, offer, key, context }: &Request,
    ) -> Result<Reply> {
        let traceparent = context.meta.get("traceparent").and_then(|value| value.as_str());
        let stepwell = &exchange.caller.stepwell.clone().under_span(traceparent);
        let untold = |members| Reply { members, receipt: None };
        // The model can mend its arguments, so this is a result and no error of the protocol.
        let input = match offer.input(exchange.arguments.as_deref()) {
            Ok(input) => input,
            Err(why) => return Ok(untold(answer::refusal(&why))),
        };
        // An old result of a read would be wrong, and a second read does no harm.
        let key = (!offer.is_plain_read)
            .then(|| CallKey::new(&offer.plan, &input, &exchange.caller.identity, key.as_deref()));
        loop {
            ensure!(!self.worker.is_leaving(), "the server is stopping; make the same call again");
            let started = stepwell
                .start_call(&exchange.offers.plan, &offer.plan, &input, key, Some(self.worker.id()))
                .await;
            let run = match started.map_err(anyhow::Error::downcast::<Objection>) {
                Ok(run) => run,
                Err(Ok(objection)) => return Ok(untold(answer::refusal(&objection.to_string()))),
                Err(Err(error)) => return Err(error),
            };

            // A client is told of a block once. When it asks again, it waits for the operator.
            let was_blocked =
                !run.is_new && stepwell.summary(run.id).await?.status == Status::Blocked;
            let waiter = self.awaited.lock().entry(run.id).or_default().clone();
            let (executing, awaits_operator) =
                (self.execute(run), was_blocked && offer.can_be_pending());
            let watched = tokio::select! {
                biased;
                () = exchange.cancelled.cancelled() => None,
                () = context.ct.cancelled() => None,
                watched = self.watch(run.id, executing, awaits_operator, request) => Some(watched),
            };
            let was_last = self.stop_waiting(run.id, waiter);
            let Some(summary) = watched.transpose()? else {
                if was_last && self.is_cancelled(exchange, run.id).await? {
                    stepwell.withdraw_call(run.id).await?;
                }
                bail!(
                    "this call is run {}, which goes on; make the same call again to get its result",
                    run.id
                );
            };
            // It has joined a call that its client was just cancelling.
            if summary.status == Status::Cancelled
                && !run.is_new
                && stepwell.was_withdrawn(run.id).await?
            {
                continue;
            }
            let receipt = key.filter(|_| summary.status.has_ended()).map(|key| Receipt {
                stepwell: stepwell.clone(),
                call: (key, run.id),
                runtime: Handle::current(),
                token: self.receipts.token(),
            });
            return Ok(Reply {
                members: answer::of(stepwell, &summary, offer, awaits_operator).await?,
                receipt,
            });
        }
    }

    /// Says whether no other request waits for the run.
    fn stop_waiting(&self, id: RunId, waiter: Arc<()>) -> bool {
        let mut awaited = self.awaited.lock();
        let is_last = Arc::strong_count(&waiter) == 2;
        drop(waiter);
        is_last && awaited.remove(&id).is_some()
    }

    /// A connection may also close by accident, so that alone never cuts a call between its writes.
    async fn is_cancelled(&self, exchange: &Exchange, id: RunId) -> Result<bool> {
        let is_closed = exchange.closing_cancels && !self.worker.is_leaving();
        Ok(exchange.cancelled.is_cancelled()
            || (is_closed && !self.stepwell.has_written(id).await?))
    }

    fn execute(&self, run: Started) -> Executing {
        let (stepwell, worker, execution) =
            (self.stepwell.clone(), self.worker.clone(), self.execution);
        let execute = async move {
            let executed = match execution {
                Execution::Attends => {
                    stepwell.attend(&worker, run).await.map(|run| Some(run.into()))
                }
                Execution::Serves => stepwell.execute_handed(&worker, run).await.map(|()| None),
            };
            executed.inspect_err(|error| tracing::error!(run = %run.id, "{error:#}"))
        };
        let mut executing = self.executing.lock();
        executing.retain(|_, task| task.peek().is_none());
        let start = || {
            let task = execute.map(|executed| executed.map_err(Arc::new)).boxed().shared();
            tokio::spawn(task.clone().map(drop));
            task
        };
        executing.entry(run.id).or_insert_with(start).clone()
    }

    /// Waits until there is something to tell the client.
    async fn watch(
        &self,
        id: RunId,
        mut executing: Executing,
        awaits_operator: bool,
        Request { offer, context, .. }: &Request,
    ) -> Result<Arc<Summary>> {
        let (poller, since, mut progress) = (Poller::start(), Instant::now(), Progress::default());
        let mut executed = timeout(FIRST_LOOK, executing.clone()).await.ok();
        loop {
            let run = match executed.take() {
                Some(Ok(Some(run))) => run,
                Some(Err(error)) => {
                    bail!("this call is run {id}, which cannot go on here: {error:#}")
                }
                Some(Ok(None)) | None => self.stepwell.summary(id).await?.into(),
            };
            let is_executed = executing.peek().is_none();
            let is_pending =
                answer::is_held(&run) && offer.can_be_pending() && since.elapsed() >= self.patience;
            let is_news =
                run.status.has_ended() || (run.status == Status::Blocked && !awaits_operator);
            if is_pending || is_news || (self.worker.is_leaving() && !is_executed) {
                return Ok(run);
            }
            progress.tell(&run, since, context).await;
            if is_executed {
                tokio::select! {
                    ended = executing.clone() => executed = Some(ended),
                    () = poller.wait() => {}
                }
            } else if self.execution == Execution::Attends && !run.status.is_stopped() {
                executing = self.execute(Started::found(id));
            } else {
                poller.wait().await;
            }
        }
    }

    /// Waits until the worker, which must be leaving, has let go. Gives the runs that it has left
    /// for another.
    pub async fn drain(&self) -> Result<Vec<Arc<Summary>>> {
        self.requests.close();
        self.requests.wait().await;
        let executing = mem::take(&mut *self.executing.lock());
        // All of them, since an error of one must not cut off the writes of another.
        let executed = join_all(executing.into_values()).await;
        self.receipts.close();
        timeout(LAST_RECEIPTS, self.receipts.wait()).await.ok();
        let left: Result<Vec<_>, _> = executed.into_iter().collect();
        let left = left.map_err(|error| anyhow!("{error:#}"))?;
        Ok(left.into_iter().flatten().filter(|run| !run.status.is_stopped()).collect())
    }
}

/// What a client has been told of a call so far.
#[derive(Default)]
struct Progress {
    told_at: Option<Instant>,
    count: u32,
}

impl Progress {
    /// That a call is held is told at once.
    async fn tell(&mut self, run: &Summary, since: Instant, context: &RequestContext<RoleServer>) {
        let is_due = self.told_at.unwrap_or(since).elapsed() >= PROGRESS
            || (self.count == 0 && answer::is_held(run));
        if let Some(token) = context.meta.get_progress_token().filter(|_| is_due) {
            (self.told_at, self.count) = (Some(Instant::now()), self.count + 1);
            let progress = ProgressNotificationParam::new(token, self.count.into())
                .with_message(answer::standing(run));
            context.peer.notify_progress(progress).await.ok();
        }
    }
}
