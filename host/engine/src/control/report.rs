//! From stored records to reports.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use stepwell_rules::effect::Head;
use stepwell_rules::plan::{Limits, Plan};
use stepwell_rules::run::{
    Effect, EffectStatus, Leases, Message, Overrides, Role, Run, RunId, Step, StepStatus, Wait,
    step_key,
};
use stepwell_sandbox::clock;

use super::shapes::{Advice, EffectReport, LeaseReport, Report, RunTotals, StepReport, Summary};
use super::{RequestReport, Stepwell, advice};
use crate::store::{Detail, Reading, RunFilter};

/// How many settled steps and effects a report has, unless it is asked for in full.
const LATEST: usize = 100;
/// Of how many writes that need a person it has the request, and how much of each body.
const REQUESTS: usize = 256;
const BODY_BYTES: usize = 4096;

impl Stepwell {
    /// A run with all that is unsettled, and its latest or else `full` steps and effects.
    pub async fn report(&self, id: RunId, full: bool) -> Result<Report> {
        let latest = if full { usize::MAX } else { LATEST };
        let Detail {
            run,
            plan,
            input,
            overrides,
            mut steps,
            begun,
            leases,
            mail,
            paused_lanes,
            effects,
            acts,
        } = self.store.detail(id, latest).await?;
        let is_current =
            |role: &Option<Role>| run.is_working_on(role.as_ref().unwrap_or(&Role::Planned));
        let finished =
            begun.iter().filter(|(_, status, role)| status.is_finished() && is_current(role));
        let finished_steps = finished.count();
        let leases = LeaseReport::all(&leases, &steps);
        let summary = self.summarise(run).await?;

        // Most pending steps have no record. They come from the plan, as far as there is room.
        let begun: HashSet<&str> = begun.iter().map(|(path, ..)| path.as_str()).collect();
        let pending = plan.steps.iter().filter(|planned| !begun.contains(&*planned.id));
        let room = latest.saturating_sub(steps.len());
        steps.extend(
            pending
                .take(room)
                .map(|planned| Step::new(u32::MAX, planned.id.clone(), planned.lane.clone())),
        );

        let metered = plan.grants.iter().filter(|(_, grant)| grant.meter().is_some());
        let mut meters: BTreeMap<_, _> =
            metered.map(|(name, _)| (name.clone(), Reading::default())).collect();
        if !meters.is_empty() {
            meters.extend(self.store.meters(id, clock::now()).await?);
        }
        let signal = |(_, message)| {
            if let Message::Signal(signal) = message { Some(signal.name) } else { None }
        };
        let of_steps = steps
            .iter()
            .filter(|step| step.is_held())
            .map(|step| (step.path.clone(), plan.approvers(step.task_id()).to_vec()));
        let held = effects.iter().filter(|effect| effect.status == EffectStatus::Held);
        let of_writes = held.filter_map(|write| {
            Some((write.key.to_string(), plan.held_grants.get(&write.grant)?.approvers.clone()))
        });
        let approvers = of_steps.chain(of_writes).filter(|(_, names)| !names.is_empty()).collect();
        let needs_worker = summary.worker.is_none() && !summary.progress().is_stopped();
        let report = Report {
            advice: Advice::default(),
            input,
            has_claimer: needs_worker && self.store.has_claimer().await?,
            steps: fold_items(StepReport::all(id, steps, &plan, overrides), full),
            effects: self.report_effects(id, effects, summary.orphaned).await?,
            leases,
            queued_signals: mail.into_iter().filter_map(signal).collect(),
            meters,
            approvers,
            history: acts,
            finished_steps,
            budget: overrides.budget.or(plan.budget),
            plan,
            paused_lanes,
            summary,
        };
        Ok(Report { advice: advice::of(&report), ..report })
    }

    async fn report_effects(
        &self,
        id: RunId,
        effects: Vec<Effect>,
        is_orphaned: bool,
    ) -> Result<Vec<EffectReport>> {
        let mut reports: Vec<_> =
            effects.into_iter().map(|effect| EffectReport::new(effect, is_orphaned)).collect();
        let needs_person = |effect: &&mut EffectReport| {
            effect.status == EffectStatus::Held
                || (effect.write && effect.status == EffectStatus::InDoubt)
        };
        for effect in reports.iter_mut().filter(needs_person).take(REQUESTS) {
            effect.request =
                Some(RequestReport::of(&self.store.effect(id, effect.id).await?, BODY_BYTES));
        }
        Ok(reports)
    }

    /// The latest runs that a filter selects, newest first.
    pub async fn list(&self, filter: RunFilter, limit: usize) -> Result<Vec<Summary>> {
        let runs = self.store.runs(filter, limit).await?;
        let mut alive = HashSet::new();
        for worker in runs.iter().filter_map(|run| run.worker.as_ref()).collect::<HashSet<_>>() {
            alive.extend(self.store.is_alive(worker).await?.then(|| worker.clone()));
        }
        let summary = |run: Run| {
            let is_attended = run.worker.as_ref().is_some_and(|worker| alive.contains(worker));
            Summary::of(run, is_attended)
        };
        Ok(runs.into_iter().map(summary).collect())
    }

    /// Where a run stands.
    pub async fn summary(&self, id: RunId) -> Result<Summary> {
        self.summarise(self.store.run(id).await?).await
    }

    pub(super) async fn summarise(&self, run: Run) -> Result<Summary> {
        let is_attended = self.store.has_live_owner(&run).await?;
        Ok(Summary::of(run, is_attended))
    }
}

impl Summary {
    fn of(run: Run, is_attended: bool) -> Self {
        Self {
            handle: run.handle(),
            status: run.undo.map_or(run.status, |undo| undo.of),
            undo: run.undo_status(),
            waits_for: run.awaits,
            id: run.id,
            name: run.name,
            plan: run.plan_name,
            labels: run.labels,
            reason: run.reason,
            message: run.message,
            output: run.output,
            output_bytes: run.output_bytes,
            orphaned: run.worker.is_some() && !is_attended,
            worker: run.worker.filter(|_| is_attended),
            created_at: run.created_at,
            totals: RunTotals { steps: run.steps, used: run.totals },
            pause: run.pause,
        }
    }
}

impl StepReport {
    /// In the plan's order, each step before its children, and then the undos as they ran.
    fn all(run: RunId, mut steps: Vec<Step>, plan: &Plan, overrides: Overrides) -> Vec<Self> {
        let positions: HashMap<&str, usize> =
            plan.steps.iter().map(|step| &*step.id).zip(0..).collect();
        let task_at = plan.task_finder();
        // An amendment may have dropped a step that had a record, but had not started.
        steps
            .retain(|step| step.status != StepStatus::Pending || task_at(step.task_id()).is_some());
        steps.sort_by_cached_key(|step| {
            // The path of a child starts with that of its parent, which need not be among these.
            let top = step.path.split('/').next().filter(|_| !step.role.is_undo());
            let position = top.and_then(|id| positions.get(id));
            (
                position.copied().unwrap_or(usize::MAX),
                step.parent.is_some() && !step.role.is_undo(),
                step.number,
            )
        });
        let report = |step: Step| {
            let task = task_at(step.task_id()).cloned();
            let planned = task.as_ref().map(|task| task.limits).unwrap_or_default();
            let is_agent =
                step.cursor.is_none() && task.as_ref().is_some_and(|task| task.is_agent());
            Self {
                is_agent,
                limits: overrides.apply(step.number, planned),
                task,
                ..Self::of(run, step)
            }
        };
        steps.into_iter().map(report).collect()
    }

    /// A step, without what the plan says about it.
    pub fn of(run: RunId, step: Step) -> Self {
        let (trouble, waits_for) = (step.trouble.as_ref(), step.awaits());
        Self {
            input_hash: step.is_held().then(|| step.input_hash()),
            held_writes: step.held_writes().map(|(write, _)| write).collect(),
            key: step_key(run, &step.path),
            attempts: step.attempts(),
            is_agent: false,
            // A step that is backing off keeps the message of its last failure, but has not
            // stopped.
            reason: trouble.map(|trouble| trouble.reason).filter(|_| step.status.is_trouble()),
            message: trouble.map(|trouble| trouble.message.clone()),
            data: trouble.and_then(|trouble| trouble.data.clone()),
            number: step.number,
            once_key: step.once.as_ref().map(|once| once.value.key),
            parent: step.parent_number(),
            is_over: step.is_over(),
            items: step.cursor.map(|cursor| cursor.counts.into()),
            reused_from: step.reused_from().map(str::to_owned),
            tool: step.role.tool().map(str::to_owned),
            role: step.role,
            labels: step.labels,
            path: step.path,
            lane: step.lane,
            status: step.status,
            // The array is in the output of the step that it has come from.
            input: step.input.filter(|_| step.cursor.is_none()),
            output: step.output,
            rounds: step.round,
            fuel: step.fuel,
            waits_for,
            waits_for_run: match &step.wait {
                Some(Wait::Once(run)) if waits_for.is_some() => run.clone(),
                _ => None,
            },
            signals: step
                .waits
                .signals
                .into_values()
                .flatten()
                .filter(|_| waits_for.is_some())
                .collect(),
            wake_at: step.wake_at.filter(|_| waits_for.is_some()),
            retries: step.retries,
            limits: Limits::default(),
            task: None,
        }
    }
}

/// Counts the items that have stopped, and leaves out those that are finished and all but the first
/// of the others.
fn fold_items(mut steps: Vec<StepReport>, full: bool) -> Vec<StepReport> {
    let mut tallies = HashMap::<_, (u32, u32, usize)>::new();
    steps.retain(|step| {
        if !step.role.is_item() {
            return true;
        }
        let (failed, blocked, listed) = tallies.entry(step.parent).or_default();
        *failed += u32::from(step.status == StepStatus::Failed);
        *blocked += u32::from(step.status == StepStatus::Blocked);
        *listed += usize::from(!step.is_over);
        // A run must always show the step that it has stopped for.
        let is_first_of_its_kind = (step.status == StepStatus::Failed && *failed == 1)
            || (step.status == StepStatus::Blocked && *blocked == 1);
        full || (!step.is_over && (*listed <= LATEST || is_first_of_its_kind))
    });
    for step in &mut steps {
        if let (Some(items), Some(&(failed, blocked, _))) =
            (&mut step.items, tallies.get(&Some(step.number)))
        {
            (items.failed, items.blocked) = (failed, blocked);
            items.under_way = items.under_way.saturating_sub(failed + blocked);
        }
    }
    steps
}

impl LeaseReport {
    /// `steps` has all that are unfinished.
    fn all(leases: &Leases, steps: &[Step]) -> Vec<Self> {
        let now = clock::now();
        let mut reports = Vec::new();
        for (name, lease) in leases.iter() {
            let holder =
                steps.iter().find(|step| step.path == lease.holder && !step.status.is_finished());
            reports.push(Self {
                name: name.clone(),
                step: lease.holder.clone(),
                expires_at: lease.hold.expires_at,
                renewable: lease.hold.renewable,
                is_breached: leases.is_breached(lease, now),
                can_be_retaken: holder
                    .is_none_or(|step| lease.hold.renewable || lease.began_in_round_of(step)),
            });
        }
        reports.sort_by_key(|report| report.expires_at);
        reports
    }
}

impl EffectReport {
    pub(super) fn new(mut effect: Effect, is_orphaned: bool) -> Self {
        // The store learns of this at the takeover, but it is true already.
        if is_orphaned && effect.status == EffectStatus::Started {
            effect.doubt(Effect::WORKER_LOST);
        }
        let head = effect.answer.as_ref().map(|answer| &answer.head);
        Self {
            lacks_answer: effect.has_stand_in_answer(),
            is_resolved: effect.has_verdict(),
            request: None,
            id: effect.id,
            is_error: matches!(head, Some(Head::Http { status: 400.., .. })),
            key: effect.key,
            step: effect.path,
            kind: effect.kind,
            grant: effect.grant,
            write: effect.write,
            status: effect.status,
            sends: effect.sends,
            at: effect.at,
            summary: effect.summary,
            answer: effect.answer.map(|answer| answer.head.brief()),
            note: effect.note,
            set_aside: effect.is_aside,
        }
    }
}
