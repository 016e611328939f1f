//! One connection, used from blocking code. It has a runtime of its own, so that guests which keep
//! the host's threads busy cannot hold up a commit or a heartbeat.

use std::cell::RefCell;
use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::runtime::{self, Runtime};
use tokio::sync::Notify;
use tokio_postgres::{AsyncMessage, Client, Statement};

use super::address::SILENCE;
use super::dialect::{self, Bulk};
use super::{Server, schema};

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
    pub client: Client,
    runtime: Detached,
    prepared: RefCell<HashMap<String, Arc<Prepared>>>,
}

/// A statement in the shared SQL, as the server knows it.
pub struct Prepared {
    pub single: Statement,
    pub bulk: Bulk,
    many: OnceLock<Statement>,
    sql: String,
}

impl Connection {
    /// `bell` rings for each notification, and when the connection ends.
    pub fn open(server: &Server, bell: Option<Arc<Notify>>) -> Result<Self> {
        let runtime = Detached(Some(runtime::Builder::new_current_thread().enable_all().build()?));
        let config = &server.address.config;
        let opening = async {
            let (client, mut messages) = config.connect(server.tls.clone()).await?;
            schema::check_version(messages.parameter("server_version").unwrap_or_default())?;
            tokio::spawn(async move {
                let ring = || bell.iter().for_each(|bell| bell.notify_one());
                while let Some(Ok(message)) = poll_fn(|cx| messages.poll_message(cx)).await {
                    if matches!(message, AsyncMessage::Notification(_)) {
                        ring();
                    }
                }
                ring();
            });
            let idle = IDLE_LIMIT.as_millis();
            let settings = format!("{SETTINGS} SET idle_in_transaction_session_timeout = {idle}");
            client.batch_execute(&settings).await?;
            anyhow::Ok(client)
        };
        // The driver's own timeout ends once the socket is open.
        let each_host = config.get_connect_timeout().copied().unwrap_or(SILENCE);
        let patience = each_host.saturating_mul(config.get_hosts().len() as u32);
        let client =
            runtime.block_on(async { tokio::time::timeout(patience, opening).await })??;
        Ok(Self { client, runtime, prepared: RefCell::default() })
    }

    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    /// Runs statements in PostgreSQL's own SQL, which take no parameters.
    pub fn run(&self, sql: &str) -> Result<()> {
        Ok(self.block_on(self.client.batch_execute(sql))?)
    }

    pub fn prepare(&self, sql: &str) -> Result<Arc<Prepared>> {
        if let Some(prepared) = self.prepared.borrow().get(sql) {
            return Ok(prepared.clone());
        }
        let single = self.block_on(self.client.prepare(&dialect::translate(sql)))?;
        let (bulk, many) = (dialect::bulk(sql), OnceLock::new());
        let prepared = Arc::new(Prepared { single, bulk, many, sql: sql.to_owned() });
        self.prepared.borrow_mut().insert(sql.to_owned(), prepared.clone());
        Ok(prepared)
    }

    pub fn prepare_bulk(&self, Prepared { single, many, sql, .. }: &Prepared) -> Result<Statement> {
        if let Some(statement) = many.get() {
            return Ok(statement.clone());
        }
        let sql = dialect::translate_bulk(sql, single.params()).context("it has no bulk form")?;
        let statement = self.block_on(self.client.prepare(&sql))?;
        Ok(many.get_or_init(|| statement).clone())
    }
}

/// A runtime that may be dropped from within another.
struct Detached(Option<Runtime>);

impl Detached {
    fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.0.as_ref().expect("it is taken only on drop").block_on(work)
    }
}

impl Drop for Detached {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
