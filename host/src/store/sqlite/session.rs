//! The shared statements, on a SQLite connection.

use std::borrow::Cow;
use std::cell::Cell;
use std::time::Duration;

use anyhow::Result;
use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection};

use crate::run::WorkerId;
use crate::store::roster::Roster;
use crate::store::sql::{Damaged, Db, Need, Params, Row, Value, params};

/// Rolls back whatever is left open when it is dropped.
pub struct Session<'a> {
    connection: &'a Connection,
    roster: &'a Roster,
    pub has_summoned: Cell<bool>,
}

impl<'a> Session<'a> {
    pub fn new(connection: &'a Connection, roster: &'a Roster) -> Self {
        Self { connection, roster, has_summoned: Cell::new(false) }
    }

    fn bind(&self, sql: &str, params: Params<'_>) -> Result<CachedStatement<'_>> {
        let mut statement = self.connection.prepare_cached(&translate(sql))?;
        for (param, slot) in params.iter().zip(1..) {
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

/// A writer has the whole database, so it locks no rows.
fn translate(sql: &str) -> Cow<'_, str> {
    let sql = sql.strip_suffix(" SKIP LOCKED").unwrap_or(sql);
    let sql = sql.strip_suffix("FOR UPDATE").unwrap_or(sql);
    match sql.contains("= ANY (?)") {
        true => sql.replace("= ANY (?)", "IN (SELECT value FROM json_each(?))").into(),
        false => sql.into(),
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

    fn is_local(&self) -> bool {
        true
    }

    fn require(&self, need: Need) -> Result<()> {
        if need == Need::OneMoment && self.connection.is_autocommit() {
            self.execute("BEGIN", params![])?;
        }
        Ok(())
    }

    fn summon(&self) {
        self.has_summoned.set(true);
    }

    fn is_alive(&self, worker: &WorkerId) -> Result<bool> {
        Ok(self.roster.is_alive(worker)? == Some(true))
    }

    fn live_workers(&self) -> Result<Vec<(WorkerId, Option<Duration>)>> {
        Ok(self.roster.living().map(|worker| (worker, None)).collect())
    }

    /// Any other table counts on from its highest row.
    fn count_on_from(&self, table: &str, seq: i64) -> Result<()> {
        if table == "runs" {
            self.execute("DELETE FROM sqlite_sequence WHERE name = ?", params![table])?;
            self.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", params![table, seq])?;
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
