//! The shared statements, on a SQLite connection.

use std::cell::{Cell, OnceCell};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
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
        let numbers = parameter_numbers(sql);
        ensure!(
            numbers.len() == statement.parameter_count(),
            "a statement has a `$` that is no parameter"
        );
        for (slot, number) in (1..).zip(numbers) {
            let param =
                params.get(number.wrapping_sub(1)).context("a statement lacks a parameter")?;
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

/// To SQLite `$N` is a name, and it gives names their slots in the order in which they first come.
/// Asking it for each slot's name takes quadratic time.
fn parameter_numbers(sql: &str) -> Vec<usize> {
    let (mut numbers, mut highest) = (Vec::with_capacity(64), 0);
    for start in memchr::memchr_iter(b'$', sql.as_bytes()) {
        let digits = sql.as_bytes()[start + 1..].iter().take_while(|byte| byte.is_ascii_digit());
        let number = digits.fold(0, |number, digit| 10 * number + usize::from(digit - b'0'));
        if number > highest || !numbers.contains(&number) {
            numbers.push(number);
            highest = highest.max(number);
        }
    }
    numbers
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
            each(&NamedRow { row, names: OnceCell::new() })?;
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

/// A record looks each of its columns up by name, so SQLite is asked for the names only once.
struct NamedRow<'a> {
    row: &'a rusqlite::Row<'a>,
    names: OnceCell<Vec<&'a str>>,
}

impl NamedRow<'_> {
    fn names(&self) -> &[&str] {
        self.names.get_or_init(|| self.row.as_ref().column_names().collect())
    }
}

impl Row for NamedRow<'_> {
    fn name(&self, index: usize) -> Option<&str> {
        self.names().get(index).copied()
    }

    fn position(&self, column: &str) -> Option<usize> {
        self.names().iter().position(|&name| name == column)
    }

    fn cell(&self, index: usize) -> Result<Value<'_>> {
        let damaged = |_| Damaged(self.name(index).unwrap_or_default().to_owned());
        Ok(match self.row.get_ref(index)? {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => Value::Integer(number),
            ValueRef::Real(number) => Value::Real(number),
            ValueRef::Text(text) => Value::Text(str::from_utf8(text).map_err(damaged)?.into()),
            ValueRef::Blob(blob) => Value::Blob(blob.into()),
        })
    }
}
