//! `resume`, with its ways out.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use bytes::Bytes;
use schemars::JsonSchema;
use serde::Serialize;
use stepwell_rules::base::units::{Size, Span};
use stepwell_rules::base::{Digest, Json};
use stepwell_rules::plan::Given;
use stepwell_rules::run::{
    Change, Effect, NewLimits, Objection, Resumption, RunId, Snapshot, Status, Verb, WorkerId,
};
use stepwell_sandbox::clock;

use super::bulk::each;
use super::{EffectReport, Report, Started, Stepwell, Verdict};
use crate::Loader;
use crate::load::folder_of;
use crate::store::Selection;

/// All that an operator can add to a `resume`.
#[derive(Debug, Default)]
pub struct ResumeOptions {
    /// Limits to raise.
    pub limits: NewLimits,
    /// Go on despite checks and leases.
    pub force: bool,
    /// The paths of steps to restart.
    pub restart: Vec<String>,
    /// A plan to go on with, in place of the one that the run has.
    pub amend: Option<PathBuf>,
    /// For the amended plan.
    pub vars: Vec<(String, String)>,
    /// Plugins to swap, by name.
    pub plugins: Vec<(String, PathBuf)>,
    /// Only find out what it would do.
    pub is_dry_run: bool,
}

/// A run that goes on, and what its operator should know.
pub struct Resumed {
    /// The run itself.
    pub started: Started,
    /// The writes that a restart has set aside.
    pub may_repeat: Vec<EffectReport>,
    /// What is allowed, but may be a mistake.
    pub warnings: Vec<String>,
}

/// A run after a `resume`.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ResumedRun")]
pub struct ResumeReport {
    #[serde(flatten)]
    run: Report,
    /// The writes that a restart has set aside, or would.
    may_repeat: Vec<EffectReport>,
}

impl Stepwell {
    /// A run's report, with the writes that its resume has set aside.
    pub async fn report_resume(
        &self,
        id: RunId,
        may_repeat: Vec<EffectReport>,
    ) -> Result<ResumeReport> {
        Ok(ResumeReport { run: self.report(id, false).await?, may_repeat })
    }

    async fn resumable(&self, selection: Selection) -> Result<Vec<RunId>> {
        use Status::{Blocked, Failed, Paused, Pausing, Queued, Running, Waiting};
        let (mut ids, is_named) = (Vec::new(), selection.ids.is_some());
        for run in self
            .select(selection, &[Paused, Blocked, Failed, Queued, Running, Waiting, Pausing])
            .await?
        {
            // One that is there for any worker to take needs nothing, unless it is asked for by name.
            if run.status.is_stopped()
                || (is_named && run.status == Queued && run.worker.is_none())
                || (run.worker.is_some() && !self.store.has_live_owner(&run).await?)
            {
                ids.push(run.id);
            }
        }
        Ok(ids)
    }

    /// Resumes the selected runs that are paused, blocked, failed or orphaned, oldest first. One
    /// that is refused does not keep the others from going on.
    pub async fn resume_selected(
        &self,
        selection: Selection,
        options: &ResumeOptions,
        owner: Option<&WorkerId>,
    ) -> Result<Vec<(RunId, Verdict<Resumed>)>> {
        let ids = self.resumable(selection).await?;
        each(ids, |id| async move { Ok((id, self.resume_with(id, options, owner).await?)) }).await
    }

    /// Lets a run that has stopped go on, with any worker.
    pub async fn resume(&self, id: RunId) -> Result<Verdict<()>> {
        match self.resume_with(id, &ResumeOptions::default(), None).await? {
            Ok(_) => self.confirm_resumed(id).await,
            Err(objection) => Ok(Err(objection)),
        }
    }

    /// Lets a run go on, with `owner` or else with any worker. A final run is left as it is.
    pub async fn resume_with(
        &self,
        id: RunId,
        options: &ResumeOptions,
        owner: Option<&WorkerId>,
    ) -> Result<Verdict<Resumed>> {
        loop {
            let snapshot = match self.unattended(id).await? {
                Ok(snapshot) => snapshot,
                Err(objection) => return Ok(Err(objection)),
            };
            let run = snapshot.run.clone();
            let mut resumed = Resumed {
                started: Started::found(id),
                may_repeat: Vec::new(),
                warnings: Vec::new(),
            };
            if run.status.is_final() {
                let why = format!(
                    "run {} is {}, which is final; start a new run",
                    run.handle(),
                    run.status
                );
                return Ok(if options.alters_run() {
                    Err(Objection::Forbidden(why))
                } else {
                    Ok(resumed)
                });
            }

            if !options.restart.is_empty()
                && let Some(why) = self.any_frozen_sender(id).await?
            {
                return Ok(Err(Objection::Forbidden(why)));
            }
            let open_ledgers =
                if options.alters_run() { self.open_ledgers(&snapshot).await? } else { Vec::new() };
            let input = snapshot.input.clone();
            let mut resumption = Resumption::new(snapshot, &open_ledgers, clock::now());
            for path in &options.restart {
                match resumption.restart(path) {
                    Ok((step, from_round)) => {
                        let family = if from_round == 0 {
                            self.store.family(id, step).await?
                        } else {
                            vec![step]
                        };
                        let family: HashSet<_> = family.into_iter().collect();
                        let may_repeat = |write: &Effect| {
                            family.contains(&write.id.step) && write.id.round >= from_round
                        };
                        resumed.may_repeat.extend(self.landed_writes(id, may_repeat).await?);
                    }
                    Err(objection) => return Ok(Err(objection)),
                }
            }
            let new_plan = match options
                .replan(&mut resumption, &input, &self.loader, &mut resumed.warnings)
                .await
            {
                Ok(new_plan) => new_plan,
                Err(objection) => return Ok(Err(objection)),
            };

            if options.is_dry_run {
                return Ok(Ok(resumed));
            }
            let mut changes = resumption.finish(options.limits, options.force, owner.cloned());
            changes.extend(
                new_plan.into_iter().chain([Change::Act(self.act(Verb::Resume, &options.flags()))]),
            );
            if self.try_commit(&run, changes).await? {
                resumed.started.owned_at = owner.map(|_| run.epoch + 1);
                if options.alters_run() {
                    self.remove_staged_files().await;
                }
                return Ok(Ok(resumed));
            }
        }
    }

    /// The verdict on a resume that nobody stays with. A run that is done needs none, but one that
    /// is cancelled will never do what was asked.
    pub async fn confirm_resumed(&self, id: RunId) -> Result<Verdict<()>> {
        let run = self.summary(id).await?;
        Ok(match run.outcome() == Status::Cancelled {
            true => Err(Objection::Forbidden(format!(
                "run {} is cancelled, which is final",
                run.handle
            ))),
            false => Ok(()),
        })
    }

    /// A run that no live worker has, once a stop that its dead worker left is carried out. A
    /// cancel must still be final.
    pub(super) async fn unattended(&self, id: RunId) -> Result<Verdict<Snapshot>> {
        loop {
            let snapshot = self.store.snapshot(id).await?;
            let run = &snapshot.run;
            if self.store.has_live_owner(run).await? {
                let (name, status) = (run.handle(), run.status);
                return Ok(Err(Objection::Forbidden(format!(
                    "run {name} is {status}, and a live worker has it"
                ))));
            }
            match run.request {
                Some(_) => self.stop_unattended(run, None, None).await?,
                None => return Ok(Ok(snapshot)),
            };
        }
    }

    pub(super) async fn open_ledgers(&self, snapshot: &Snapshot) -> Result<Vec<Effect>> {
        let mut effects = Vec::new();
        for step in snapshot.steps.iter().filter(|step| step.clock.is_some()) {
            let ledger = self.store.ledger(snapshot.run.id, step.number, step.round).await?;
            effects.extend(ledger.into_iter().filter(|effect| effect.id.round == step.round));
        }
        Ok(effects)
    }
}

impl ResumeOptions {
    fn alters_run(&self) -> bool {
        !self.restart.is_empty() || self.amend.is_some() || !self.plugins.is_empty()
    }

    /// Applies `--amend` and `--plugin`, and gives the change of plan if there is one.
    async fn replan(
        &self,
        resumption: &mut Resumption,
        input: &Json,
        loader: &Loader,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Change>, Objection> {
        if self.amend.is_none() && self.plugins.is_empty() {
            return Ok(None);
        }
        let invalid = |error: anyhow::Error| Objection::Invalid(format!("{error:#}"));
        let mut plugins: Vec<(Digest, Bytes)> = Vec::new();
        if let Some(path) = &self.amend {
            let given = Given { vars: &self.vars, amended: Some(resumption.plan()) };
            let loaded = loader.load_file(path, given).await.map_err(invalid)?;
            if !resumption.plan().is_one_call {
                loaded.checked.admit(input).map_err(|error| invalid(error.into()))?;
            }
            resumption.amend(&loaded.checked.plan)?;
            (plugins, *warnings) = (loaded.plugins, loaded.warnings);
        }
        for (name, path) in &self.plugins {
            let (catalogue, bytes) = loader
                .load_plugin(path, None, folder_of(resumption.plan()))
                .await
                .map_err(invalid)?;
            let file = std::path::absolute(path).map_err(|error| invalid(error.into()))?;
            resumption.swap(name, &file.to_string_lossy(), &catalogue)?;
            plugins.push((catalogue.plugin, bytes));
        }

        let plan = resumption.plan();
        warnings.extend(plan.tasks().filter(|task| task.pinned.is_some()).map(|task| {
            format!(
                "{} is under way, and keeps the code that it began with; --plugin swaps that",
                task.uses()
            )
        }));
        Ok(Some(Change::Plan(plan.clone(), plugins)))
    }

    /// For the record.
    fn flags(&self) -> String {
        let NewLimits { fuel, memory, timeout, budget } = self.limits;
        let flags = [
            self.force.then(|| "--force".to_owned()),
            self.amend.as_ref().map(|plan| format!("--amend {}", plan.display())),
            fuel.map(|fuel| format!("--fuel {fuel}")),
            memory.map(|memory| format!("--memory {}", Size(memory))),
            timeout.map(|timeout| format!("--timeout {}", Span(timeout))),
            budget.rounds.map(|rounds| format!("--run-budget rounds={rounds}")),
            budget.effects.map(|effects| format!("--run-budget effects={effects}")),
            budget.fuel.map(|fuel| format!("--run-budget fuel={fuel}")),
        ];
        let vars = self.vars.iter().map(|(name, value)| format!("--var {name}={value}"));
        let plugins =
            self.plugins.iter().map(|(name, file)| format!("--plugin {name}={}", file.display()));
        let restarts = self.restart.iter().map(|path| format!("--restart {path}"));
        let flags = flags.into_iter().flatten().chain(vars).chain(plugins).chain(restarts);
        flags.collect::<Vec<_>>().join(" ")
    }
}
