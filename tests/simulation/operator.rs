//! Types commands at random while the storm lasts, and then sees every run to its end.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::{Value, to_value};
use stepwell_rules::run::{
    Awaited, EffectStatus, Goal, Reason, Resolution, RunId, Signal, Status, StopRequest,
};
use stepwell_sandbox::clock;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::History;
use super::scenario::{LANES, pick};
use crate::control::{Report, ResumeOptions};

const MOST_ACTS: u32 = 25;
/// How often the operator comes back, once the storm is over, before a run counts as stuck.
const MOST_VISITS: u32 = 200;
/// Timers have whole milliseconds.
const SLACK: Duration = Duration::from_millis(5);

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
        for _ in 0..MOST_VISITS {
            let mut is_over = true;
            for &id in &history.scenario.runs {
                is_over &= self.help(id).await?.is_final();
            }
            if is_over && !history.observer().may_have_zombie()
                || !history.observer().complaints.is_empty()
            {
                return Ok(());
            }
            sleep(Duration::from_millis(400)).await;
        }
        let runs = history
            .stepwell
            .list(crate::store::RunFilter::Ids(history.scenario.runs.clone()), 9)
            .await?;
        bail!("a run is stuck: {}", to_value(runs)?)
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
                history.observer().edits(id);
                let steps = stepwell.report(id, false).await?.steps;
                let calls =
                    steps.iter().filter(|step| step.tool.is_some() && !step.status.is_finished());
                let paths: Vec<_> = calls.map(|call| &call.path).chain([step]).collect();
                let step = history.dice().choice(paths).unwrap();
                let verdict = stepwell.skip(id, step).await?;
                history
                    .observer()
                    .note("skips", format_args!("skip {} {step}: {verdict:?}", id.handle(None)));
            }
            22 | 23 => {
                history.observer().edits(id);
                self.resume(
                    id,
                    ResumeOptions { restart: vec![step.clone()], ..ResumeOptions::default() },
                )
                .await?;
            }
            _ => drop(self.help(id).await?),
        }
        Ok(())
    }

    async fn show(&self, id: RunId) -> Result<Report> {
        let report = self.0.stepwell.report(id, true).await?;
        self.0.observer().see(to_value(&report)?);
        Ok(report)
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
        let verdict = self.0.stepwell.stop(id, request).await?;
        self.expect_in_time(request);
        let status = self.show(id).await?.summary.status;
        let mut observer = self.0.observer();
        observer.note("stop reports", format_args!("{goal:?} {run}: {verdict:?}, {status}"));
        let is_final = verdict.is_err() || goal != Goal::Cancel || status == Status::Cancelled;
        observer.expect(is_final, format_args!("run {run} was cancelled, and is {status}"));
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
                self.0.observer().has_signalled(id, payload);
            }
        }
        Ok(())
    }

    async fn resume(&self, id: RunId, options: ResumeOptions) -> Result<()> {
        self.0.observer().resumes(id);
        let resumed = self.0.stepwell.resume_with(id, &options, None).await?;
        let mut observer = self.0.observer();
        observer.resumes(id);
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
            .for_each(|write| observer.excuse(write.key.to_string()));
        Ok(())
    }

    /// Looks at a run, and does what it asks for.
    async fn help(&self, id: RunId) -> Result<Status> {
        let (Report { summary, steps, effects, queued_signals, .. }, stepwell) =
            (self.show(id).await?, &self.0.stepwell);
        for step in &steps {
            if step.waits_for == Some(Awaited::Approval) {
                self.0.observer().approves(id, &step.path);
                stepwell.decide(id, &step.path, "", true).await?.ok();
            } else if step.waits_for == Some(Awaited::Signal) && queued_signals.is_empty() {
                self.signal(id).await?;
            }
        }
        if summary.status.is_final() || !summary.status.is_stopped() {
            return Ok(summary.status);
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
        Ok(summary.status)
    }

    /// Looks at the target, and tells the truth.
    async fn resolve(&self, id: RunId, key: String) -> Result<()> {
        let resolution = if self.0.observer().has_landed(&key) {
            Resolution::Done { status: None, body: Default::default() }
        } else {
            self.0.observer().denies_write(key.clone());
            pick(&mut self.0.dice(), [Resolution::Resend, Resolution::Resend, Resolution::Fail])
        };
        let verdict = self.0.stepwell.resolve(id, &key, resolution.clone()).await?;
        self.0
            .observer()
            .note("resolves", format_args!("resolve {} {resolution:?}: {verdict:?}", &key[..8]));
        Ok(())
    }
}
