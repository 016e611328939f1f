//! One connection, used from blocking code. It has a runtime of its own, so that guests which keep
//! the host's threads busy cannot hold up a commit or a heartbeat.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Error, Result, bail};
use tokio::runtime::{self, Runtime};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Statement};

use super::connect::{Backend, Hosts, Link, Listener, TICK};
use super::fault::Obstacle;
use super::{opening, pulse};
use crate::store::address::Address;
use crate::store::sql::RowWrite;

/// A transaction that stands idle for longer is a frozen worker's, and the server ends it.
pub const IDLE_LIMIT: Duration = Duration::from_secs(5);

/// Every statement has an index that suits it. Plans are made once, maybe while the tables are
/// small, so the planner is left no other choice.
const SETTINGS: &str = "
    SET search_path = stepwell;
    SET default_transaction_isolation = 'read committed';
    SET plan_cache_mode = force_generic_plan;
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET enable_hashjoin = off;
    SET enable_mergejoin = off;
    SET max_parallel_workers_per_gather = 0;
    SET jit = off;
    SELECT set_config('synchronous_commit', 'on', FALSE) WHERE current_setting('synchronous_commit') = 'off';";

pub struct Connection {
    link: Link,
    backend: Backend,
    hosts: Arc<Hosts>,
    runtime: OwnRuntime,
    patience: Cell<Patience>,
    /// Set once an answer has been given up on, since any other would queue behind it.
    silent_for: Cell<Option<Duration>>,
    prepared: RefCell<HashMap<String, Arc<Prepared>>>,
    /// For transactions that assume their run, by the numbers of their writes.
    whole: RefCell<HashMap<Vec<usize>, Option<Statement>>>,
}

/// When a connection on which an answer is due, and nothing moves, is given up.
#[derive(Clone, Copy)]
struct Patience {
    limit: Duration,
    /// Whether the wait goes on while the server says that it is at work.
    is_renewable: bool,
}

/// A statement in the shared SQL, as the server knows it.
pub struct Prepared {
    /// Tells it from the others of its connection.
    number: usize,
    pub single: Statement,
    /// Set if it has a form for many rows.
    pub write: Option<RowWrite>,
    many: OnceLock<Statement>,
}

impl Connection {
    pub fn open(address: &Address, hosts: &Arc<Hosts>, listener: Listener) -> Result<Self> {
        let runtime =
            OwnRuntime(Some(runtime::Builder::new_current_thread().enable_all().build()?));
        let (link, backend) = runtime.block_on(hosts.connect(&listener))?;
        let connection = Self {
            link,
            backend,
            hosts: hosts.clone(),
            runtime,
            patience: Patience { limit: address.patience(), is_renewable: true }.into(),
            silent_for: Cell::default(),
            prepared: RefCell::default(),
            whole: RefCell::default(),
        };
        let (idle, renewal) = (IDLE_LIMIT.as_millis(), pulse::renewal(address.time_to_return()));
        connection.run(&format!(
            "{SETTINGS} SET idle_in_transaction_session_timeout = {idle}; {renewal}"
        ))?;
        for (name, value) in &address.settings {
            let sql = "SELECT set_config($1, $2, FALSE)";
            connection.wait(
                connection.client().query_typed(sql, &[(name, Type::TEXT), (value, Type::TEXT)]),
            )?;
        }
        Ok(connection)
    }

    pub fn client(&self) -> &Client {
        &self.link.client
    }

    /// Whether it is still worth a try.
    pub fn is_usable(&self) -> bool {
        self.silent_for.get().is_none() && !self.hosts.is_replaced(&self.backend)
    }

    /// Has the next connection try the other hosts first.
    pub fn suspect_host(&self) {
        self.hosts.suspect(&self.backend);
    }

    /// Waits for an answer, unless the server goes silent or is replaced.
    pub fn wait<T, E: Into<Error>>(&self, answer: impl Future<Output = Result<T, E>>) -> Result<T> {
        if let Some(limit) = self.silent_for.get() {
            bail!(Obstacle::Silent(limit));
        }
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                answer = answer => answer.map_err(Into::into),
                () = self.replacement() => Err(Obstacle::Replaced.into()),
                limit = self.silence() => {
                    self.silent_for.set(Some(limit));
                    self.suspect_host();
                    Err(Obstacle::Silent(limit).into())
                }
            }
        })
    }

    /// Runs statements that are never slow on a sound server, or that are safe to give up on.
    pub fn promptly<T>(&self, limit: Duration, statements: impl FnOnce() -> T) -> T {
        let usual = self.patience.replace(Patience { limit, is_renewable: false });
        let done = statements();
        self.patience.set(usual);
        done
    }

    /// Takes in notifications until something else happens.
    pub fn listen(&self, until: impl Future) {
        self.runtime.block_on(until);
    }

    async fn replacement(&self) {
        loop {
            tokio::time::sleep(TICK).await;
            if self.hosts.is_replaced(&self.backend) {
                return;
            }
        }
    }

    async fn silence(&self) -> Duration {
        let (Patience { limit, is_renewable }, mut quiet) = (self.patience.get(), Duration::ZERO);
        while quiet <= limit {
            if quiet + TICK > limit
                && is_renewable
                && Box::pin(self.hosts.is_at_work(&self.backend)).await
            {
                quiet = Duration::ZERO;
            }
            // After a no, this is the time for an answer that was on its way.
            tokio::time::sleep(TICK).await;
            quiet = if self.link.traffic.has_moved() { Duration::ZERO } else { quiet + TICK };
        }
        limit
    }

    /// Runs statements in PostgreSQL's own SQL, which take no parameters.
    pub fn run(&self, sql: &str) -> Result<()> {
        self.wait(self.client().batch_execute(sql))
    }

    pub fn prepare(&self, sql: &str, write: Option<&RowWrite>) -> Result<Arc<Prepared>> {
        if let Some(prepared) = self.prepared.borrow().get(sql) {
            return Ok(prepared.clone());
        }
        let single = self.wait(self.client().prepare(sql))?;
        let (number, write) = (self.prepared.borrow().len(), write.cloned());
        let prepared = Arc::new(Prepared { number, single, write, many: OnceLock::new() });
        self.prepared.borrow_mut().insert(sql.to_owned(), prepared.clone());
        Ok(prepared)
    }

    pub fn prepare_bulk(
        &self,
        Prepared { single, many, write, .. }: &Prepared,
    ) -> Result<Statement> {
        if let Some(statement) = many.get() {
            return Ok(statement.clone());
        }
        let types: Vec<_> = single.params().iter().map(Type::name).collect();
        let sql = write.as_ref().context("it has no form for many rows")?.for_many_rows(&types);
        let statement = self.wait(self.client().prepare(&sql))?;
        Ok(many.get_or_init(|| statement).clone())
    }

    /// One statement that [assumes](super::opening) a run and makes these writes, if there can be one.
    pub fn prepare_whole(&self, writes: &[&Prepared]) -> Result<Option<Statement>> {
        let numbers: Vec<_> = writes.iter().map(|write| write.number).collect();
        if let Some(known) = self.whole.borrow().get(&numbers) {
            return Ok(known.clone());
        }
        let sql = opening::assuming_with(writes.iter().filter_map(|it| it.write.as_ref()));
        let statement = sql.map(|sql| self.wait(self.client().prepare(&sql))).transpose()?;
        self.whole.borrow_mut().insert(numbers, statement.clone());
        Ok(statement)
    }
}

/// A runtime that may be dropped from within another.
struct OwnRuntime(Option<Runtime>);

impl OwnRuntime {
    fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.0.as_ref().expect("it is taken only on drop").block_on(work)
    }
}

impl Drop for OwnRuntime {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
