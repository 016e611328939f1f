//! Creating runs.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use stepwell_rules::base::{Digest, Json};
use stepwell_rules::plan::Plan;
use stepwell_rules::run::{Objection, RunId, Standing, Verb, WorkerId};

use super::Stepwell;
use crate::LoadedPlan;
use crate::load::Admitted;
use crate::store::{FIRST_EPOCH, NewRun, RunFilter};

/// A run that was created, or was there already.
#[derive(Clone, Copy)]
pub struct Started {
    /// What the other verbs know it by.
    pub id: RunId,
    /// The epoch at which it was handed to the caller's worker, if it was.
    pub owned_at: Option<u64>,
    /// False if it was there already.
    pub is_new: bool,
}

impl Started {
    pub(super) fn created(run: &NewRun) -> Self {
        Self {
            id: run.id,
            owned_at: run.standing.owner.as_ref().map(|_| FIRST_EPOCH),
            is_new: true,
        }
    }

    /// A run that was there already, and that is left as it is.
    pub fn found(id: RunId) -> Self {
        Self { id, owned_at: None, is_new: false }
    }
}

impl Stepwell {
    /// Creates a run, which any worker may execute. If a run of this plan with this input has the
    /// `name` already, this gives that run instead.
    pub async fn start(
        &self,
        plan: &LoadedPlan,
        input: &Json,
        name: Option<&str>,
    ) -> Result<Started> {
        self.start_labelled(plan, input, name, &[]).await
    }

    /// The same, with labels besides the plan's.
    pub async fn start_labelled(
        &self,
        plan: &LoadedPlan,
        input: &Json,
        name: Option<&str>,
        labels: &[(String, String)],
    ) -> Result<Started> {
        let admitted = plan.admit_within_caps(input, name)?.labelled(labels)?;
        self.start_all(plan, &[admitted], None).await?.pop().context("no run has started")
    }

    /// Creates runs, for `owner` or else for any worker. If the name of one is in use by a
    /// different run, none is created.
    pub async fn start_all(
        &self,
        plan: &LoadedPlan,
        runs: &[Admitted],
        owner: Option<&WorkerId>,
    ) -> Result<Vec<Started>> {
        self.create(plan.plan(), plan, runs, owner).await
    }

    pub(super) async fn create(
        &self,
        plan: &Arc<Plan>,
        LoadedPlan { plugins, .. }: &LoadedPlan,
        runs: &[Admitted],
        owner: Option<&WorkerId>,
    ) -> Result<Vec<Started>> {
        loop {
            let (mut started, mut new) = (Vec::new(), Vec::new());
            for wanted in runs {
                if let Some(id) = self.existing(&plan.name, wanted).await? {
                    started.push(Started::found(id));
                    continue;
                }
                let run = self.new_run(wanted, owner)?;
                started.push(Started::created(&run));
                new.push(run);
            }
            // If another process has taken a name meanwhile, the next turn finds its run.
            if new.is_empty() || self.store.create(plan.clone(), plugins.clone(), new).await? {
                return Ok(started);
            }
        }
    }

    pub(super) fn new_run(
        &self,
        Admitted { name, input, labels }: &Admitted,
        owner: Option<&WorkerId>,
    ) -> Result<NewRun> {
        let (act, (id, seed)) = (self.act(Verb::Run, ""), (self.draw)()?);
        Ok(NewRun {
            id,
            name: name.clone(),
            input: input.clone(),
            labels: labels.clone(),
            traceparent: self.traceparent.clone(),
            seed,
            standing: Standing::queued(owner.cloned(), act.at),
            act,
        })
    }

    async fn existing(&self, plan: &str, wanted: &Admitted) -> Result<Option<RunId>> {
        let Some(name) = &wanted.name else { return Ok(None) };
        // All plans share the names.
        let all = self.store.limited_to(None);
        let Some(run) = all.runs(RunFilter::Named(name.clone()), 1).await?.pop() else {
            return Ok(None);
        };
        ensure!(self.reaches(&run.plan_name), name_in_use(name));
        let difference = if run.plan_name != plan {
            format!("of the plan `{}`", run.plan_name)
        } else if !self.store.snapshot(run.id).await?.input.is_equivalent(&wanted.input) {
            "with another input".to_owned()
        } else {
            return Ok(Some(run.id));
        };
        bail!(Objection::Forbidden(format!(
            "the name `{name}` is in use by run {}, {difference}; choose another name",
            run.id
        )))
    }
}

/// Tells nothing of what has the name, which is of a plan out of reach.
pub(super) fn name_in_use(name: &str) -> Objection {
    Objection::Forbidden(format!("the name `{name}` is in use; choose another name"))
}

pub(super) fn random_seed() -> Result<Digest> {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed)?;
    Ok(Digest(seed))
}
