//! Brings a database to the current format.

use anyhow::{Result, ensure};

use super::connection::Connection;
use crate::store::sql::{self, Db, params};

/// Each takes a store from the format of its index to the next.
const MIGRATIONS: [&str; 2] = [include_str!("format1.sql"), include_str!("format2.sql")];
pub const FORMAT: usize = MIGRATIONS.len();

/// Creates or upgrades the schema, and refuses a database that this version does not know.
pub fn migrate(connection: &Connection, db: &dyn Db) -> Result<()> {
    if format_of(db)? == FORMAT {
        return Ok(());
    }
    let encoding: String = db.one("SELECT current_setting('server_encoding')", params![])?;
    ensure!(
        encoding == "UTF8",
        "its encoding is {encoding}; make one with `createdb --encoding UTF8`"
    );
    // Taken before the transaction, which then sees all that an earlier holder has made. It keeps
    // out every writer, and whoever else would migrate.
    connection.run("SELECT pg_advisory_lock(1398034519)")?;
    let pending = MIGRATIONS[format_of(db)?..].concat();
    // An administrator may have made the schema for a user who could not.
    let create =
        match db.exists("SELECT 1 FROM pg_namespace WHERE nspname = 'stepwell'", params![])? {
            true => "",
            false => "CREATE SCHEMA stepwell;",
        };
    connection
        .run(&format!("BEGIN; {create} {pending} UPDATE format SET number = {FORMAT}; COMMIT"))?;
    connection.run("SELECT pg_advisory_unlock(1398034519)")
}

pub fn format_of(db: &dyn Db) -> Result<usize> {
    let sql = "SELECT count(*), count(*) FILTER (WHERE tablename = 'format') FROM pg_tables
               WHERE schemaname = 'stepwell'";
    let (tables, is_marked): (u64, bool) = db.one(sql, params![])?;
    if tables == 0 {
        return Ok(0);
    }
    ensure!(is_marked, "its schema `stepwell` belongs to another program; use another database");
    sql::check_format(db.one("SELECT number FROM stepwell.format", params![])?, FORMAT)
}
