//! Plans and plugins, which are kept by their hashes and never change.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use parking_lot::Mutex;
use stepwell_rules::base::Digest;
use stepwell_rules::plan::Plan;

use super::db::{ALL_RUNS, Db, Params, params};
use super::row_write::RowWrite;

/// How many plans stay parsed.
const REMEMBERED: usize = 16;

/// The plans that were loaded last. Most runs share theirs with many others.
#[derive(Default)]
pub struct Plans(Mutex<VecDeque<(Digest, Arc<Plan>)>>);

impl Plans {
    pub fn load(&self, db: &dyn Db, hash: Digest) -> Result<Arc<Plan>> {
        if let Some((_, plan)) = self.0.lock().iter().find(|(known, _)| *known == hash) {
            return Ok(plan.clone());
        }
        let json = db
            .optional::<String>("SELECT json FROM plans WHERE hash = $1", params![hash])?
            .filter(|json| Digest::of(json) == hash)
            .context("the run's plan is missing or damaged")?;
        let plan: Arc<Plan> =
            serde_json::from_str(&json).context("the run's plan cannot be read")?;
        let mut remembered = self.0.lock();
        remembered.truncate(REMEMBERED - 1);
        remembered.push_front((hash, plan.clone()));
        Ok(plan)
    }
}

pub fn keep(db: &dyn Db, plan: &Plan, plugins: &[(Digest, Bytes)]) -> Result<Digest> {
    let json = serde_json::to_string(plan)?;
    let hash = Digest::of(&json);
    if db.exists("SELECT 1 FROM plans WHERE hash = $1", params![hash])? {
        return Ok(hash);
    }
    let insert = |table: &str, params: Params<'_>| {
        db.write_row(ALL_RUNS, &RowWrite::insert_if_absent(table, 2), params)
    };
    insert("plans", params![hash, json])?;
    for (plugin, bytes) in plugins {
        if !db.exists("SELECT 1 FROM plugins WHERE hash = $1", params![plugin])? {
            insert("plugins", params![plugin, bytes])?;
        }
    }
    plan.plugins.values().try_for_each(|plugin| insert("plan_plugins", params![hash, plugin]))?;
    plan.lanes().try_for_each(|lane| insert("plan_lanes", params![lane, hash]))?;
    Ok(hash)
}

pub fn plugin(db: &dyn Db, hash: Digest) -> Result<Bytes> {
    db.optional::<Bytes>("SELECT bytes FROM plugins WHERE hash = $1", params![hash])?
        .filter(|bytes| Digest::of(bytes) == hash)
        .with_context(|| format!("the plugin {hash} is missing or damaged"))
}
