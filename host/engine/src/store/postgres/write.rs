//! Commits, across lost connections, deadlocks and frozen workers.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use stepwell_rules::base::Timestamp;

use super::connection::{Connection, IDLE_LIMIT};
use super::fault::{Fault, Outage};
use super::server::Server;
use super::session::Session;
use crate::store::sql::{
    Db, HEALTHY_COMMIT, Work, WriteConnection, WriteError, params, patience_until,
};

/// How long a lock is waited for. By then the server has ended any frozen worker's transaction.
const LOCK_PATIENCE: Duration = IDLE_LIMIT.saturating_mul(2);
/// How often a transaction may lose a race before that is an error.
const RACES: u32 = 20;

pub struct PostgresWriteConnection {
    server: Arc<Server>,
    connection: Option<Connection>,
    /// Its row in `writers`.
    id: i64,
    /// That of its latest transaction.
    number: i64,
    /// Whether that one needed to be the only writer, which makes it likely that the next will.
    is_alone: bool,
}

impl PostgresWriteConnection {
    pub fn new(server: Arc<Server>) -> Result<Self> {
        let id = getrandom::u64()?.cast_signed();
        Ok(Self { server, connection: None, id, number: 0, is_alone: false })
    }

    fn session(&mut self) -> Result<Session<'_>> {
        Ok(Session::new(&self.server, self.server.connect(&mut self.connection)?))
    }

    /// `is_in_doubt` is true for as long as a commit has been asked for, and its fate is unknown.
    fn attempt(
        &mut self,
        patience: Duration,
        work: Work<'_>,
        is_in_doubt: &mut bool,
    ) -> Result<()> {
        if *is_in_doubt && self.has_committed()? {
            return Ok(());
        }
        *is_in_doubt = false;
        self.number += 1;
        let (id, number, is_alone) = (self.id, self.number, self.is_alone);
        let session = self.session()?;
        let mut transact = || {
            session.begin(id, number, is_alone, patience)?;
            work(&session)?;
            session.commit(is_in_doubt)
        };
        let (result, wanted_to_be_alone) = (transact(), session.wants_to_be_alone.get());
        drop(session);
        self.is_alone = wanted_to_be_alone || (is_alone && result.is_err());
        result
    }

    /// The latest transaction has this row locked if it is still open, and is shut out if it is still
    /// on its way, so the answer is final. The question is itself a commit, so a yes holds on a
    /// synchronous standby too.
    fn has_committed(&mut self) -> Result<bool> {
        let (server, id, number) = (&*self.server, self.id, self.number);
        let (connection, limit) =
            (server.connect(&mut self.connection)?, server.address.patience());
        // The server must give up first, or each try would leave a session waiting there.
        let sql =
            "INSERT INTO writers SELECT $1, 0, now(), $3 FROM set_config('lock_timeout', $2, TRUE)
            ON CONFLICT (id) DO UPDATE SET at = now(), given_up = $3 RETURNING number";
        let (db, lock_timeout) =
            (Session::new(server, connection), (limit / 2).as_millis().to_string());
        let latest = connection
            .promptly(limit, || <dyn Db>::one::<i64>(&db, sql, params![id, lock_timeout, number]));
        Ok(latest? == number)
    }

    /// Ends the writes whose clients have gone silent. Only those of the same role can be.
    fn evict(&mut self) -> Result<u64> {
        let sql = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                   WHERE datname = current_database() AND wait_event_type = 'Client'
                     AND state_change < clock_timestamp() - $1::bigint * interval '1 ms'
                     AND pid IN (SELECT pid FROM pg_locks
                                 WHERE locktype = 'advisory' AND objid = 1398034519 AND granted)";
        self.session()?.execute(sql, params![HEALTHY_COMMIT.as_millis() as u64])
    }
}

impl WriteConnection for PostgresWriteConnection {
    fn write(&mut self, deadline: Option<Timestamp>, work: Work<'_>) -> Result<(), WriteError> {
        if self.number == 0 && self.connection.is_none() {
            // A `pause` is stored sooner if the next connection is opened after it.
            self.connection = self.server.readers.iter().find_map(|idle| idle.try_lock()?.take());
        }
        let (mut outage, mut races, mut is_in_doubt) = (Outage::default(), 0, false);
        let mut patience = deadline.map_or(LOCK_PATIENCE, patience_until).min(LOCK_PATIENCE);
        loop {
            let Err(error) = self.attempt(patience, work, &mut is_in_doubt) else { return Ok(()) };
            let explained = self.server.explain(&error).to_string();
            let fault = Fault::of(&error);
            if fault == Fault::Blocked && (is_in_doubt || patience == LOCK_PATIENCE) {
                // The lock's holder may be waiting for a standby that has been promoted.
                self.connection.iter().for_each(Connection::suspect_host);
            }
            match fault {
                _ if is_in_doubt => {
                    self.connection = None;
                    // A worker would make the commit again, so it must learn what came of this one.
                    if !outage.wait(&explained) && self.server.pulse.lock().workers == 0 {
                        let unknown =
                            "the last change may have been stored, so look before you repeat it";
                        return Err(WriteError::Unavailable(format!("{explained}; {unknown}")));
                    }
                }
                Fault::Lost => {
                    self.connection = None;
                    if !outage.wait(&explained) {
                        return Err(WriteError::Unavailable(explained));
                    }
                }
                Fault::Race if races < RACES => races += 1,
                Fault::Blocked if self.evict().is_ok_and(|evicted| evicted > 0) => {
                    tracing::warn!("ended the transaction of a worker that had gone silent in it");
                }
                Fault::Blocked if patience < LOCK_PATIENCE => patience = LOCK_PATIENCE,
                Fault::Blocked | Fault::Refused => {
                    self.connection = None;
                    return Err(WriteError::Unavailable(explained));
                }
                Fault::NoRoom => return Err(WriteError::Full(explained)),
                _ => return Err(WriteError::Rejected(explained)),
            }
        }
    }
}
