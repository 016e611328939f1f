//! Deleting final runs, in transactions that are each short and small, so that they hold up nobody
//! and fit on a disk that is full.
//!
//! A run disappears at once, when its row moves from `runs` to `pruned`. Its other rows follow, so
//! a prune that is killed leaves only garbage, which the next one collects.

use std::time::{Duration, Instant};

use anyhow::Result;
use stepwell_rules::base::Timestamp;
use stepwell_rules::run::Act;
use stepwell_sandbox::clock;

use super::acts::put_act;
use super::db::{Need, params};
use super::hide::{RUNS, hide_runs};
use super::keys;
use super::tx::Tx;
use super::writer::WriteOptions;
use super::{Connections, create, tables};
use crate::store::Pruned;

/// Rows that one statement deletes. Each may hold a large value.
const ROWS: u64 = 64;
/// After this long a transaction begins no further statement.
const TIME: Duration = Duration::from_millis(20);

impl Connections {
    pub(super) async fn prune_all(&self, ended_before: Timestamp, act: Act) -> Result<Pruned> {
        const IS_OLD: &str = "status IN ('done', 'cancelled') AND ended_at <= $1";

        let (options, mut pruned) = (WriteOptions::default, Pruned::default());
        self.write_with_reserve(options(), move |tx| put_act(tx.db, None, &act)).await?;
        self.discard_batches(self.read(create::dead_batches).await?).await?;
        loop {
            let condemned = self
                .write_with_reserve(options(), move |tx| hide_runs(tx, IS_OLD, &ended_before))
                .await?;
            while self.write_with_reserve(options(), collect).await? {}
            pruned.runs += condemned;
            if condemned < RUNS {
                break;
            }
        }
        pruned.plugins = self.write_with_reserve(options(), drop_unused).await?;
        let reclaim = || {
            let database = self.database.clone();
            self.write_with_reserve(options(), move |tx| database.reclaim(tx.db))
        };
        while let freed @ 1.. = reclaim().await? {
            pruned.freed_bytes += freed;
        }
        self.ask(|database| database.tidy()).await.map(|()| pruned)
    }
}

/// Deletes some rows of pruned runs, and says whether there may be more.
fn collect(&mut Tx { db, .. }: &mut Tx<'_>) -> Result<bool> {
    db.require(Need::OnlyWriter)?;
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
    db.require(Need::OnlyWriter)?;
    let delete = |rows: &str| db.execute(&format!("DELETE FROM {rows}"), params![]);
    delete(
        "plans WHERE NOT EXISTS (SELECT 1 FROM run_data WHERE plan = hash)
               AND hash NOT IN (SELECT plan FROM past_plans UNION SELECT plan FROM schedules)",
    )?;
    let now = clock::now();
    db.execute("DELETE FROM holds WHERE until <= $1", params![now])?;
    db.execute("DELETE FROM rate_sends WHERE leaves_at <= $1", params![now])?;
    keys::expire_with_pruned_runs(db)?;
    db.execute("DELETE FROM taken_keys WHERE expires_at <= $1", params![now])?;
    delete("plan_lanes WHERE plan NOT IN (SELECT hash FROM plans)")?;
    delete("plan_plugins WHERE plan NOT IN (SELECT hash FROM plans)")?;
    delete("plugins WHERE hash NOT IN (SELECT plugin FROM plan_plugins)")
}
