//! Types commands at random while the storm lasts, and then sees every run to its end.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use futures_util::future::join;
use serde_json::{Value, to_value};
use stepwell_rules::plan::Plan;
use stepwell_rules::run::{
    Awaited, Change, EffectStatus, Goal, Reason, Resolution, Run, RunId, Signal, Standing, Status,
    Step, StopRequest,
};
use stepwell_sandbox::clock;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::History;
use super::bug::{Bug, Promise};
use super::reports::text;
use super::scenario::{LANES, pick};
use crate::Stepwell;
use crate::control::{EffectReport, Report, ResumeOptions, Summary};
use crate::store::{Commit, CommitHook, Guard, Receipt, RunFilter, Selection, Store};

const MOST_ACTS: u32 = 25;
/// How often the operator comes back, once the storm is over, before a run counts as stuck.
/// Under the slowest rate, three runs can take minutes.
const MOST_VISITS: u32 = 750;
/// Timers have whole milliseconds.
const SLACK: Duration = Duration::from_millis(5);

/// The version at which a run has needed nothing more, and whether it was over then.
type Visits = BTreeMap<RunId, ([u64; 3], bool)>;

#[derive(Clone)]
pub struct Operator(pub Arc<History>);

impl Operator {
    pub async fn work(self) -> Result<()> {
        let (history, mut commands) = (&self.0, JoinSet::new());
        let acts = history.dice().u32(..=MOST_ACTS);
        for _ in 0..acts {
            sleep(history.some_time(1500)).await;
            commands.spawn(self.clone().act());
        }
        commands.join_all().await.into_iter().collect::<Result<()>>()?;

        history.is_stormy.store(false, Relaxed);
        for lane in LANES {
            self.resume_lane(lane).await?;
        }
        let mut visits = Visits::new();
        for _ in 0..MOST_VISITS {
            let mut is_over = true;
            for &id in &history.scenario.runs {
                is_over &= self.visit(id, &mut visits).await?;
            }
            for id in self.notifications().await? {
                is_over &= self.visit(id, &mut visits).await?;
            }
            if is_over && !history.observer().may_have_zombie()
                || !history.observer().complaints.is_empty()
            {
                if let Some(telling) = history.scenario.telling.filter(|_| is_over) {
                    history.observer().see_all_told(telling);
                }
                let acts = to_value(history.stepwell.history(None, usize::MAX).await?)?;
                history.observer().see_history(&acts);
                return Ok(());
            }
            sleep(Duration::from_millis(400)).await;
        }
        let ids = [history.scenario.runs.clone(), self.notifications().await?].concat();
        let runs = history.stepwell.list(RunFilter::Ids(ids), 9).await?;
        bail!("a run is stuck: {}", to_value(runs)?)
    }

    /// Helps a run on, undoes it if it is the scenario's, and says whether all that is over. A full
    /// report is slow, so a run that has not changed gets no second one.
    async fn visit(&self, id: RunId, visits: &mut Visits) -> Result<bool> {
        let Run { epoch, revision, mail, .. } = self.0.stepwell.store.run(id).await?;
        let version = [epoch, revision, mail];
        if let Some(&(_, is_over)) = visits.get(&id).filter(|(seen, _)| *seen == version) {
            return Ok(is_over);
        }
        let summary = self.help(id).await?;
        let is_over = summary.progress().is_final()
            && (!self.0.scenario.runs.contains(&id) || self.undo(&summary).await?);
        // What was refused, or what a frozen worker may yet send, changes nothing in the store.
        if (is_over || !summary.progress().is_stopped()) && !self.0.observer().may_have_zombie() {
            visits.insert(id, (version, is_over));
        }
        Ok(is_over)
    }

    /// The runs of those that have not ended.
    async fn notifications(&self) -> Result<Vec<RunId>> {
        let plan = Some(format!("{}{}", self.0.scenario.plan.name, Plan::NOTIFYING));
        let statuses = Some(Status::UNFINISHED.into());
        let all = RunFilter::Matching(Selection { plan, statuses, ..Selection::default() });
        Ok(self.0.stepwell.store.runs(all, 10_000).await?.iter().map(|run| run.id).collect())
    }

    async fn act(self) -> Result<()> {
        let (history, stepwell) = (&self.0, &self.0.stepwell);
        let (id, step, lane, choice) = {
            let (dice, scenario) = (&mut history.dice(), &history.scenario);
            let (id, step) =
                (dice.choice(&scenario.runs).unwrap(), dice.choice(&scenario.plan.steps).unwrap());
            (*id, &step.id, pick(dice, LANES), dice.u8(..40))
        };
        match choice {
            0..9 => self.stop(id, Goal::Pause).await?,
            9 => self.stop(id, Goal::Cancel).await?,
            10..13 => self.pause_lane(lane).await?,
            13..17 => self.resume_lane(lane).await?,
            17 => {
                let limit = pick(&mut history.dice(), [None, Some(1), Some(2)]);
                history.observer().note("limits", format_args!("lane limit {lane} {limit:?}"));
                stepwell.limit_lane(lane, limit).await?;
            }
            18..21 => self.signal(id).await?,
            21 => {
                history.observer().run(id).is_edited = true;
                let steps = stepwell.report(id, false).await?.steps;
                let calls = steps
                    .iter()
                    .filter(|step| step.parent.is_some() && !step.role.is_check() && !step.is_over);
                let paths: Vec<_> = calls.map(|call| &call.path).chain([step]).collect();
                let step = history.dice().choice(paths).unwrap();
                let verdict = stepwell.skip(id, step).await?;
                history
                    .observer()
                    .note("skips", format_args!("skip {} {step}: {verdict:?}", id.handle(None)));
            }
            22 | 23 => {
                history.observer().run(id).is_edited = true;
                self.resume(
                    id,
                    ResumeOptions { restart: vec![step.clone()], ..ResumeOptions::default() },
                )
                .await?;
            }
            24 => _ = self.undo(&self.show(id).await?.summary).await?,
            _ => _ = self.help(id).await?,
        }
        Ok(())
    }

    async fn show(&self, id: RunId) -> Result<Report> {
        let report = self.0.stepwell.report(id, true).await?;
        self.0.observer().see(&self.0.scenario, to_value(&report)?.into());
        self.plant_bugs(&report).await.map(|()| report)
    }

    /// Those that alter a run behind the engine's back.
    async fn plant_bugs(&self, Report { summary, .. }: &Report) -> Result<()> {
        let store = &self.0.stepwell.store;
        let change = match self.0.bug.filter(|_| summary.progress().is_final()) {
            Some(Bug::RevivesRuns) => Change::Transfer(Standing::at_rest(Status::Paused)),
            Some(Bug::AltersOutputs)
                if let Some(step) = store.steps(summary.id, 0, 1).await?.pop() =>
            {
                Change::Step(Step { output: None, ..step })
            }
            _ => return Ok(()),
        };
        store
            .commit(Commit::decided_on(&store.run(summary.id).await?, vec![change]))
            .await
            .map(drop)
    }

    /// Asks for the undo of a run that is final, and says whether that is done.
    async fn undo(&self, summary: &Summary) -> Result<bool> {
        let id = summary.id;
        if summary.progress().is_final() && summary.undo != Some(Status::Done) {
            self.0.observer().run(id).is_stopped = false;
            self.0.observer().run(id).undos += 1;
            let verdict = self.0.stepwell.undo(id, None).await?.map(drop);
            self.0.observer().note("undos", format_args!("undo {}: {verdict:?}", id.handle(None)));
        }
        Ok(summary.undo == Some(Status::Done))
    }

    /// The handle of one of two operators who act at the same time.
    fn rival(&self) -> Stepwell {
        let mut rival = self.0.stepwell.clone();
        rival.store = rival
            .store
            .with_hook(Arc::new(Rival { ignores_revisions: self.0.has(Bug::IgnoresRevisions) }));
        rival
    }

    async fn approve_step(&self, id: RunId, path: &str) -> Result<()> {
        let is_first = self.0.observer().run(id).approved.insert(path.to_owned());
        if self.approve(id, path).await? && is_first {
            self.0.observer().run(id).approved.remove(path);
        }
        Ok(())
    }

    async fn approve_write(&self, id: RunId, write: &EffectReport) -> Result<()> {
        let (key, body) = (write.key.to_string(), text(&to_value(&write.request)?["body"]));
        let is_first = self.0.observer().on_call.approved.insert(key.clone(), body).is_none();
        if self.approve(id, &key).await? && is_first {
            self.0.observer().on_call.approved.remove(&key);
        }
        Ok(())
    }

    /// Approves a step or a write, while another operator may be denying it. Says whether that one
    /// has surely won.
    async fn approve(&self, id: RunId, path: &str) -> Result<bool> {
        let (one, other, is_contested) = (self.rival(), self.rival(), self.0.strikes(300));
        let deny = async {
            if is_contested {
                other.decide(id, path, "", false).await.map(|it| it.is_ok())
            } else {
                Ok(false)
            }
        };
        let (is_denied, approval) = join(deny, one.decide(id, path, "", true)).await;
        let (is_denied, is_approved, mut observer) =
            (is_denied?, approval?.is_ok(), self.0.observer());
        observer.note(
            "decisions",
            format_args!(
                "decide {} {path}: approved {is_approved}, denied {is_denied}",
                id.handle(None)
            ),
        );
        observer.expect(
            Promise::OneVerdict,
            !(is_denied && is_approved),
            format_args!("{path} was both approved and denied"),
        );
        Ok(is_denied && !observer.may_have_zombie())
    }

    fn request(&self, goal: Goal) -> StopRequest {
        let (budget, at_once) = {
            let dice = &mut self.0.dice();
            (pick(dice, [40, 300, 2000]), dice.bool())
        };
        StopRequest::new(goal, clock::steady(), Duration::from_millis(budget), at_once)
    }

    fn expect_in_time(&self, request: StopRequest) {
        self.0.observer().expect(
            Promise::StopInTime,
            clock::now() <= request.ends_at + SLACK,
            format_args!("{request:?} took too long"),
        );
    }

    async fn stop(&self, id: RunId, goal: Goal) -> Result<()> {
        let (request, run) = (self.request(goal), id.handle(None));
        self.0.observer().note(
            "stops",
            format_args!("{goal:?} {run} within {:?}", request.ends_at - request.at),
        );
        let undos = self.0.observer().run(id).undos;
        let lax = StopRequest::new(goal, request.at, Duration::from_secs(20), false);
        let verdict = self
            .0
            .stepwell
            .stop(id, if self.0.has(Bug::OverstaysBudgets) { lax } else { request })
            .await?;
        self.expect_in_time(request);
        let summary = self.show(id).await?.summary;
        // An undo that is done leaves its run cancelled.
        let status =
            if summary.progress() == Status::Done { summary.status } else { summary.progress() };
        let mut observer = self.0.observer();
        observer.note("stop reports", format_args!("{goal:?} {run}: {verdict:?}, {status}"));
        // Another operator may have begun an undo as soon as the cancel had taken hold.
        let is_undone = summary.status.is_final() && observer.run(id).undos > undos;
        let is_final =
            verdict.is_err() || goal != Goal::Cancel || status == Status::Cancelled || is_undone;
        observer.expect(
            Promise::FinalIsFinal,
            is_final,
            format_args!("run {run} was cancelled, and is {status}"),
        );
        Ok(())
    }

    async fn pause_lane(&self, lane: &str) -> Result<()> {
        let request = self.request(Goal::Pause);
        self.0.observer().note(
            "lane pauses",
            format_args!("lane pause {lane} within {:?}", request.ends_at - request.at),
        );
        let verdict = self.0.stepwell.pause_lane(lane, None, request).await?;
        self.expect_in_time(request);
        if let Ok(stop) = verdict {
            let mut observer = self.0.observer();
            observer
                .note("lane reports", format_args!("lane {lane} is paused: {}", stop.lane.paused));
            observer.see_doubts(&to_value(&stop.effects)?);
            observer.set_lane(lane, stop.lane.paused);
        }
        Ok(())
    }

    async fn resume_lane(&self, lane: &str) -> Result<()> {
        self.0.observer().note("lane resumes", format_args!("lane resume {lane}"));
        self.0.observer().set_lane(lane, false);
        self.0.stepwell.resume_lane(lane, None).await.map(drop)
    }

    async fn signal(&self, id: RunId) -> Result<()> {
        let payload = self.0.dice().u64(..1 << 50);
        let signal = Signal { name: "go".to_owned(), payload: Value::from(payload).into() };
        for _ in 0..2 {
            if matches!(
                self.0.stepwell.signal(id, signal.clone(), Some(payload.to_string())).await?,
                Ok(true)
            ) {
                self.0
                    .observer()
                    .note("signals", format_args!("signal {} {payload}", id.handle(None)));
                self.0.observer().run(id).signals.push(payload);
            }
        }
        Ok(())
    }

    async fn resume(&self, id: RunId, options: ResumeOptions) -> Result<()> {
        self.0.observer().run(id).is_stopped = false;
        self.0.observer().run(id).is_forced |= options.force;
        self.0.observer().run(id).is_resumed = true;
        let resumed = self.0.stepwell.resume_with(id, &options, None).await?;
        let mut observer = self.0.observer();
        observer.run(id).is_stopped = false;
        observer.note(
            "resumes",
            format_args!(
                "resume {} {:?}: {:?}",
                id.handle(None),
                options.restart,
                resumed.as_ref().err()
            ),
        );
        resumed
            .iter()
            .flat_map(|resumed| &resumed.may_repeat)
            .for_each(|write| _ = observer.excused.insert(write.key.to_string()));
        Ok(())
    }

    /// Looks at a run, and does what it asks for. Gives what it saw.
    async fn help(&self, id: RunId) -> Result<Summary> {
        let Report { summary, steps, effects, queued_signals, .. } = self.show(id).await?;
        for step in &steps {
            if !step.held_writes.is_empty() {
                for write in effects
                    .iter()
                    .filter(|it| it.status == EffectStatus::Held && it.step == step.path)
                {
                    self.approve_write(id, write).await?;
                }
            } else if step.waits_for == Some(Awaited::Approval) {
                self.approve_step(id, &step.path).await?;
            } else if step.waits_for == Some(Awaited::Signal) && queued_signals.is_empty() {
                self.signal(id).await?;
            } else if step.stops_run() && step.reused_from.is_some() {
                // Its `once` value stands for a failure, and would give that again.
                self.0.observer().run(id).is_edited = true;
                self.0.stepwell.skip(id, &step.path).await?.ok();
            }
        }
        let status = summary.progress();
        if status.is_final() || !status.is_stopped() {
            return Ok(summary);
        }
        for write in
            effects.iter().filter(|effect| effect.write && effect.status == EffectStatus::InDoubt)
        {
            self.resolve(id, write.key.to_string()).await?;
        }
        self.resume(
            id,
            ResumeOptions {
                force: summary.reason == Some(Reason::LeaseExpired),
                ..ResumeOptions::default()
            },
        )
        .await?;
        Ok(summary)
    }

    /// Looks at the target, and tells the truth.
    async fn resolve(&self, id: RunId, key: String) -> Result<()> {
        let resolution = if self.0.observer().traffic.has_landed(&key) {
            Resolution::Done { status: None, body: Default::default() }
        } else {
            self.0.observer().denies_write(key.clone());
            pick(&mut self.0.dice(), [Resolution::Resend, Resolution::Resend, Resolution::Fail])
        };
        let (one, other) = (self.rival(), self.rival());
        let (first, second) = join(
            one.resolve(id, &key, resolution.clone()),
            other.resolve(id, &key, resolution.clone()),
        )
        .await;
        let (verdicts, mut observer) = ([first?, second?], self.0.observer());
        observer
            .note("resolves", format_args!("resolve {} {resolution:?}: {verdicts:?}", &key[..8]));
        observer.expect(
            Promise::OneVerdict,
            verdicts.iter().any(Result::is_err),
            format_args!("{key} was resolved twice"),
        );
        Ok(())
    }
}

/// Lets another operator come between a look at a run and the commit that follows from it.
struct Rival {
    ignores_revisions: bool,
}

#[async_trait]
impl CommitHook for Rival {
    async fn commit(&self, store: &Store, mut commit: Commit) -> Result<Receipt> {
        tokio::task::yield_now().await;
        if self.ignores_revisions {
            commit.guard = Guard::Epoch(store.run(commit.run).await?.epoch);
        }
        store.commit(commit).await
    }
}
