//! The shared statements, on a SQLite connection.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result};
use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection};
use stepwell_rules::run::WorkerId;

use crate::store::sql::{Damaged, Db, Need, Params, Row, Value, params};
use crate::store::worker_locks::WorkerLocks;

/// Rolls back whatever is left open when it is dropped.
pub struct Session<'a> {
    connection: &'a Connection,
    locks: &'a WorkerLocks,
    pub has_news: Cell<bool>,
}

impl<'a> Session<'a> {
    pub fn new(connection: &'a Connection, locks: &'a WorkerLocks) -> Self {
        Self { connection, locks, has_news: Cell::new(false) }
    }

    fn bind(&self, sql: &str, params: Params<'_>) -> Result<CachedStatement<'_>> {
        let mut statement = self.connection.prepare_cached(sql)?;
        // To SQLite `$N` is a name, and it numbers names in the order in which they come.
        for slot in 1..=statement.parameter_count() {
            let number =
                statement.parameter_name(slot).and_then(|name| name[1..].parse::<usize>().ok());
            let param = number
                .and_then(|number| params.get(number.checked_sub(1)?))
                .context("a statement lacks a parameter")?;
            match param.to_value()? {
                Value::Null => statement.raw_bind_parameter(slot, ValueRef::Null),
                Value::Integer(number) => statement.raw_bind_parameter(slot, number),
                Value::Real(number) => statement.raw_bind_parameter(slot, number),
                Value::Text(text) => statement.raw_bind_parameter(slot, text),
                Value::Blob(blob) => statement.raw_bind_parameter(slot, blob),
                Value::List(items) => {
                    let texts: Vec<_> = items.iter().map(Value::as_text).collect();
                    statement.raw_bind_parameter(slot, serde_json::to_string(&texts)?)
                }
            }?;
        }
        Ok(statement)
    }
}

impl Db for Session<'_> {
    fn query(
        &self,
        sql: &str,
        params: Params<'_>,
        each: &mut dyn FnMut(&dyn Row) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.bind(sql, params)?;
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            each(row)?;
        }
        Ok(())
    }

    fn execute(&self, sql: &str, params: Params<'_>) -> Result<u64> {
        Ok(self.bind(sql, params)?.raw_execute()? as u64)
    }

    fn indexed_by(&self, index: &str) -> String {
        format!("INDEXED BY {index}")
    }

    fn is_among(&self, parameter: usize) -> String {
        format!("IN (SELECT value FROM json_each(${parameter}))")
    }

    /// A writer has the whole database.
    fn lock_rows(&self) -> &'static str {
        ""
    }

    fn lock_free_rows(&self) -> &'static str {
        ""
    }

    fn is_local(&self) -> bool {
        true
    }

    fn require(&self, need: Need) -> Result<()> {
        if need == Need::Snapshot && self.connection.is_autocommit() {
            self.execute("BEGIN", params![])?;
        }
        Ok(())
    }

    fn notify_workers(&self) {
        self.has_news.set(true);
    }

    fn is_alive(&self, worker: &WorkerId) -> Result<bool> {
        Ok(self.locks.is_alive(worker)? == Some(true))
    }

    fn live_workers(&self) -> Result<Vec<(WorkerId, Option<Duration>)>> {
        Ok(self.locks.living().map(|worker| (worker, None)).collect())
    }

    /// Any other table counts on from its highest row.
    fn count_on_from(&self, table: &str, seq: i64) -> Result<()> {
        if table == "runs" {
            self.execute("DELETE FROM sqlite_sequence WHERE name = $1", params![table])?;
            self.execute("INSERT INTO sqlite_sequence VALUES ($1, $2)", params![table, seq])?;
        }
        Ok(())
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if !self.connection.is_autocommit() {
            self.execute("ROLLBACK", params![]).ok();
        }
    }
}

impl Row for rusqlite::Row<'_> {
    fn name(&self, index: usize) -> Option<&str> {
        self.as_ref().column_name(index).ok()
    }

    fn cell(&self, index: usize) -> Result<Value<'_>> {
        let damaged = |_| Damaged(self.name(index).unwrap_or_default().to_owned());
        Ok(match self.get_ref(index)? {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => Value::Integer(number),
            ValueRef::Real(number) => Value::Real(number),
            ValueRef::Text(text) => Value::Text(str::from_utf8(text).map_err(damaged)?.into()),
            ValueRef::Blob(blob) => Value::Blob(blob.into()),
        })
    }
}
