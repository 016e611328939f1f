//! A process's connections to its database: one that writes, and a few that read.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use stepwell_sandbox::blocking::blocking_here;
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
    releases: Releases,
}

/// The portions of the reserve that this process has released.
#[derive(Default)]
struct Releases {
    count: AtomicU64,
    turn: Mutex<()>,
}

impl Releases {
    fn count(&self) -> u64 {
        self.count.load(Ordering::Relaxed)
    }

    /// Says whether there is more room than at an `earlier` count. Writes that have failed together
    /// share one `release`, or a crowd of them would use up the reserve at once.
    async fn make_room(
        &self,
        earlier: u64,
        release: impl Future<Output = Result<bool>>,
    ) -> Result<bool> {
        let _turn = self.turn.lock().await;
        if self.count() == earlier {
            self.count.fetch_add(release.await?.into(), Ordering::Relaxed);
        }
        Ok(self.count() > earlier)
    }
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
            releases: Releases::default(),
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
        if self.database.location().suits_this_thread() {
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
            let (work, released) = (work.clone(), self.releases.count());
            let written = self.writer.write_on(options.clone(), move |tx| work(tx)).await;
            let is_full = matches!(
                written.as_ref().map_err(|error| error.downcast_ref()),
                Err(Some(WriteError::Full(_)))
            );
            let release = self.ask(|database| Ok(database.release_reserve()));
            if !is_full || !self.releases.make_room(released, release).await? {
                return written;
            }
        }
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

    pub(super) async fn register(&self) -> Result<Box<dyn Registration>> {
        self.ask(|database| database.register()).await
    }
}
