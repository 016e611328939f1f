//! Creating runs, all or none.
//!
//! One long transaction would hold up every other process. So a large batch is stored in many short
//! ones, and its runs are hidden until the last of them closes the batch.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use bytes::Bytes;
use stepwell_rules::base::Digest;
use stepwell_rules::plan::Plan;
use stepwell_rules::run::{Act, RunId, Standing, WorkerId};

use super::acts::put_act;
use super::columns::unless_default;
use super::connections::Connections;
use super::db::{ALL_RUNS, Db, Need, RunSeq, params};
use super::hide::hide_runs;
use super::row_write::insert;
use super::{labels, plans};
use crate::store::{FIRST_EPOCH, NewRun};

/// What one transaction stores: bytes of inputs, and what each run costs besides.
const CHUNK_BYTES: usize = 2 << 20;
const RUN_BYTES: usize = 4 << 10;
/// How long a name that a hidden run has is left alone, before it is asked for again.
const NAME_RETRY: Duration = Duration::from_millis(50);

impl Connections {
    pub(super) async fn create_all(
        &self,
        plan: Arc<Plan>,
        plugins: Vec<(Digest, Bytes)>,
        runs: Vec<NewRun>,
    ) -> Result<bool> {
        let chunks = chunks_of(runs);
        let registration = if chunks.len() > 1 { Some(self.register().await?) } else { None };
        let batch = registration.as_ref().map(|registration| registration.id().clone());
        if let Some(batch) = batch.clone() {
            let sql = "INSERT INTO open_batches VALUES ($1, FALSE)";
            self.writer.write(move |tx| tx.db.execute(sql, params![batch])).await?;
        }
        let last = chunks.len().saturating_sub(1);
        for (index, chunk) in chunks.into_iter().enumerate() {
            let (plan, plugins, own) = (plan.clone(), plugins.clone(), batch.clone());
            let is_stored = self.writer.write(move |tx| {
                let is_stored = insert(tx.db, &plan, &plugins, &chunk, own.as_ref())?;
                own.iter().try_for_each(|batch| go_on(tx.db, batch, is_stored && index == last))?;
                Ok(is_stored)
            });
            if !is_stored.await? {
                self.discard_dead_batches(batch).await?;
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// After a conflict of names, drops the caller's batch and any whose process has died.
    async fn discard_dead_batches(&self, own: Option<WorkerId>) -> Result<()> {
        let (open, dead) = self.read(|db| Ok((open_batches(db)?, dead_batches(db)?))).await?;
        let is_contested = open.len() > dead.len() + usize::from(own.is_some());
        self.discard_batches(own.into_iter().chain(dead).collect()).await?;
        if is_contested {
            tokio::time::sleep(NAME_RETRY).await;
        }
        Ok(())
    }

    /// Deletes the runs of batches that will never be closed. `prune` collects their other rows.
    pub(super) async fn discard_batches(&self, batches: Vec<WorkerId>) -> Result<()> {
        for batch in batches.into_iter().map(Arc::new) {
            let discard = || {
                let batch = batch.clone();
                self.writer.write(move |tx| {
                    tx.db.require(Need::OnlyWriter)?;
                    let sql = "UPDATE open_batches SET abandoned = TRUE WHERE id = $1";
                    let is_open = tx.db.execute(sql, params![*batch])? > 0;
                    let has_more = is_open && hide_runs(tx, "batch = $1", &*batch)? > 0;
                    if !has_more {
                        tx.db.execute("DELETE FROM open_batches WHERE id = $1", params![*batch])?;
                    }
                    Ok(has_more)
                })
            };
            while discard().await? {}
        }
        Ok(())
    }
}

fn open_batches(db: &dyn Db) -> Result<Vec<WorkerId>> {
    db.all("SELECT id FROM open_batches", params![])
}

/// The open batches whose process has died.
pub fn dead_batches(db: &dyn Db) -> Result<Vec<WorkerId>> {
    let mut batches = open_batches(db)?;
    batches.retain(|batch| matches!(db.is_alive(batch), Ok(false)));
    Ok(batches)
}

fn chunks_of(runs: Vec<NewRun>) -> Vec<Vec<NewRun>> {
    let (mut chunks, mut bytes) = (Vec::<Vec<_>>::new(), 0);
    for run in runs {
        let own = run.input.as_str().len() + RUN_BYTES;
        bytes += own;
        match chunks.last_mut() {
            Some(chunk) if bytes <= CHUNK_BYTES => chunk.push(run),
            _ => {
                bytes = own;
                chunks.push(vec![run]);
            }
        }
    }
    chunks
}

/// Fails if another process has taken this one for dead, and is discarding its batch.
fn go_on(db: &dyn Db, batch: &WorkerId, closes: bool) -> Result<()> {
    let sql = match closes {
        true => "DELETE FROM open_batches WHERE id = $1 AND NOT abandoned",
        false => "UPDATE open_batches SET abandoned = FALSE WHERE id = $1 AND NOT abandoned",
    };
    ensure!(
        db.execute(sql, params![batch])? > 0,
        "this process stood still for so long that its batch was dropped; no run has started, so try again"
    );
    if closes {
        db.notify_workers();
    }
    Ok(())
}

fn insert(
    db: &dyn Db,
    plan: &Plan,
    plugins: &[(Digest, Bytes)],
    runs: &[NewRun],
    batch: Option<&WorkerId>,
) -> Result<bool> {
    let names: Vec<_> = runs.iter().filter_map(|run| run.name.as_ref()).collect();
    if !names.is_empty()
        && db
            .exists(&format!("SELECT 1 FROM runs WHERE name {}", db.is_among(1)), params![names])?
    {
        return Ok(false);
    }
    let plan = PlanRow { hash: plans::keep(db, plan, plugins)?, plan };
    insert_runs(db, &plan, runs, batch).map(|()| true)
}

/// A plan that the store has.
pub struct PlanRow<'a> {
    pub hash: Digest,
    pub plan: &'a Plan,
}

pub fn insert_runs(
    db: &dyn Db,
    plan: &PlanRow<'_>,
    runs: &[NewRun],
    batch: Option<&WorkerId>,
) -> Result<()> {
    let (plan_name, steps, plan) = (&plan.plan.name, plan.plan.steps.len(), plan.hash);
    for NewRun { id, name, standing, act: Act { at, .. }, .. } in runs {
        let reversed: String = id.to_string().chars().rev().collect();
        let Standing { status, awaits, owner, due_at, .. } = standing;
        const COLUMNS: &str = "runs (id, id_reversed, name, plan_name, created_at, changed_at,
            status, awaits, worker, epoch, due_at, steps, batch)";
        let values = params![
            id,
            reversed,
            name,
            plan_name,
            at,
            at,
            status,
            awaits,
            owner,
            FIRST_EPOCH,
            due_at,
            steps,
            batch
        ];
        insert!(db, ALL_RUNS, COLUMNS, values)?;
        due_at.filter(|_| batch.is_none()).inspect(|_| db.notify_workers());
    }
    let ids: Vec<_> = runs.iter().map(|run| run.id).collect();
    let created =
        db.all(&format!("SELECT id, seq FROM runs WHERE id {}", db.is_among(1)), params![ids])?;
    let created: HashMap<RunId, RunSeq> = created.into_iter().collect();
    for NewRun { id, input, labels, seed, act, traceparent, .. } in runs {
        let (run, own) = (created[id], unless_default(labels));
        const COLUMNS: &str = "run_data (run, plan, seed, input, labels, traceparent)";
        insert!(db, run, COLUMNS, params![run, plan, seed, input, own, traceparent])?;
        labels::add(db, run, labels)?;
        put_act(db, Some(run), act)?;
    }
    Ok(())
}
