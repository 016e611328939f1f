//! The one writer. Whatever queues up during a commit shares the next one.
//!
//! A thread of its own works off the queue. While one run has a local database to itself, its
//! jobs are written by their callers instead, because waking two threads costs as much as a commit.
//! Such a caller's thread leaves the runtime first.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use std::{iter, slice};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use stepwell_rules::base::Timestamp;
use stepwell_rules::run::RunId;
use stepwell_sandbox::blocking::{blocking_here, can_block_here};
use tokio::sync::oneshot;

use super::db::{Db, WriteConnection, WriteError};
use super::shared::Shared;
use super::tx::{Held, Tx};
use crate::os::suspension::Activity;
use crate::os::threads;

/// Bounds how long one transaction keeps other processes waiting.
const MAX_BATCH: usize = 512;
/// How long a write that nobody waits for any more may hold up the exit.
const LAST_WRITE: Duration = Duration::from_secs(1);
/// Giving way wakes an idle thread, so it is not done after every write.
const TURN: Duration = Duration::from_millis(2);

type Batch = Vec<Box<dyn Job>>;

pub struct Writer {
    transactor: Arc<Mutex<Transactor>>,
    /// How many callers are waiting for a result.
    callers: AtomicUsize,
    /// The run of the latest job that had one.
    latest: Mutex<Option<RunId>>,
    gave_way_at: Mutex<Instant>,
    queue: Option<mpsc::Sender<Box<dyn Job>>>,
    thread: Option<JoinHandle<()>>,
}

/// What the writer should know of a job before it runs.
#[derive(Clone, Default)]
pub struct WriteOptions {
    /// The run that it will hold.
    pub run: Option<RunId>,
    /// A worker that is in its way at this time is evicted.
    pub deadline: Option<Timestamp>,
    /// What else it will lock.
    pub shared: Vec<Shared>,
}

impl Writer {
    /// A writer whose callers do all the work, each in turn.
    pub fn new(write_connection: impl WriteConnection + 'static, transactions: Activity) -> Self {
        let transactor =
            Transactor { connection: Box::new(write_connection), transactions, latest: None };
        Self {
            transactor: Arc::new(transactor.into()),
            callers: AtomicUsize::new(0),
            latest: Mutex::default(),
            gave_way_at: Instant::now().into(),
            queue: None,
            thread: None,
        }
    }

    pub fn with_thread(mut self) -> Result<Self> {
        let ((queue, jobs), shared) = (mpsc::channel(), self.transactor.clone());
        self.queue = Some(queue);
        self.thread = Some(threads::start("store", move || {
            while let Ok(first) = jobs.recv() {
                let mut transactor = shared.lock();
                let batch = iter::once(first).chain(jobs.try_iter()).take(MAX_BATCH);
                transactor.write(batch.collect());
            }
        })?);
        Ok(self)
    }

    /// Runs `work` in a transaction, and gives its result once that is synced.
    ///
    /// `work` runs again if the transaction fails for a reason that is not its own.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl Fn(&mut Tx<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.write_on(WriteOptions::default(), work).await
    }

    pub async fn write_on<T: Send + 'static>(
        &self,
        options: WriteOptions,
        work: impl Fn(&mut Tx<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, result) = oneshot::channel();
        let is_first = self.callers.fetch_add(1, Ordering::Relaxed) == 0;
        let caller = Caller(&self.callers);
        let is_alone = !self.changes_run(options.run) && is_first;
        let mut job: Box<dyn Job> = Box::new(Task { work, options, value: None, reply });
        match &self.queue {
            None => self.transactor.lock().write(vec![job]),
            Some(_) if is_alone && let Some(written) = self.write_at_once(&mut job) => {
                job.finish(written);
                drop(caller);
                self.give_way().await;
            }
            Some(queue) => drop(queue.send(job)),
        }
        result.await.context("the store's writer has stopped")?
    }

    /// Runs `work` on the calling thread, in a transaction of its own.
    pub fn write_here(&self, mut work: impl FnMut(&dyn Db) -> Result<()>) -> Result<()> {
        Ok(self.transactor.lock().connection.write(None, &mut work)?)
    }

    /// On one core no other caller is ever waiting, so this is how it shows that there are others.
    fn changes_run(&self, run: Option<RunId>) -> bool {
        run.is_some_and(|run| self.latest.lock().replace(run).is_some_and(|last| last != run))
    }

    /// A caller that writes for itself never waits, and would keep its thread from other tasks.
    async fn give_way(&self) {
        if self.gave_way_at.lock().elapsed() >= TURN {
            *self.gave_way_at.lock() = Instant::now();
            tokio::task::yield_now().await;
        }
    }

    fn write_at_once(&self, job: &mut Box<dyn Job>) -> Option<Result<(), WriteError>> {
        let Transactor { connection, transactions, .. } = &mut *self.transactor.try_lock()?;
        if !connection.is_local() || !can_block_here() {
            return None;
        }
        let _under_way = transactions.try_begin()?;
        blocking_here(|| {
            connection.write_at_once(&mut |db| transact(db, slice::from_mut(job), None).map(drop))
        })
    }
}

impl Drop for Writer {
    /// Waits for the thread, so that the database is closed properly.
    fn drop(&mut self) {
        self.queue = None;
        if self.transactor.try_lock_for(LAST_WRITE).is_some() {
            self.thread.take().map(JoinHandle::join);
        }
    }
}

/// Counts a caller out, also if its future is dropped.
struct Caller<'a>(&'a AtomicUsize);

impl Drop for Caller<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

struct Transactor {
    connection: Box<dyn WriteConnection>,
    transactions: Activity,
    /// What its latest transaction has left for the next to assume.
    latest: Option<(RunId, Held)>,
}

impl Transactor {
    fn write(&mut self, mut batch: Batch) {
        let deadline = batch.iter().filter_map(|job| job.options().deadline).min();
        let under_way = self.transactions.begin_blocking();
        // A second try assumes nothing, since that may be what has failed the first.
        let mut assumed = self.latest.take();
        let written = self.connection.write(deadline, &mut |db| {
            transact(db, &mut batch, assumed.take()).map(|left| self.latest = left)
        });
        drop(under_way);
        self.latest.take_if(|_| written.is_err());
        match written {
            // One run's fault must not be the others'.
            Err(WriteError::Rejected(_) | WriteError::Full(_)) if batch.len() > 1 => {
                batch.into_iter().for_each(|job| self.write(vec![job]));
            }
            _ => batch.into_iter().for_each(|job| job.finish(written.clone())),
        }
    }
}

fn transact(
    db: &dyn Db,
    batch: &mut [Box<dyn Job>],
    assumed: Option<(RunId, Held)>,
) -> Result<Option<(RunId, Held)>> {
    let runs = batch.iter().filter_map(|job| job.options().run).collect();
    let shared = || batch.iter().flat_map(|job| job.options().shared.clone()).collect();

    let mut tx = Tx::begin(db, runs, shared, assumed)?;
    batch.iter_mut().try_for_each(|job| job.run(&mut tx))?;
    tx.finish()
}

/// A [`Task`] of any result type.
trait Job: Send {
    fn options(&self) -> &WriteOptions;
    fn run(&mut self, tx: &mut Tx<'_>) -> Result<()>;
    fn finish(self: Box<Self>, written: Result<(), WriteError>);
}

struct Task<F, T> {
    work: F,
    options: WriteOptions,
    value: Option<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl<F: Fn(&mut Tx<'_>) -> Result<T> + Send, T: Send> Job for Task<F, T> {
    fn options(&self) -> &WriteOptions {
        &self.options
    }

    fn run(&mut self, tx: &mut Tx<'_>) -> Result<()> {
        self.value = Some((self.work)(tx)?);
        Ok(())
    }

    fn finish(self: Box<Self>, written: Result<(), WriteError>) {
        let Self { value, reply, .. } = *self;
        if let Some(result) = written.map(|()| value).transpose() {
            reply.send(result.map_err(Into::into)).ok();
        }
    }
}
