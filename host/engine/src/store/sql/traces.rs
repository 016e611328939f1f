//! Turns commits into spans.

use anyhow::{Context, Result};
use stepwell_rules::run::RunId;
use stepwell_sandbox::clock;

use super::connections::Connections;
use super::db::{Db, params};
use super::plans::Plans;
use crate::store::{Commit, Receipt};
use crate::trace::{Ended, TracedRun, Tracer, span_named_by};

impl Connections {
    pub(super) async fn commit_traced(&self, commit: Commit, tracer: &Tracer) -> Result<Receipt> {
        let (id, ended) = (commit.run, Vec::from_iter(commit.changes.iter().filter_map(Ended::by)));
        let (now, receipt) = (clock::now(), self.commit(commit).await?);
        if receipt.applied && !ended.is_empty() {
            let plans = self.plans.clone();
            // The commit stands, whatever becomes of its spans.
            if let Ok(run) = self.read(move |db| traced_run(db, &plans, id)).await {
                let spans = ended.iter().filter_map(|ended| run.span(ended, receipt.status, now));
                spans.for_each(|span| tracer.add(span));
            }
        }
        Ok(receipt)
    }
}

fn traced_run(db: &dyn Db, plans: &Plans, id: RunId) -> Result<TracedRun> {
    let sql = "SELECT name, plan, created_at, resumed_at, traceparent FROM runs JOIN run_data ON run = seq WHERE id = $1";
    let found = db.rows(sql, params![id], |row| {
        let caller = row.get::<Option<String>>("traceparent")?.as_deref().and_then(span_named_by);
        Ok((
            row.get("name")?,
            row.get("plan")?,
            row.get("created_at")?,
            row.get("resumed_at")?,
            caller,
        ))
    });
    let (name, plan, created_at, resumed_at, caller) = found?.pop().context("the run has gone")?;
    Ok(TracedRun { id, name, plan: plans.load(db, plan)?, created_at, resumed_at, caller })
}
