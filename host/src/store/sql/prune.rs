//! Deleting final runs, in transactions that are each short and small, so that they hold up nobody
//! and fit on a disk that is full.
//!
//! A run disappears at once, when its row moves from `runs` to `pruned`. Its other rows follow, so
//! a prune that is killed leaves only garbage, which the next one collects.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::db::{ALL_RUNS, Need, RunSeq, params};
use super::tx::Tx;
use super::value::ToValue;
use super::writer::Terms;
use super::{Sql, create, tables, write};
use crate::base::Timestamp;
use crate::run::Act;
use crate::store::Pruned;

/// Runs that go together.
const RUNS: u64 = 200;
/// Rows that one statement deletes. Each may hold a large value.
const ROWS: u64 = 64;
/// After this long a transaction begins no further statement.
const TIME: Duration = Duration::from_millis(20);

impl Sql {
    pub(super) async fn prune_all(&self, ended_before: Timestamp, act: Act) -> Result<Pruned> {
        const IS_OLD: &str = "status IN ('done', 'cancelled') AND ended_at <= ?";

        let (terms, mut pruned) = (Terms::default(), Pruned::default());
        self.write_with_reserve(terms, move |tx| write::put_act(tx.db, None, &act)).await?;
        self.discard_batches(self.read(create::dead_batches).await?).await?;
        loop {
            let condemned = self
                .write_with_reserve(terms, move |tx| condemn(tx, IS_OLD, &ended_before))
                .await?;
            while self.write_with_reserve(terms, collect).await? {}
            pruned.runs += condemned;
            if condemned < RUNS {
                break;
            }
        }
        pruned.plugins = self.write_with_reserve(terms, drop_unused).await?;
        let reclaim = || {
            let engine = self.engine.clone();
            self.write_with_reserve(terms, move |tx| engine.reclaim(tx.db))
        };
        while let freed @ 1.. = reclaim().await? {
            pruned.freed_bytes += freed;
        }
        self.ask(|engine| engine.tidy()).await.map(|()| pruned)
    }
}

/// Takes some of the runs that meet a condition out of sight, and says how many.
pub fn condemn(tx: &mut Tx<'_>, condition: &str, value: &dyn ToValue) -> Result<u64> {
    tx.db.require(Need::Solitude)?;
    let sql = format!(
        "DELETE FROM runs WHERE seq IN (SELECT seq FROM runs WHERE {condition} LIMIT ?) RETURNING seq"
    );
    let condemned: Vec<RunSeq> = tx.db.all(&sql, params![value, RUNS])?;
    for &run in &condemned {
        tx.forget(run);
        tx.db.defer(ALL_RUNS, "INSERT INTO pruned VALUES (?)", params![run])?;
    }
    Ok(condemned.len() as u64)
}

/// Deletes some rows of pruned runs, and says whether there may be more.
fn collect(&mut Tx { db, .. }: &mut Tx<'_>) -> Result<bool> {
    db.require(Need::Solitude)?;
    let (since, runs) =
        (Instant::now(), format!("SELECT run FROM pruned ORDER BY run LIMIT {RUNS}"));
    for (table, key) in tables::OF_RUNS {
        let sql = format!(
            "DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {table} WHERE run IN ({runs}) LIMIT {ROWS})"
        );
        while db.execute(&sql, params![])? > 0 {
            if since.elapsed() > TIME {
                return Ok(true);
            }
        }
    }
    Ok(db.execute(&format!("DELETE FROM pruned WHERE run IN ({runs})"), params![])? == RUNS)
}

/// Says how many plugins went.
fn drop_unused(&mut Tx { db, .. }: &mut Tx<'_>) -> Result<u64> {
    db.require(Need::Solitude)?;
    let delete = |rows: &str| db.execute(&format!("DELETE FROM {rows}"), params![]);
    delete(
        "plans WHERE NOT EXISTS (SELECT 1 FROM run_data WHERE plan = hash)
               AND hash NOT IN (SELECT plan FROM past_plans)",
    )?;
    delete("plan_lanes WHERE plan NOT IN (SELECT hash FROM plans)")?;
    delete("plan_plugins WHERE plan NOT IN (SELECT hash FROM plans)")?;
    delete("plugins WHERE hash NOT IN (SELECT plugin FROM plan_plugins)")
}
