//! The one thread that writes. Whatever queues up during a commit shares the next one.

use std::iter;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Error, Result};
use rusqlite::Connection;
use tokio::sync::oneshot;

use super::connect::explain;
use super::turnstile::Turnstile;

/// Bounds how long one transaction keeps other processes waiting.
const MAX_BATCH: usize = 512;
const TURN_PATIENCE: Duration = Duration::from_millis(20);

pub struct Writer {
    queue: Option<mpsc::Sender<Box<dyn Job>>>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    pub fn start(connection: Connection, turnstile: Turnstile, folder: PathBuf) -> Result<Self> {
        let (queue, jobs) = mpsc::channel();
        let database = Database { connection, turnstile, folder };
        let thread = std::thread::Builder::new().name("store".to_owned()).spawn(move || {
            while let Ok(first) = jobs.recv() {
                database.write(iter::once(first).chain(jobs.try_iter()).take(MAX_BATCH).collect());
            }
        })?;
        Ok(Self { queue: Some(queue), thread: Some(thread) })
    }

    /// Runs `work` in a transaction, and gives its result once that is synced.
    ///
    /// `work` runs a second time, alone, if another job spoils the transaction that they share.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl Fn(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, result) = oneshot::channel();
        if let Some(queue) = &self.queue {
            queue.send(Box::new(Task { work, value: None, reply })).ok();
        }
        result.await.context("the store's writer has stopped")?
    }
}

impl Drop for Writer {
    /// Lets the thread close the database, which folds the WAL into it.
    fn drop(&mut self) {
        self.queue = None;
        self.thread.take().map(JoinHandle::join);
    }
}

struct Database {
    connection: Connection,
    turnstile: Turnstile,
    folder: PathBuf,
}

impl Database {
    fn write(&self, mut batch: Vec<Box<dyn Job>>) {
        if let Err(error) = self.begin() {
            return self.finish(batch, Some(&error));
        }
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

    fn begin(&self) -> Result<()> {
        let _turn = self.turnstile.enter(TURN_PATIENCE);
        self.execute("BEGIN IMMEDIATE")
    }

    fn execute(&self, sql: &str) -> Result<()> {
        self.connection.prepare_cached(sql)?.execute([])?;
        Ok(())
    }

    fn finish(&self, batch: Vec<Box<dyn Job>>, error: Option<&Error>) {
        for job in batch {
            job.finish(error.map(|error| explain(&self.folder, error)));
        }
    }
}

/// A [`Task`] of any result type.
trait Job: Send {
    fn run(&mut self, connection: &Connection) -> Result<()>;
    fn finish(self: Box<Self>, error: Option<Error>);
}

struct Task<F, T> {
    work: F,
    value: Option<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl<F: Fn(&Connection) -> Result<T> + Send, T: Send> Job for Task<F, T> {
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
