//! Creating runs.

use std::sync::Arc;

use anyhow::{Result, bail};
use uuid::Uuid;

use super::{Control, LoadedPlan, Mistake};
use crate::base::{Digest, Json};
use crate::plan::Plan;
use crate::run::{RunId, Standing, WorkerId};
use crate::store::{FIRST_EPOCH, NewRun, RunFilter};

/// A run that is asked for. Its input has been admitted by the plan.
pub struct Order {
    pub name: Option<String>,
    pub input: Json,
}

/// A run that was created, or was there already.
#[derive(Clone, Copy)]
pub struct Started {
    pub id: RunId,
    /// The epoch at which it was handed to the caller's worker, if it was.
    pub owned_at: Option<u64>,
    pub is_new: bool,
}

impl Started {
    /// A run that was there already, and that is left as it is.
    pub fn found(id: RunId) -> Self {
        Self { id, owned_at: None, is_new: false }
    }
}

impl Control {
    /// Creates a run for each order, for `owner` or else for any worker. An order whose name is in
    /// use gets the run of that name. If one order conflicts, no run is created.
    pub async fn start(
        &self,
        plan: &LoadedPlan,
        orders: &[Order],
        owner: Option<&WorkerId>,
    ) -> Result<Vec<Started>> {
        self.start_as(&plan.checked.plan, plan, orders, owner).await
    }

    /// The same, for a `plan` that is derived from the one that was loaded.
    pub async fn start_as(
        &self,
        plan: &Arc<Plan>,
        LoadedPlan { plugins, .. }: &LoadedPlan,
        orders: &[Order],
        owner: Option<&WorkerId>,
    ) -> Result<Vec<Started>> {
        loop {
            let (mut started, mut new) = (Vec::new(), Vec::new());
            for order in orders {
                if let Some(id) = self.existing(&plan.name, order).await? {
                    started.push(Started::found(id));
                    continue;
                }
                let (id, act, mut seed) = (RunId(Uuid::now_v7()), self.act("run"), [0; 32]);
                getrandom::fill(&mut seed)?;
                started.push(Started { id, owned_at: owner.map(|_| FIRST_EPOCH), is_new: true });
                new.push(NewRun {
                    id,
                    name: order.name.clone(),
                    input: order.input.clone(),
                    seed: Digest(seed),
                    standing: Standing::queued(owner.cloned(), act.at),
                    act,
                });
            }
            // If another process has taken a name meanwhile, the next turn finds its run.
            if new.is_empty() || self.store.create(plan.clone(), plugins.clone(), new).await? {
                return Ok(started);
            }
        }
    }

    async fn existing(&self, plan: &str, order: &Order) -> Result<Option<RunId>> {
        let Some(name) = &order.name else { return Ok(None) };
        let Some(run) = self.store.runs(RunFilter::Named(name.clone()), 1).await?.pop() else {
            return Ok(None);
        };
        let difference = if run.plan_name != plan {
            format!("of the plan `{}`", run.plan_name)
        } else if !self.store.snapshot(run.id).await?.input.is_equivalent(&order.input) {
            "with another input".to_owned()
        } else {
            return Ok(Some(run.id));
        };
        bail!(Mistake::Taken(format!(
            "the name `{name}` is in use by run {}, {difference}; choose another name",
            run.id
        )))
    }
}
