//! The shared statements, on a PostgreSQL connection.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::{join, maybe_done};
use futures_util::{FutureExt, TryStreamExt};
use stepwell_rules::run::WorkerId;

use super::connection::{Connection, Prepared};
use super::fault::{self, NotAlone};
use super::pipeline::Pipeline;
use super::server::Server;
use super::{liveness, schema};
use crate::store::sql::{ALL_RUNS, Db, Need, Params, Row, RowWrite, RunSeq, Value, params};

/// Rolls back whatever is left open when it is dropped.
pub struct Session<'a> {
    server: &'a Server,
    connection: &'a Connection,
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
        self.is_open.set(true);
        self.is_alone.set(is_alone);
        self.defer(ALL_RUNS, "BEGIN", params![])?;
        let sql = "SELECT enter($1, $2, $3, $4, $5)";
        self.defer(ALL_RUNS, sql, params![format, writer, number, is_alone, patience])
    }

    /// Sends the commit right behind all that was deferred. `is_in_doubt` is set for as long as it
    /// may have taken effect.
    pub fn commit(&self, is_in_doubt: &mut bool) -> Result<()> {
        if self.has_news.get() {
            self.defer(ALL_RUNS, "NOTIFY stepwell", params![])?;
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
        // A primary whose synchronous standby has been promoted would never answer.
        connection.promptly(self.server.address.patience(), || connection.wait(answer))
    }

    fn queue(&self, run: RunSeq, statement: Arc<Prepared>, params: Params<'_>) -> Result<()> {
        let row = values(params)?.into_iter().map(Value::into_owned).collect();
        self.pipeline.borrow_mut().add(run, statement, row);
        let is_full = self.pipeline.borrow().is_full();
        if is_full { self.send(async { Ok(()) }) } else { Ok(()) }
    }

    /// Sends the pipeline and then `last`, without waiting in between.
    fn send<T>(&self, last: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
        let (connection, mut sends) = (self.connection, Vec::new());
        for batch in self.pipeline.take().into_batches() {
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

    fn defer_or_restart(&self, run: RunSeq, sql: &str, params: Params<'_>) -> Result<()> {
        let sql = format!(
            "WITH changed AS ({sql} RETURNING 1) SELECT restart() WHERE NOT EXISTS (SELECT 1 FROM changed)"
        );
        self.defer(run, &sql, params)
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
            Need::Snapshot if self.is_open.replace(true) => Ok(()),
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
