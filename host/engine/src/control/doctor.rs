//! `doctor`.

#![allow(missing_docs, reason = "a plain field goes by its name")]

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Error, Result};
use serde::Serialize;
use stepwell_rules::base::Digest;
use stepwell_rules::plan::Plan;
use stepwell_rules::run::{Machine, Run, Status};
use stepwell_sandbox::{Sandbox, clock};

use super::Stepwell;
use crate::effect::{check_grant, check_secrets};
use crate::store::{Drilled, RunFilter, RunLabel, Selection};

const DAY: Duration = Duration::from_secs(24 * 3600);
/// A drill that is older than this many days says too little about today's plan and binary.
const DRILL_DAYS: u32 = 30;

/// What `doctor` found.
#[derive(Debug, Default, Serialize)]
pub struct Diagnosis {
    /// Whether there are no problems. There may be warnings.
    pub ok: bool,
    pub store: String,
    pub unfinished_runs: usize,
    pub plans: Vec<PlanHealth>,
    pub problems: Vec<Problem>,
    pub warnings: BTreeSet<String>,
}

/// A plan with unfinished runs, and its last drill.
#[derive(Debug, Serialize)]
pub struct PlanHealth {
    pub plan: String,
    pub drill: Option<Drilled>,
    /// Whole days since that.
    pub days_ago: Option<u64>,
}

/// Something that would keep a run from going on.
#[derive(Debug, Serialize)]
pub struct Problem {
    /// `None` for one of the store as a whole.
    pub run: Option<RunLabel>,
    pub message: String,
}

struct Doctor<'a> {
    stepwell: &'a Stepwell,
    sandbox: Arc<Sandbox>,
    diagnosis: Diagnosis,
    /// What is wrong with each plugin that has been looked at.
    plugins: HashMap<Digest, Option<String>>,
}

impl Stepwell {
    /// Looks the store over, and changes nothing. What cannot be read is a finding, not an error.
    pub async fn diagnose(&self) -> Result<Diagnosis> {
        let sandbox = self.loader.sandbox()?;
        let diagnosis =
            Diagnosis { store: self.store.location().to_string(), ..Diagnosis::default() };
        let mut doctor = Doctor { stepwell: self, sandbox, diagnosis, plugins: HashMap::new() };
        let examined = [
            doctor.examine_store().await,
            doctor.examine_runs().await,
            doctor.examine_schedules().await,
            doctor.examine_drills().await,
        ];
        let errors: BTreeSet<_> = examined
            .into_iter()
            .filter_map(|result| Some(format!("{:#}", result.err()?)))
            .collect();
        let mut diagnosis = doctor.diagnosis;
        diagnosis.problems.extend(errors.into_iter().map(|message| Problem { run: None, message }));
        Ok(Diagnosis { ok: diagnosis.problems.is_empty(), ..diagnosis })
    }
}

impl Doctor<'_> {
    async fn examine_store(&mut self) -> Result<()> {
        let problem = |message| Problem { run: None, message };
        self.diagnosis
            .problems
            .extend(self.stepwell.store.damage().await?.into_iter().map(problem));
        Ok(())
    }

    async fn examine_runs(&mut self) -> Result<()> {
        let unfinished =
            Selection { statuses: Some(Status::UNFINISHED.into()), ..Selection::default() };
        for run in self.stepwell.store.runs(RunFilter::Matching(unfinished), usize::MAX).await? {
            self.diagnosis.unfinished_runs += 1;
            if let Err(error) = self.examine_run(&run).await {
                let Run { id, name, plan_name: plan, .. } = run;
                let (run, message) =
                    (Some(RunLabel { id, name, plan }), format!("it cannot be resumed: {error:#}"));
                self.diagnosis.problems.push(Problem { run, message });
            }
        }
        Ok(())
    }

    async fn examine_schedules(&mut self) -> Result<()> {
        let store = &self.stepwell.store;
        for schedule in store.schedules().await? {
            let examined = async {
                schedule.terms.timing.ticks().map_err(Error::msg)?;
                self.examine_plan(&*store.plan(schedule.plan).await?, |_| true).await
            };
            if let Err(error) = examined.await {
                let message = format!("the schedule {} cannot fire: {error:#}", schedule.name);
                self.diagnosis.problems.push(Problem { run: None, message });
            }
        }
        self.diagnosis.warnings.extend(self.stepwell.unfired_schedules().await?);
        Ok(())
    }

    /// Loads all that a resume would, short of a round.
    async fn examine_run(&mut self, run: &Run) -> Result<()> {
        let store = &self.stepwell.store;
        let snapshot = store.snapshot(run.id).await?;
        for step in snapshot.steps.iter().filter(|step| step.clock.is_some()) {
            let ledger = store.ledger(run.id, step.number, step.round).await;
            ledger.with_context(|| format!("round {} of step {}", step.round, step.path))?;
        }
        let finished = snapshot.steps.iter().filter(|step| step.status.is_finished());
        let finished: BTreeSet<_> = finished.map(|step| step.path.as_str()).collect();
        self.examine_plan(&snapshot.plan, |id| !finished.contains(id)).await?;
        Machine::new(snapshot, clock::now());
        Ok(())
    }

    async fn examine_plan(&mut self, plan: &Plan, is_to_come: impl Fn(&str) -> bool) -> Result<()> {
        let steps = plan.steps.iter().filter(|step| is_to_come(&step.id)).map(|step| &step.task);
        let undos = plan.steps.iter().filter_map(|step| Some(&step.undo.as_ref()?.task));
        let tools = plan.tools.values().map(|tool| &tool.step.task);
        for task in steps.chain(undos).chain(tools).chain(plan.side_tasks()) {
            let hash = plan
                .code_of(task)
                .with_context(|| format!("its plan has no plugin `{}`", task.plugin))?;
            if !self.plugins.contains_key(&hash) {
                let flaw = self.examine_plugin(hash).await.err();
                self.plugins.insert(hash, flaw.map(|flaw| format!("{flaw:#}")));
            }
            if let Some(flaw) = &self.plugins[&hash] {
                let way = format!("`resume --plugin {}=FILE` gives it another", task.plugin);
                return Err(Error::msg(format!("its plugin `{}`: {flaw}; {way}", task.plugin)));
            }
            let plugin = self.sandbox.load(hash, self.stepwell.store.plugin(hash)).await?;
            plugin.catalogue.usable(task).map_err(Error::msg)?;
        }
        let settings = &self.stepwell.loader.settings;
        // Another machine may be the one to resume it.
        let lacks = plan
            .grants
            .values()
            .flat_map(|grant| [check_grant(grant, settings), check_secrets(grant, settings)]);
        let warning = |lack| format!("runs of {} would stop here: {lack}", plan.name);
        self.diagnosis.warnings.extend(lacks.filter_map(Result::err).map(warning));
        Ok(())
    }

    /// The stored bytes count, although this machine may have their code in its cache.
    async fn examine_plugin(&self, hash: Digest) -> Result<()> {
        let bytes = self.stepwell.store.plugin(hash).await?;
        self.sandbox.load(hash, async { Ok(bytes) }).await?;
        Ok(())
    }

    async fn examine_drills(&mut self) -> Result<()> {
        for (plan, drill) in self.stepwell.store.drills().await? {
            let age = drill.map(|drill| clock::now() - drill.at);
            let days_ago = age.map(|age| age.as_secs() / DAY.as_secs());
            let worry = match drill {
                None => Some("has never been drilled".to_owned()),
                Some(Drilled { cases, passed, .. }) if passed < cases => {
                    Some("failed its latest drill".to_owned())
                }
                Some(_) => (age > Some(DAY * DRILL_DAYS))
                    .then(|| format!("has not been drilled for over {DRILL_DAYS} days")),
            };
            let warning = |worry| {
                format!(
                    "the plan {plan} {worry}; run `stepwell drill --from RUN` on one of its runs"
                )
            };
            self.diagnosis.warnings.extend(worry.map(warning));
            self.diagnosis.plans.push(PlanHealth { plan, drill, days_ago });
        }
        Ok(())
    }
}
