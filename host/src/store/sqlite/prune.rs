//! Deleting final runs, in transactions that are each short.
//!
//! A run disappears at once, when its row moves from `runs` to `pruned`. Its other rows follow, so
//! a prune that is killed leaves only garbage, which the next one collects.

use anyhow::Result;
use rusqlite::{Connection, params};

use super::read::{RunSeq, rows};
use super::write::put_act;
use super::writer::Writer;
use crate::base::Timestamp;
use crate::run::Act;
use crate::store::Pruned;

/// Rows or pages that one transaction removes.
const CHUNK: usize = 2000;
/// Each table that has rows of runs, with its key.
const TABLES: [(&str, &str); 14] = [
    ("rounds", "run, step, round"),
    ("effects", "rowid"),
    ("logs", "rowid"),
    ("steps", "rowid"),
    ("step_inputs", "rowid"),
    ("past_inputs", "rowid"),
    ("acts", "rowid"),
    ("mail", "rowid"),
    ("mail_ids", "run, id"),
    ("leases", "rowid"),
    ("run_meters", "run, grant_name"),
    ("lane_rules", "lane, run"),
    ("past_plans", "run, plan"),
    ("run_data", "rowid"),
];

pub async fn prune(writer: &Writer, ended_before: Timestamp, act: Act) -> Result<Pruned> {
    let mut pruned = Pruned::default();
    writer.write(move |db| put_act(db, None, &act)).await?;
    loop {
        let condemned = writer.write(move |db| condemn(db, ended_before)).await?;
        while writer.write(collect).await? {}
        pruned.runs += condemned as u64;
        if condemned < CHUNK {
            break;
        }
    }
    pruned.plugins = writer.write(drop_unused).await? as u64;
    while let freed @ 1.. = writer.write(shrink).await? {
        pruned.freed_bytes += freed;
    }
    Ok(pruned)
}

fn condemn(db: &Connection, ended_before: Timestamp) -> Result<usize> {
    let sql = "DELETE FROM runs WHERE seq IN (
                   SELECT seq FROM runs WHERE status IN ('done', 'cancelled') AND ended_at <= ? LIMIT ?
               ) RETURNING seq";
    let condemned: Vec<RunSeq> = rows(db, sql, params![ended_before, CHUNK], |row| row.get(0))?;
    for run in &condemned {
        db.prepare_cached("INSERT INTO pruned VALUES (?)")?.execute([run])?;
    }
    Ok(condemned.len())
}

/// Deletes some rows of pruned runs, and says whether there may be more.
fn collect(db: &Connection) -> Result<bool> {
    for (table, key) in TABLES {
        let sql = format!(
            "DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {table} WHERE run IN pruned LIMIT ?)"
        );
        if db.prepare_cached(&sql)?.execute([CHUNK])? > 0 {
            return Ok(true);
        }
    }
    db.execute("DELETE FROM pruned", [])?;
    Ok(false)
}

/// Says how many plugins went.
fn drop_unused(db: &Connection) -> Result<usize> {
    db.execute("DELETE FROM plans WHERE hash NOT IN (SELECT plan FROM run_data UNION SELECT plan FROM past_plans)", [])?;
    db.execute("DELETE FROM plan_lanes WHERE plan NOT IN (SELECT hash FROM plans)", [])?;
    db.execute("DELETE FROM plan_plugins WHERE plan NOT IN (SELECT hash FROM plans)", [])?;
    Ok(db.execute("DELETE FROM plugins WHERE hash NOT IN (SELECT plugin FROM plan_plugins)", [])?)
}

/// Cuts some free pages off the file, and says how many bytes those were.
fn shrink(db: &Connection) -> Result<u64> {
    // The pragma frees one page for each row that is read from it.
    let pages = rows(db, &format!("PRAGMA incremental_vacuum({CHUNK})"), [], |_| Ok(()))?.len();
    let page_size: u64 = db.pragma_query_value(None, "page_size", |row| row.get(0))?;
    Ok(pages as u64 * page_size)
}
