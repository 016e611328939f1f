//! A real database of either kind, in virtual time. Only its workers are simulated: their names,
//! their liveness and their notifications, which would otherwise depend on the machine.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use parking_lot::Mutex;
use stepwell_rules::base::Timestamp;
use stepwell_rules::run::WorkerId;
use stepwell_sandbox::clock;
use tokio::sync::Notify;

use super::sql::{
    Connections, Database, Db, Need, Params, Row, RowWrite, RunSeq, Work, WriteConnection,
};
use super::sqlite::memory::InMemory;
use super::{IfAbsent, Location, Registration, Store, WriteError, postgres};
use crate::Settings;

/// Parts of statements, each with what a planted bug makes of it.
pub type Rewrites = &'static [(&'static str, &'static str)];

/// An empty store, in the database at `location` or else in memory.
pub fn open(location: Option<Location>, settings: &Settings, rewrites: Rewrites) -> Result<Store> {
    fn wrap(
        database: impl Database + 'static,
        writer: impl WriteConnection + 'static,
        world: Arc<World>,
    ) -> Store {
        let (database, writer) = (Simulated(database, world.clone()), Simulated(writer, world));
        Store::new(Connections::without_threads(database, writer, Default::default()))
    }
    let world =
        Arc::new(World { is_remote: location.is_some(), rewrites, workers: Mutex::default() });
    Ok(match location {
        Some(Location::Postgres(address)) => {
            let (database, writer) =
                world.call(|| postgres::connect(&address, IfAbsent::Create, settings))?.unwrap();
            wrap(database, writer, world)
        }
        _ => {
            let database = InMemory::emptied();
            wrap(database.clone(), database, world)
        }
    })
}

struct World {
    is_remote: bool,
    rewrites: Rewrites,
    /// All that there ever were, with the bell of each that is alive.
    workers: Mutex<BTreeMap<String, Option<Arc<Notify>>>>,
}

struct Lent<T>(T);

#[allow(unsafe_code)]
// SAFETY: the thread that lends a value does nothing until the one that has borrowed it has ended.
unsafe impl<T> Send for Lent<T> {}

impl World {
    /// PostgreSQL's client has a runtime of its own, which cannot run inside another.
    fn call<T>(&self, work: impl FnOnce() -> T) -> T {
        if !self.is_remote {
            return work();
        }
        let work = Lent(clock::with_this_clock(work));
        std::thread::scope(|scope| scope.spawn(move || Lent(({ work }).0())).join().unwrap().0)
    }
}

struct Simulated<T>(T, Arc<World>);

impl<T: Database> Database for Simulated<T> {
    fn location(&self) -> &Location {
        self.0.location()
    }

    fn read(&self, work: Work<'_>) -> Result<()> {
        self.1.call(|| self.0.read(&mut |db| work(&Simulated(db, self.1.clone()))))
    }

    fn register(&self) -> Result<Box<dyn Registration>> {
        let (mut workers, bell) = (self.1.workers.lock(), Arc::new(Notify::new()));
        let id = WorkerId(format!("worker-{:04}", workers.len()));
        workers.insert(id.0.clone(), Some(bell.clone()));
        Ok(Box::new(Registered(id, bell, self.1.clone())))
    }

    fn damage(&self, db: &dyn Db) -> Result<Vec<String>> {
        self.0.damage(db)
    }

    fn reclaim(&self, db: &dyn Db) -> Result<u64> {
        self.0.reclaim(db)
    }
}

impl<T: WriteConnection> WriteConnection for Simulated<T> {
    fn write(&mut self, deadline: Option<Timestamp>, work: Work<'_>) -> Result<(), WriteError> {
        let Self(writer, world) = self;
        world.call(|| writer.write(deadline, &mut |db| work(&Simulated(db, world.clone()))))
    }
}

struct Registered(WorkerId, Arc<Notify>, Arc<World>);

#[async_trait]
impl Registration for Registered {
    fn id(&self) -> &WorkerId {
        &self.0
    }

    async fn notified(&self) {
        self.1.notified().await;
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        self.2.workers.lock().insert(self.0.0.clone(), None);
    }
}

impl Simulated<&dyn Db> {
    fn rewrite(&self, sql: &str) -> String {
        // A claim takes runs that are equally due in any order, and each database has its own.
        let sql = match sql.starts_with("SELECT seq, id, epoch + 1") {
            true if sql.contains("ORDER BY") => sql.replace(" LIMIT $2", ", seq LIMIT $2"),
            true => sql.replace(" LIMIT $2", " ORDER BY seq LIMIT $2"),
            false => sql.to_owned(),
        };
        self.1.rewrites.iter().fold(sql, |sql, (old, new)| sql.replace(old, new))
    }
}

impl Db for Simulated<&dyn Db> {
    fn query(
        &self,
        sql: &str,
        params: Params<'_>,
        each: &mut dyn FnMut(&dyn Row) -> Result<()>,
    ) -> Result<()> {
        self.0.query(&self.rewrite(sql), params, each)
    }

    fn execute(&self, sql: &str, params: Params<'_>) -> Result<u64> {
        self.0.execute(&self.rewrite(sql), params)
    }

    fn defer(&self, run: RunSeq, sql: &str, params: Params<'_>) -> Result<()> {
        self.0.defer(run, &self.rewrite(sql), params)
    }

    fn write_row(&self, run: RunSeq, write: &RowWrite, params: Params<'_>) -> Result<()> {
        self.0.write_row(run, write, params)
    }

    fn assume(&self, run: RunSeq, params: Params<'_>) -> Result<()> {
        self.0.assume(run, params)
    }

    fn lock(&self, rows: &str, params: Params<'_>) -> Result<()> {
        self.0.lock(rows, params)
    }

    fn indexed_by(&self, index: &str) -> String {
        self.0.indexed_by(index)
    }

    fn is_among(&self, parameter: usize) -> String {
        self.0.is_among(parameter)
    }

    fn lock_rows(&self) -> &'static str {
        self.0.lock_rows()
    }

    fn lock_free_rows(&self) -> &'static str {
        self.0.lock_free_rows()
    }

    fn is_local(&self) -> bool {
        self.0.is_local()
    }

    fn require(&self, need: Need) -> Result<()> {
        self.0.require(need)
    }

    fn notify_workers(&self) {
        self.1.workers.lock().values().flatten().for_each(|bell| bell.notify_one());
    }

    fn is_alive(&self, worker: &WorkerId) -> Result<bool> {
        Ok(matches!(self.1.workers.lock().get(&worker.0), Some(Some(_))))
    }

    fn live_workers(&self) -> Result<Vec<(WorkerId, Option<Duration>)>> {
        let workers = self.1.workers.lock();
        Ok(workers
            .iter()
            .filter(|(_, bell)| bell.is_some())
            .map(|(id, _)| (WorkerId(id.clone()), None))
            .collect())
    }

    fn count_on_from(&self, table: &str, seq: i64) -> Result<()> {
        self.0.count_on_from(table, seq)
    }
}
