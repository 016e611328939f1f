//! The one writer. Whatever queues up during a commit shares the next one.
//!
//! A thread of its own works off the queue. A job that finds the writer idle and the database free
//! is written by its caller instead, because waking two threads costs as much as the commit.

use std::iter;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Error, Result};
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::oneshot;

use super::connect::{LOCK_PATIENCE, explain, set_patience};
use super::evict::evict;
use super::turnstile::Turnstile;
use crate::base::Timestamp;

/// Bounds how long one transaction keeps other processes waiting.
const MAX_BATCH: usize = 512;
const TURN_PATIENCE: Duration = Duration::from_millis(20);
/// However near a deadline is, a worker is not evicted for holding the lock this long.
const HEALTHY_COMMIT: Duration = Duration::from_millis(250);

type Batch = Vec<Box<dyn Job>>;

pub struct Writer {
    database: Arc<Mutex<Database>>,
    /// How many callers are waiting for a result.
    callers: AtomicUsize,
    queue: Option<mpsc::Sender<Box<dyn Job>>>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    /// A writer whose callers do all the work, each in turn.
    pub fn new(connection: Connection, turnstile: Turnstile, folder: PathBuf) -> Self {
        let database = Arc::new(Mutex::new(Database { connection, turnstile, folder }));
        Self { database, callers: AtomicUsize::new(0), queue: None, thread: None }
    }

    pub fn with_thread(mut self) -> Result<Self> {
        let ((queue, jobs), shared) = (mpsc::channel(), self.database.clone());
        self.queue = Some(queue);
        self.thread =
            Some(std::thread::Builder::new().name("store".to_owned()).spawn(move || {
                while let Ok(first) = jobs.recv() {
                    let mut database = shared.lock();
                    database
                        .write(iter::once(first).chain(jobs.try_iter()).take(MAX_BATCH).collect());
                }
            })?);
        Ok(self)
    }

    /// Runs `work` in a transaction, and gives its result once that is synced.
    ///
    /// `work` runs a second time, alone, if another job spoils the transaction that they share.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl Fn(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.write_by(None, work).await
    }

    /// Like `write`, but a worker that still has the write lock at `deadline` is evicted.
    pub async fn write_by<T: Send + 'static>(
        &self,
        deadline: Option<Timestamp>,
        work: impl Fn(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, result) = oneshot::channel();
        let is_alone = self.callers.fetch_add(1, Ordering::Relaxed) == 0;
        let _caller = Caller(&self.callers);
        self.submit(Box::new(Task { work, deadline, value: None, reply }), is_alone);
        result.await.context("the store's writer has stopped")?
    }

    fn submit(&self, job: Box<dyn Job>, is_alone: bool) {
        if is_alone
            && let Some(mut database) = self.database.try_lock()
            && database.try_begin()
        {
            database.complete(vec![job]);
        } else if let Some(queue) = &self.queue {
            queue.send(job).ok();
        } else {
            self.database.lock().write(vec![job]);
        }
    }
}

impl Drop for Writer {
    /// Waits for the thread, so that the database is closed and its WAL folded into it.
    fn drop(&mut self) {
        self.queue = None;
        self.thread.take().map(JoinHandle::join);
    }
}

/// Counts a caller out, also if its future is dropped.
struct Caller<'a>(&'a AtomicUsize);

impl Drop for Caller<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

struct Database {
    connection: Connection,
    turnstile: Turnstile,
    folder: PathBuf,
}

impl Database {
    fn write(&mut self, batch: Batch) {
        if let Some(deadline) = batch.iter().filter_map(|job| job.deadline()).min() {
            let patience = (deadline - Timestamp::now()).clamp(HEALTHY_COMMIT, LOCK_PATIENCE);
            if self.begin(patience).is_ok() {
                return self.complete(batch);
            }
            // If this fails, so does the next try, with the better message.
            evict(&self.folder).ok();
        }
        match self.begin(LOCK_PATIENCE) {
            Ok(()) => self.complete(batch),
            Err(error) => self.finish(batch, Some(&error)),
        }
    }

    /// Begins a transaction only if that takes no waiting, which the runtime's threads cannot do.
    fn try_begin(&mut self) -> bool {
        let Some(_turn) = self.turnstile.enter(Duration::ZERO) else { return false };
        begin(&mut self.connection, Duration::ZERO).is_ok()
    }

    fn begin(&mut self, patience: Duration) -> Result<()> {
        let _turn = self.turnstile.enter(TURN_PATIENCE);
        begin(&mut self.connection, patience)
    }

    /// Runs a batch in the transaction that has begun, and commits it.
    fn complete(&mut self, mut batch: Batch) {
        let ran = batch.iter_mut().try_for_each(|job| job.run(&self.connection));
        let error = ran.and_then(|()| self.execute("COMMIT")).err();
        if !self.connection.is_autocommit() {
            self.execute("ROLLBACK").ok();
        }
        if error.is_some() && batch.len() > 1 {
            // One run's fault must not be the others'.
            batch.into_iter().for_each(|job| self.write(vec![job]));
        } else {
            self.finish(batch, error.as_ref());
        }
    }

    fn execute(&self, sql: &str) -> Result<()> {
        self.connection.prepare_cached(sql)?.execute([])?;
        Ok(())
    }

    fn finish(&self, batch: Batch, error: Option<&Error>) {
        for job in batch {
            job.finish(error.map(|error| explain(&self.folder, error)));
        }
    }
}

fn begin(connection: &mut Connection, patience: Duration) -> Result<()> {
    set_patience(connection, patience)?;
    connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
    Ok(())
}

/// A [`Task`] of any result type.
trait Job: Send {
    fn deadline(&self) -> Option<Timestamp>;
    fn run(&mut self, connection: &Connection) -> Result<()>;
    fn finish(self: Box<Self>, error: Option<Error>);
}

struct Task<F, T> {
    work: F,
    deadline: Option<Timestamp>,
    value: Option<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl<F: Fn(&Connection) -> Result<T> + Send, T: Send> Job for Task<F, T> {
    fn deadline(&self) -> Option<Timestamp> {
        self.deadline
    }

    fn run(&mut self, connection: &Connection) -> Result<()> {
        self.value = Some((self.work)(connection)?);
        Ok(())
    }

    fn finish(self: Box<Self>, error: Option<Error>) {
        if let Some(result) = error.map(Err).or(self.value.map(Ok)) {
            self.reply.send(result).ok();
        }
    }
}
