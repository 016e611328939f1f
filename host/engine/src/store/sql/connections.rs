//! A process's connections to its database: one that writes, and a few that read.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use stepwell_sandbox::blocking::{BlockingDrop, blocking_here, is_outside_tasks};
use tokio::sync::Mutex;

use super::db::{Database, Db, Registration, WriteConnection, WriteError};
use super::plans::Plans;
use super::rates::Holds;
use super::readers::Readers;
use super::shared::Shared;
use super::tx::Tx;
use super::write;
use super::writer::{WriteOptions, Writer};
use crate::Settings;
use crate::os::suspension::Activity;
use crate::store::commit::{Commit, Receipt};

pub struct Connections {
    pub(super) writer: Writer,
    /// After the writer, so that it is the last to let go of the database.
    pub(super) database: Arc<dyn Database>,
    pub(super) plans: Arc<Plans>,
    pub(super) holds: Holds,
    has_threads: bool,
    readers: Readers,
    transactions: Activity,
    /// How many portions of the reserve this process has released, and the turn to release one.
    released: AtomicU64,
    releasing: Mutex<()>,
}

impl Connections {
    pub fn new(
        database: impl Database + 'static,
        write_connection: impl WriteConnection + 'static,
        settings: &Settings,
    ) -> Result<Self> {
        let store = Self::without_threads(
            database,
            write_connection,
            settings.suspension.transactions.clone(),
        );
        Ok(Self { writer: store.writer.with_thread()?, has_threads: true, ..store })
    }

    /// A store whose callers do all the work, so that it can be used in virtual time.
    pub fn without_threads(
        database: impl Database + 'static,
        write_connection: impl WriteConnection + 'static,
        transactions: Activity,
    ) -> Self {
        let (writer, database) =
            (Writer::new(write_connection, transactions.clone()), Arc::new(database));
        Self {
            writer,
            database,
            plans: Arc::default(),
            holds: Holds::default(),
            has_threads: false,
            readers: Readers::default(),
            released: AtomicU64::new(0),
            releasing: Mutex::new(()),
            transactions,
        }
    }

    pub(super) async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&dyn Database) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if !self.has_threads {
            return question(&*self.database);
        }
        let (database, transactions) = (self.database.clone(), self.transactions.clone());
        let answer = move || {
            let _under_way = transactions.begin_blocking();
            question(&*database)
        };
        // A command's own thread has no tasks to hand over, and waking two others takes longer than a read.
        if self.database.location().is_folder() && is_outside_tasks() {
            return blocking_here(answer);
        }
        self.readers.run(answer).await
    }

    pub(super) async fn read<T: Send + 'static>(
        &self,
        query: impl Fn(&dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.ask(move |database| {
            let mut answer = None;
            database.read(&mut |db| query(db).map(|found| answer = Some(found)))?;
            answer.context("the store gave no answer")
        })
        .await
    }

    /// For a write that an operator needs most when the disk is full.
    pub(super) async fn write_with_reserve<T: Send + 'static>(
        &self,
        options: WriteOptions,
        work: impl Fn(&mut Tx<'_>) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let work = Arc::new(work);
        loop {
            let (work, released) = (work.clone(), self.released.load(Ordering::Relaxed));
            let written = self.writer.write_on(options.clone(), move |tx| work(tx)).await;
            let is_full = matches!(
                written.as_ref().map_err(|error| error.downcast_ref()),
                Err(Some(WriteError::Full(_)))
            );
            if !is_full || !self.make_room(released).await? {
                return written;
            }
        }
    }

    /// Says whether there is more room than when so many portions were `released`. Writes that have
    /// failed together share one portion, or a crowd of them would use up the reserve at once.
    async fn make_room(&self, released: u64) -> Result<bool> {
        let _turn = self.releasing.lock().await;
        if self.released.load(Ordering::Relaxed) == released {
            let is_released = self.ask(|database| Ok(database.release_reserve())).await?;
            self.released.fetch_add(is_released.into(), Ordering::Relaxed);
        }
        Ok(self.released.load(Ordering::Relaxed) > released)
    }

    pub(super) async fn commit(&self, commit: Commit) -> Result<Receipt> {
        // A local writer locks the whole database.
        let shared = if self.database.location().is_folder() {
            Vec::new()
        } else {
            Shared::by(&commit).collect()
        };
        let options = WriteOptions { run: Some(commit.run), deadline: commit.deadline, shared };
        match options.deadline {
            Some(_) => self.write_with_reserve(options, move |tx| write::commit(tx, &commit)).await,
            None => self.writer.write_on(options, move |tx| write::commit(tx, &commit)).await,
        }
    }

    pub(super) async fn register(&self) -> Result<BlockingDrop<Box<dyn Registration>>> {
        self.ask(|database| database.register().map(BlockingDrop::new)).await
    }
}
