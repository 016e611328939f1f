//! `schedule`.

#![allow(missing_docs, reason = "a plain field goes by its name")]

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Serialize;
use stepwell_rules::base::units::Span;
use stepwell_rules::base::{Timestamp, names};
use stepwell_rules::plan::Labels;
use stepwell_rules::run::{Objection, RunId, Status, Verb};
use stepwell_sandbox::clock;

use super::Stepwell;
use super::start::{name_in_use, random_seed};
use crate::LoadedPlan;
use crate::load::Admitted;
use crate::schedule::{Overlap, Schedule, Terms, Timing};

use crate::worker::run_of;

/// How many of its next ticks a report has.
const NEXT: usize = 5;

/// A schedule to set.
pub struct NewSchedule {
    pub name: String,
    pub timing: Timing,
    pub overlap: Overlap,
    /// How late a tick may still fire.
    pub catch_up: Duration,
    /// What each of its runs starts with.
    pub run: Admitted,
}

/// A schedule, as `schedule list` shows it.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Schedule")]
pub struct ScheduleReport {
    pub name: String,
    pub plan: String,
    pub cron: Option<String>,
    pub tz: Option<String>,
    pub every: Option<String>,
    pub overlap: Overlap,
    pub catch_up: String,
    pub labels: Labels,
    pub paused: bool,
    /// Its next five ticks. None of them fires while it is paused.
    #[schemars(with = "Vec<Timestamp>")]
    pub next: Vec<String>,
    /// The latest tick that has started a run.
    #[serde(serialize_with = "Timestamp::as_optional_text")]
    pub last_tick: Option<Timestamp>,
    pub last_run: Option<RunId>,
    pub last_status: Option<Status>,
    /// How many ticks wait for that run to end.
    pub queued: usize,
    /// How many ticks have started no run, because the one before was under way.
    pub skipped: u64,
}

impl ScheduleReport {
    fn new(schedule: Schedule, from: Timestamp) -> Self {
        let Schedule { name, terms, next_at, last_run, last_status, progress, .. } = schedule;
        let next = terms
            .timing
            .ticks()
            .map(|ticks| ticks.from(from).take(NEXT).map(|tick| tick.to_string()).collect());
        let (cron, tz, every) = match terms.timing {
            Timing::Cron { expression, zone } => (Some(expression), Some(zone), None),
            Timing::Every(period) => (None, None, Some(Span(period).to_string())),
        };
        Self {
            name,
            plan: terms.plan_name,
            cron,
            tz,
            every,
            overlap: terms.overlap,
            catch_up: Span(terms.catch_up).to_string(),
            labels: terms.labels,
            paused: next_at.is_none(),
            next: next.unwrap_or_default(),
            last_tick: progress.last_tick,
            last_run,
            last_status,
            queued: progress.queued.len(),
            skipped: progress.skipped,
        }
    }
}

impl Stepwell {
    /// Creates a schedule or replaces one. The store keeps the plan as it is now.
    pub async fn set_schedule(
        &self,
        plan: &LoadedPlan,
        new: NewSchedule,
    ) -> Result<ScheduleReport> {
        let NewSchedule { name, timing, overlap, catch_up, run: Admitted { input, labels, .. } } =
            new;
        names::check_label(&name).map_err(Objection::Invalid)?;
        let act = self.act(Verb::Schedule, &format!("set {name}"));
        let Some(next_at) = timing.ticks().map_err(Objection::Invalid)?.after(act.at) else {
            bail!(Objection::Invalid(
                "that cron expression never fires; check its day and its month".to_owned()
            ));
        };
        let (plan_name, input) = (plan.plan().name.clone(), input.to_string());
        let terms =
            Terms { timing, overlap, catch_up, plan_name, input, labels, seed: random_seed()? };
        let kept = (plan.plan().clone(), plan.plugins.clone());
        ensure!(
            self.store.set_schedule(name.clone(), kept, terms, next_at, act).await?,
            name_in_use(&name)
        );
        self.report_schedule(&name).await
    }

    /// All schedules by name, with their ticks after a time.
    pub async fn schedules(&self, from: Timestamp) -> Result<Vec<ScheduleReport>> {
        let schedules = self.store.schedules().await?;
        Ok(schedules.into_iter().map(|schedule| ScheduleReport::new(schedule, from)).collect())
    }

    /// Says so if there are schedules that no worker is alive to fire.
    pub async fn unfired_schedules(&self) -> Result<Option<String>> {
        let mut schedules = self.store.schedules().await?;
        schedules.retain(|schedule| schedule.next_at.is_some());
        let what = match &schedules[..] {
            [] => return Ok(None),
            [one] => format!("the schedule {}", one.name),
            many => format!("{} schedules", many.len()),
        };
        let warning = format!(
            "no worker is alive to fire {what}; start `stepwell worker` or `stepwell serve`"
        );
        Ok((!self.store.has_claimer().await?).then_some(warning))
    }

    /// Pauses a schedule or resumes it. The ticks in between never fire, and its runs go on.
    pub async fn pause_schedule(&self, name: &str, pauses: bool) -> Result<ScheduleReport> {
        let act = self
            .act(Verb::Schedule, &format!("{} {name}", if pauses { "pause" } else { "resume" }));
        loop {
            let mut schedule = self.schedule(name).await?;
            let next = schedule.terms.timing.ticks().map_err(Objection::Invalid)?.after(act.at);
            schedule.next_at = schedule.next_at.or(next).filter(|_| !pauses);
            if self.store.advance_schedule(schedule, None, Some(act.clone())).await? {
                return self.report_schedule(name).await;
            }
        }
    }

    /// Starts a run of a schedule now, for any worker, whatever its pause and its overlap say.
    pub async fn run_schedule(&self, name: &str) -> Result<RunId> {
        loop {
            let schedule = self.schedule(name).await?;
            let run = run_of(
                &schedule,
                &random_seed()?.0,
                self.act(Verb::Run, &format!("(schedule run {name})")),
            );
            let id = run.run.id;
            if self.store.advance_schedule(schedule, Some(run), None).await? {
                return Ok(id);
            }
        }
    }

    /// Removes a schedule, and gives it as it was. Its runs go on.
    pub async fn remove_schedule(&self, name: &str) -> Result<ScheduleReport> {
        let report = self.report_schedule(name).await?;
        let act = self.act(Verb::Schedule, &format!("remove {name}"));
        self.store.remove_schedule(name.to_owned(), act).await.map(|()| report)
    }

    async fn report_schedule(&self, name: &str) -> Result<ScheduleReport> {
        Ok(ScheduleReport::new(self.schedule(name).await?, clock::now()))
    }

    async fn schedule(&self, name: &str) -> Result<Schedule> {
        let schedules = self.store.schedules().await?;
        let help = || names::suggest(name, schedules.iter().map(|schedule| schedule.name.as_str()));
        let found = schedules.iter().find(|schedule| schedule.name == name).cloned();
        Ok(found.ok_or_else(|| {
            Objection::Unknown(format!("there is no schedule `{name}`; {}", help()))
        })?)
    }
}
