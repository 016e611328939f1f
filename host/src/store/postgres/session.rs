//! The shared statements, on a PostgreSQL connection.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::{join, maybe_done};
use futures_util::{FutureExt, TryStreamExt};

use super::connection::Connection;
use super::outbox::Outbox;
use super::{Server, liveness};
use crate::run::WorkerId;
use crate::store::sql::{ALL_RUNS, Db, Need, Params, Row, RunSeq, Value, params};

/// Rolls back whatever is left open when it is dropped.
pub struct Session<'a> {
    server: &'a Server,
    connection: &'a Connection,
    outbox: RefCell<Outbox>,
    is_open: Cell<bool>,
    is_alone: Cell<bool>,
    pub wants_solitude: Cell<bool>,
    has_summoned: Cell<bool>,
}

/// A transaction that began beside others has turned out to need [`Need::Solitude`].
#[derive(Debug, thiserror::Error)]
#[error("the transaction must begin again, alone")]
pub struct NotAlone;

impl<'a> Session<'a> {
    pub fn new(server: &'a Server, connection: &'a Connection) -> Self {
        Self {
            server,
            connection,
            outbox: RefCell::default(),
            is_open: Cell::new(false),
            is_alone: Cell::new(false),
            wants_solitude: Cell::new(false),
            has_summoned: Cell::new(false),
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
        let (format, patience) = (super::schema::FORMAT, patience.as_millis() as u64);
        self.is_open.set(true);
        self.is_alone.set(is_alone);
        self.defer(ALL_RUNS, "BEGIN", params![])?;
        let sql = "SELECT enter(?, ?, ?, ?, ?)";
        self.defer(ALL_RUNS, sql, params![format, writer, number, is_alone, patience])
    }

    /// Has all that was deferred executed. Only the commit is left to fail then.
    pub fn finish(&self) -> Result<()> {
        if self.has_summoned.get() {
            self.defer(ALL_RUNS, "NOTIFY stepwell", params![])?;
        }
        self.send(async { Ok(()) })
    }

    /// A primary whose synchronous standby has been promoted would never answer.
    pub fn commit(&self) -> Result<()> {
        self.is_open.set(false);
        self.connection.promptly(self.server.address.patience(), || self.connection.run("COMMIT"))
    }

    /// Sends the outbox and then `last`, without waiting in between.
    fn send<T>(&self, last: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
        let (connection, mut sends) = (self.connection, Vec::new());
        for parcel in self.outbox.take().into_parcels() {
            let statement = match parcel.rows.len() {
                1 => parcel.statement.single.clone(),
                _ => connection.prepare_bulk(&parcel.statement)?,
            };
            sends.push(async move {
                connection.client().execute_raw(&statement, parcel.into_params()).await
            });
        }
        connection.wait(async {
            // Each is sent when it is first polled, so this is what keeps them in order.
            let mut sends: Vec<_> =
                sends.into_iter().map(|send| Box::pin(maybe_done(send))).collect();
            for send in &mut sends {
                send.now_or_never();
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
        let (connection, statement) = (self.connection, self.connection.prepare(sql)?);
        let rows = self.send(connection.client().query_raw(&statement.single, values(params)?))?;
        let mut rows = pin!(rows);
        while let Some(row) = connection.wait(rows.try_next())? {
            each(&row)?;
        }
        Ok(())
    }

    fn execute(&self, sql: &str, params: Params<'_>) -> Result<u64> {
        let statement = self.connection.prepare(sql)?;
        self.send(self.connection.client().execute_raw(&statement.single, values(params)?))
    }

    fn defer(&self, run: RunSeq, sql: &str, params: Params<'_>) -> Result<()> {
        let row = values(params)?.into_iter().map(Value::into_owned).collect();
        self.outbox.borrow_mut().add(run, self.connection.prepare(sql)?, row);
        let is_full = self.outbox.borrow().is_full();
        if is_full { self.send(async { Ok(()) }) } else { Ok(()) }
    }

    fn is_local(&self) -> bool {
        false
    }

    fn require(&self, need: Need) -> Result<()> {
        match need {
            Need::OneMoment if self.is_open.replace(true) => Ok(()),
            Need::OneMoment => {
                self.defer(ALL_RUNS, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", params![])
            }
            Need::Solitude => {
                self.wants_solitude.set(true);
                if self.is_alone.get() { Ok(()) } else { Err(NotAlone.into()) }
            }
            Need::Time => {
                let sql = "SET LOCAL idle_in_transaction_session_timeout = 0";
                self.execute(sql, params![]).map(drop)
            }
        }
    }

    fn summon(&self) {
        self.has_summoned.set(true);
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
        let sql = "SELECT setval(pg_get_serial_sequence(?, 'seq'), ?)";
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
