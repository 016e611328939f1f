//! The event stream. One task watches the store for all clients with the same plans, and only while
//! there are any.
//!
//! It compares summaries and does not listen to this worker, so what other processes do shows too.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use memchr::memmem;
use stepwell_engine::Stepwell;
use stepwell_engine::operator::RunFilter;
use stepwell_rules::base::Digest;
use stepwell_rules::run::RunId;
use tokio::sync::Mutex;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::broadcast::{self, Receiver, Sender};
use tokio::time::{Instant, sleep};

use super::error::ApiError;

pub const CONTENT_TYPE: &str = "text/event-stream";

const POLL: Duration = Duration::from_millis(250);
const SLOWEST_POLL: Duration = Duration::from_secs(3);
/// How many of the runs that changed last are compared.
const WINDOW: usize = 256;
/// How many batches a client may fall behind. With the next, this bounds the feed's memory.
const BACKLOG: usize = 8;
const BATCH_BYTES: usize = 1 << 20;
/// Proxies close a connection that stays silent, a client that is gone shows only on a write, and a
/// client must be able to tell a server that is frozen.
const LONGEST_SILENCE: Duration = Duration::from_secs(2);

const RESET: Bytes = Bytes::from_static(b"event: reset\ndata: {}\n\n");
const COMMENT: Bytes = Bytes::from_static(b":\n\n");

/// The plans that a stream is limited to, if it is.
type Plans = Option<Vec<String>>;

/// Batches of events, ready to be sent. There is a sender exactly while its task runs.
#[derive(Clone, Default)]
pub struct Feed {
    senders: Arc<Mutex<HashMap<Plans, Sender<Bytes>>>>,
}

impl Feed {
    /// A stream begins with `reset`, and no change after that is missed.
    pub async fn stream(&self, stepwell: Stepwell) -> Result<Response, ApiError> {
        let batches = self.subscribe(stepwell).await?;
        let batches = stream::unfold(batches, |mut batches| async {
            match batches.recv().await {
                Ok(batch) => Some((batch, batches)),
                Err(RecvError::Lagged(_)) => Some((RESET, batches.resubscribe())),
                Err(RecvError::Closed) => None,
            }
        });
        let body = Body::from_stream(stream::iter([RESET]).chain(batches).map(Ok::<_, Infallible>));
        Ok(([("content-type", CONTENT_TYPE), ("x-accel-buffering", "no")], body).into_response())
    }

    /// No change to the run after this is missed.
    pub async fn follow(&self, stepwell: Stepwell, run: RunId) -> Result<Changes, ApiError> {
        Ok(Changes { batches: self.subscribe(stepwell).await?, id: run.to_string() })
    }

    async fn subscribe(&self, stepwell: Stepwell) -> Result<Receiver<Bytes>, ApiError> {
        let (mut senders, plans) = (self.senders.lock().await, stepwell.plans().map(<[_]>::to_vec));
        // Dashboards must leave connections for an operator who needs to stop something.
        let cap = stepwell.loader().settings().caps.api_connections;
        if senders.values().map(Sender::receiver_count).sum::<usize>()
            >= (cap.amount * 3 / 4).max(1)
        {
            let why =
                format!("too many event streams and waits are open; {} sets it", cap.setting());
            return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, why));
        }
        if let Some(sender) = senders.get(&plans) {
            return Ok(sender.subscribe());
        }
        let mut watch = Watch { stepwell, seen: HashMap::new(), prune_mark: None };
        watch.changes().await?;
        tokio::spawn(self.clone().run(plans.clone(), watch));
        Ok(senders.entry(plans).or_insert(broadcast::channel(BACKLOG).0).subscribe())
    }

    /// Ends all streams.
    pub async fn close(&self) {
        self.senders.lock().await.clear();
    }

    async fn run(self, plans: Plans, mut watch: Watch) {
        let (mut nap, mut sent_at, mut is_failing) = (POLL, Instant::now(), false);
        loop {
            sleep(nap).await;
            let since = Instant::now();
            let changes = watch.changes().await;
            // A look must not take the store away from the runs.
            nap = (since.elapsed() * 10).clamp(POLL, SLOWEST_POLL);
            if let (Err(error), false) = (&changes, is_failing) {
                tracing::error!("the event stream waits for the store: {error:#}");
            }
            is_failing = changes.is_err();
            let batch = changes.ok().filter(|batch| !batch.is_empty());
            let batch = batch.or_else(|| (sent_at.elapsed() > LONGEST_SILENCE).then_some(COMMENT));

            let mut senders = self.senders.lock().await;
            let Some(sender) = senders.get(&plans).filter(|it| it.receiver_count() > 0) else {
                senders.remove(&plans);
                return;
            };
            if let Some(batch) = batch {
                sender.send(batch).ok();
                sent_at = Instant::now();
            }
        }
    }
}

/// The changes to one run.
pub struct Changes {
    batches: Receiver<Bytes>,
    id: String,
}

impl Changes {
    /// Waits until the run may have changed. Gives false once the server closes.
    pub async fn next(&mut self) -> bool {
        loop {
            match self.batches.recv().await {
                Ok(batch)
                    if batch != RESET && memmem::find(&batch, self.id.as_bytes()).is_none() => {}
                Ok(_) | Err(RecvError::Lagged(_)) => return true,
                Err(RecvError::Closed) => return false,
            }
        }
    }
}

struct Watch {
    stepwell: Stepwell,
    /// A hash of each summary in the window.
    seen: HashMap<RunId, Digest>,
    /// With when it was read.
    prune_mark: Option<(i64, Instant)>,
}

impl Watch {
    /// Whether runs were pruned since the last time that this has looked. That takes a count of all
    /// runs, so it does not look each time.
    async fn has_lost_runs(&mut self) -> Result<bool> {
        if self.prune_mark.is_some_and(|(_, at)| at.elapsed() < SLOWEST_POLL) {
            return Ok(false);
        }
        let mark = self.stepwell.prune_mark().await?;
        Ok(self
            .prune_mark
            .replace((mark, Instant::now()))
            .is_some_and(|(before, _)| before != mark))
    }

    /// The events since the last call, oldest first.
    async fn changes(&mut self) -> Result<Bytes> {
        let runs = self.stepwell.list(RunFilter::LatelyChanged, WINDOW).await?;
        let (mut seen, mut events, mut changed) = (HashMap::new(), String::new(), 0);
        for run in runs.iter().rev() {
            let json = serde_json::to_string(run)?;
            let hash = Digest::of(&json);
            seen.insert(run.id, hash);
            if self.seen.get(&run.id) != Some(&hash) {
                changed += 1;
                if events.len() <= BATCH_BYTES {
                    events.extend(["event: run\ndata: ", &json, "\n\n"]);
                }
            }
        }
        // If all in the window have changed, so may others have.
        let is_whole =
            !self.has_lost_runs().await? && changed < WINDOW && seen.len() >= self.seen.len();
        self.seen = seen;
        Ok(if is_whole && events.len() <= BATCH_BYTES { events.into() } else { RESET })
    }
}
