//! The shared statements, on a PostgreSQL connection.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::{join, maybe_done};
use futures_util::{FutureExt, TryStreamExt};
use stepwell_rules::run::WorkerId;
use tokio_postgres::{Error, Statement};

use super::connection::{Connection, Prepared};
use super::fault::{self, NotAlone};
use super::opening::{ASSUME, Opening};
use super::pipeline::{Batch, Pipeline};
use super::server::Server;
use super::{liveness, schema};
use crate::store::sql::{ALL_RUNS, Db, Need, Params, Row, RowWrite, RunSeq, Value, params};

/// Rolls back whatever is left open when it is dropped.
pub struct Session<'a> {
    server: &'a Server,
    connection: &'a Connection,
    /// Set until the transaction has begun on the server.
    opening: RefCell<Option<Opening>>,
    pipeline: RefCell<Pipeline>,
    is_open: Cell<bool>,
    is_alone: Cell<bool>,
    pub wants_to_be_alone: Cell<bool>,
    has_news: Cell<bool>,
}

impl<'a> Session<'a> {
    pub fn new(server: &'a Server, connection: &'a Connection) -> Self {
        Self {
            server,
            connection,
            opening: RefCell::default(),
            pipeline: RefCell::default(),
            is_open: Cell::new(false),
            is_alone: Cell::new(false),
            wants_to_be_alone: Cell::new(false),
            has_news: Cell::new(false),
        }
    }

    /// Begins a write. See `enter` in the schema for what the arguments mean.
    pub fn begin(
        &self,
        writer: i64,
        number: i64,
        is_alone: bool,
        patience: Duration,
    ) -> Result<()> {
        let (format, patience) = (schema::FORMAT, patience.as_millis() as u64);
        let enter = owned_values(params![format, writer, number, is_alone, patience])?;
        self.opening.replace(Some(Opening { enter, assume: None }));
        self.is_alone.set(is_alone);
        Ok(())
    }

    /// Sends the commit right behind all that was deferred. `is_in_doubt` is set for as long as it
    /// may have taken effect.
    pub fn commit(&self, is_in_doubt: &mut bool) -> Result<()> {
        if self.has_news.get() {
            self.defer(ALL_RUNS, "NOTIFY stepwell", params![])?;
        }
        if let Some(statement) = self.as_one_statement()? {
            return self.commit_at_once(&statement, is_in_doubt);
        }
        let connection = self.connection;
        let mut commit = pin!(maybe_done(connection.client().batch_execute("COMMIT")));
        let sent = self.send(async {
            *is_in_doubt = true;
            self.is_open.set(false);
            commit.as_mut().now_or_never();
            Ok(())
        });
        // After a statement that the server has refused, it takes the commit for a rollback.
        sent.inspect_err(|error| *is_in_doubt &= fault::code(error).is_none())?;
        let answer = async {
            commit.as_mut().await;
            commit.as_mut().take_output().transpose().map(drop)
        };
        self.await_commit(answer)
    }

    /// A primary whose synchronous standby has been promoted would never answer.
    fn await_commit<T>(&self, answer: impl Future<Output = Result<T, Error>>) -> Result<T> {
        self.connection.promptly(self.server.address.patience(), || self.connection.wait(answer))
    }

    fn as_one_statement(&self) -> Result<Option<Statement>> {
        let is_assumed = self.opening.borrow().as_ref().is_some_and(|it| it.assume.is_some());
        let pipeline = self.pipeline.borrow();
        let writes = pipeline.single_writes().filter(|_| is_assumed);
        writes.map_or(Ok(None), |writes| self.connection.prepare_whole(&writes))
    }

    fn commit_at_once(&self, statement: &Statement, is_in_doubt: &mut bool) -> Result<()> {
        let opening = self.opening.take().into_iter().flat_map(Opening::into_values);
        let writes = self.pipeline.take().into_batches().into_iter().flat_map(Batch::into_params);
        let (connection, values) = (self.connection, opening.chain(writes).collect::<Vec<_>>());
        *is_in_doubt = true;
        let answer = self.await_commit(connection.client().execute_raw(statement, values));
        answer.map(drop).inspect_err(|error| *is_in_doubt = !fault::has_rolled_back(error))
    }

    /// What must go before the pipeline.
    fn beginning(&self) -> Result<Vec<Batch>> {
        let Some(opening) = self.opening.take() else { return Ok(Vec::new()) };
        let batch = |sql, row| {
            Ok(Batch { statement: self.connection.prepare(sql, None)?, rows: vec![row] })
        };
        self.is_open.set(true);
        [batch("BEGIN", Vec::new()), batch(opening.sql(), opening.into_values().collect())]
            .into_iter()
            .collect()
    }

    fn queue(&self, run: RunSeq, statement: Arc<Prepared>, params: Params<'_>) -> Result<()> {
        self.pipeline.borrow_mut().add(run, statement, owned_values(params)?);
        let is_full = self.pipeline.borrow().is_full();
        if is_full { self.send(async { Ok(()) }) } else { Ok(()) }
    }

    /// Sends the pipeline and then `last`, without waiting in between.
    fn send<T>(&self, last: impl Future<Output = Result<T, Error>>) -> Result<T> {
        let (connection, mut sends) = (self.connection, Vec::new());
        for batch in self.beginning()?.into_iter().chain(self.pipeline.take().into_batches()) {
            let statement = match batch.rows.len() {
                1 => batch.statement.single.clone(),
                _ => connection.prepare_bulk(&batch.statement)?,
            };
            sends.push(async move {
                connection.client().execute_raw(&statement, batch.into_params()).await
            });
        }
        connection.wait(async {
            // Each is sent when it is first polled, so this is what keeps them in order.
            let mut sends: Vec<_> =
                sends.into_iter().map(|send| Box::pin(maybe_done(send))).collect();
            for send in &mut sends {
                // Nothing may follow one that could not be sent, least of all a commit.
                send.now_or_never();
                if matches!(send.as_mut().output_mut(), Some(Err(_))) {
                    send.as_mut().take_output().transpose()?;
                }
            }
            let answers = async {
                for send in &mut sends {
                    send.as_mut().await;
                    send.as_mut().take_output().transpose()?;
                }
                anyhow::Ok(())
            };
            let (sent, last) = join(answers, last).await;
            // The first error is the cause of any others.
            sent.and_then(|()| Ok(last?))
        })
    }
}

fn values<'p>(params: Params<'p>) -> Result<Vec<Value<'p>>> {
    params.iter().map(|param| param.to_value()).collect()
}

fn owned_values(params: Params<'_>) -> Result<Vec<Value<'static>>> {
    Ok(values(params)?.into_iter().map(Value::into_owned).collect())
}

impl Db for Session<'_> {
    fn query(
        &self,
        sql: &str,
        params: Params<'_>,
        each: &mut dyn FnMut(&dyn Row) -> Result<()>,
    ) -> Result<()> {
        let (connection, statement) = (self.connection, self.connection.prepare(sql, None)?);
        let rows = self.send(connection.client().query_raw(&statement.single, values(params)?))?;
        let mut rows = pin!(rows);
        while let Some(row) = connection.wait(rows.try_next())? {
            each(&row)?;
        }
        Ok(())
    }

    fn execute(&self, sql: &str, params: Params<'_>) -> Result<u64> {
        let statement = self.connection.prepare(sql, None)?;
        self.send(self.connection.client().execute_raw(&statement.single, values(params)?))
    }

    fn defer(&self, run: RunSeq, sql: &str, params: Params<'_>) -> Result<()> {
        self.queue(run, self.connection.prepare(sql, None)?, params)
    }

    fn write_row(&self, run: RunSeq, write: &RowWrite, params: Params<'_>) -> Result<()> {
        self.queue(run, self.connection.prepare(write.for_one_row(), Some(write))?, params)
    }

    fn assume(&self, run: RunSeq, params: Params<'_>) -> Result<()> {
        match &mut *self.opening.borrow_mut() {
            Some(opening) if self.pipeline.borrow().is_empty() => {
                opening.assume = Some(owned_values(params)?);
                return Ok(());
            }
            _ => {}
        }
        self.defer(run, ASSUME, params)
    }

    fn lock(&self, rows: &str, params: Params<'_>) -> Result<()> {
        self.defer(ALL_RUNS, &format!("SELECT 1 FROM {rows} FOR UPDATE"), params)
    }

    /// The settings of the connection leave the planner no choice but an index.
    fn indexed_by(&self, _: &str) -> String {
        String::new()
    }

    fn is_among(&self, parameter: usize) -> String {
        format!("= ANY (${parameter})")
    }

    fn lock_rows(&self) -> &'static str {
        "FOR UPDATE"
    }

    fn lock_free_rows(&self) -> &'static str {
        "FOR UPDATE SKIP LOCKED"
    }

    fn is_local(&self) -> bool {
        false
    }

    fn require(&self, need: Need) -> Result<()> {
        match need {
            Need::Snapshot if self.opening.borrow().is_some() || self.is_open.replace(true) => {
                Ok(())
            }
            Need::Snapshot => {
                self.defer(ALL_RUNS, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", params![])
            }
            Need::OnlyWriter => {
                self.wants_to_be_alone.set(true);
                if self.is_alone.get() { Ok(()) } else { Err(NotAlone.into()) }
            }
            Need::Time => {
                let sql = "SET LOCAL idle_in_transaction_session_timeout = 0";
                self.execute(sql, params![]).map(drop)
            }
        }
    }

    fn notify_workers(&self) {
        self.has_news.set(true);
    }

    fn is_alive(&self, worker: &WorkerId) -> Result<bool> {
        liveness::is_alive(self.server, self, worker)
    }

    fn may_wake(&self, worker: &WorkerId) -> Result<bool> {
        liveness::may_wake(self.server, self, worker)
    }

    fn live_workers(&self) -> Result<Vec<(WorkerId, Option<Duration>)>> {
        liveness::live_workers(self.server, self)
    }

    fn count_on_from(&self, table: &str, seq: i64) -> Result<()> {
        let sql = "SELECT setval(pg_get_serial_sequence($1, 'seq'), $2)";
        self.execute(sql, params![table, seq]).map(drop)
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if self.is_open.get() {
            self.connection.run("ROLLBACK").ok();
        }
    }
}
