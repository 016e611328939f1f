//! A worker that takes only the runs that it is given also sends their notifications, since there
//! may be no other worker to do that.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use anyhow::Result;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use stepwell_rules::base::Timestamp;
use stepwell_rules::run::{Run, RunId};
use stepwell_sandbox::clock;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::Worker;

/// The runs of the notifications that a worker's commits have made.
#[derive(Default)]
pub struct Outbox {
    /// Set while somebody sends them.
    runs: Mutex<Option<BTreeSet<RunId>>>,
    has_news: Notify,
}

impl Outbox {
    pub fn add(&self, runs: &[RunId]) {
        if !runs.is_empty() {
            self.runs.lock().iter_mut().for_each(|own| own.extend(runs));
            self.has_news.notify_one();
        }
    }

    fn take(&self) -> BTreeSet<RunId> {
        self.runs.lock().as_mut().map(mem::take).unwrap_or_default()
    }
}

/// Sends a worker's notifications in the background.
pub struct Notifier {
    closing: CancellationToken,
    task: JoinHandle<Vec<String>>,
}

impl Notifier {
    /// Begins with those that are made from now on.
    pub fn start(worker: Arc<Worker>) -> Self {
        worker.executor.outbox.runs.lock().get_or_insert_default();
        let closing = CancellationToken::new();
        Self { task: tokio::spawn(worker.send_notifications(closing.clone())), closing }
    }

    /// Waits for those that are due, and says why any has not been sent.
    pub async fn finish(self) -> Vec<String> {
        self.closing.cancel();
        self.task.await.unwrap_or_default()
    }
}

impl Worker {
    async fn send_notifications(self: Arc<Self>, closing: CancellationToken) -> Vec<String> {
        let (outbox, mut seen) = (&self.executor.outbox, BTreeSet::new());
        let (mut sending, mut complaints) = (FuturesUnordered::new(), Vec::new());
        loop {
            let is_closing = closing.is_cancelled();
            let new = outbox.take().into_iter().filter(|id| seen.insert(*id));
            sending.extend(new.map(|id| self.send_notification(id, &closing)));
            if is_closing && sending.is_empty() {
                return complaints;
            }
            tokio::select! {
                Some(sent) = sending.next() => complaints.extend(sent.unwrap_or_else(|error| Some(format!("{error:#}")))),
                () = outbox.has_news.notified() => {}
                () = closing.cancelled(), if !is_closing => {}
            }
        }
    }

    /// Says why it is not sent, unless another worker will see to it.
    async fn send_notification(
        &self,
        id: RunId,
        closing: &CancellationToken,
    ) -> Result<Option<String>> {
        let store = &self.executor.store;
        let due_at = store.due_at(id).await?.unwrap_or(Timestamp(0));
        tokio::select! {
            biased;
            () = clock::sleep_until(due_at), if due_at > clock::now() => {}
            () = closing.cancelled(), if due_at > clock::now() => {
                let why = format!("a notification waits for its group until {due_at}, and needs `stepwell worker` then");
                return Ok((!store.has_claimer().await?).then_some(why));
            }
            else => {}
        }
        let run @ Run { status, .. } = &self.attend(id, None).await?;
        Ok((!status.is_final())
            .then(|| format!("a notification is {status}; see `stepwell show {}`", run.handle())))
    }
}
