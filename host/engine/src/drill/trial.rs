//! One case, from a fresh store to a final run. This plays the operator, who restarts the worker
//! and types what the run asks for.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use stepwell_rules::base::Timestamp;
use stepwell_rules::base::shortage::Shortage;
use stepwell_rules::base::units::MAX_COUNT;
use stepwell_rules::effect::Grant;
use stepwell_rules::plan::{Budget, Plan};
use stepwell_rules::run::{
    Awaited, Change, Goal, Leases, Reason, Resolution, Run, Snapshot, Standing, Status, Verb,
};
use stepwell_sandbox::clock::{self, in_virtual_time};
use tokio::task::yield_now;

use super::boundary::{Case, Part, Place};
use super::expiry::{self, Expired};
use super::injector::FaultInjector;
use super::playback::Playback;
use super::recording::Recording;
use crate::control::{ResumeOptions, Stepwell};
use crate::store::{Commit, FIRST_EPOCH, Guard, NewRun};
use crate::worker::Worker;
use crate::{Loader, WorkerOptions};

/// A run has stopped getting anywhere if it changes hands this often without a new round.
const MOST_IDLE_TURNS: u32 = 50;

/// The machine has stopped a trial, which says nothing about the run.
#[derive(Debug, thiserror::Error)]
#[error("the drill has no verdict: {0}")]
struct NoVerdict(String);

#[derive(Default)]
pub struct Findings {
    /// The first promise that was broken.
    pub breach: Option<String>,
    /// What there is to play, if this was a trial with no fault.
    pub offered: BTreeSet<Case>,
}

/// Plays a part of the recording with a fault, or with none. An error is the drill's own, and no
/// verdict.
pub fn play(
    recording: &Arc<Recording>,
    loader: &Loader,
    part: Part,
    case: Option<Case>,
) -> Result<Findings> {
    in_virtual_time(recording.start, async {
        let stepwell = Stepwell::scratch(loader.clone())?.acting_as("drill");
        let trial = Trial {
            injector: Arc::new(FaultInjector::new(recording.clone(), stepwell, case)),
            part,
        };
        trial.create_run().await?;
        if part == Part::Undo {
            trial.begin_undo().await?;
        }
        let stuck = match trial.run_to_end().await {
            Err(error) if error.is::<NoVerdict>() || Shortage::behind(&*error).is_some() => {
                return Err(error);
            }
            ended => ended.err().map(|error| format!("{error:#}")),
        };
        let mut state = trial.injector.state();
        let missed =
            state.armed.is_some().then(|| "the run never came to this boundary".to_owned());
        let breach = state.checker.breaches.first().cloned().or(stuck).or(missed);
        Ok(Findings { breach, offered: state.offered.take().unwrap_or_default() })
    })?
}

struct Trial {
    injector: Arc<FaultInjector>,
    part: Part,
}

impl Trial {
    /// Faults cost time and rounds that the recording did not, so budgets, meters and rates are
    /// lifted. So are leases, until they are the fault.
    async fn create_run(&self) -> Result<()> {
        let (Snapshot { run, plan, input, seed, overrides, .. }, store) =
            (&self.injector.recording.snapshot, &self.injector.stepwell.store);
        let act = self.injector.stepwell.act(Verb::Run, "");
        let standing = Standing::queued(None, act.at);
        let new = NewRun {
            traceparent: None,
            id: run.id,
            name: run.name.clone(),
            input: input.clone(),
            labels: run.labels.clone(),
            seed: *seed,
            standing,
            act,
        };
        let mut plan = Plan::clone(plan);
        plan.grants.values_mut().for_each(Grant::isolate);
        plan.leave_to_operator();
        store.create(Arc::new(plan), Vec::new(), vec![new]).await?;

        let (mut overrides, mut leases, ample) = (*overrides, Leases::default(), Some(MAX_COUNT));
        overrides.budget = Budget { rounds: ample, effects: ample, fuel: ample };
        leases.waive(Timestamp::LAST);
        let changes = vec![Change::Overrides(overrides), Change::Leases(leases)];
        store.commit(Commit::new(run.id, Guard::Epoch(FIRST_EPOCH), changes)).await.map(drop)
    }

    /// Puts the run where the recorded undo found it, be that done or cancelled, and asks for one.
    async fn begin_undo(&self) -> Result<()> {
        let FaultInjector { recording, stepwell, .. } = &*self.injector;
        let status = recording.snapshot.run.undo.map_or(Status::Done, |undo| undo.of);
        let ended = Standing { ended_at: Some(clock::now()), ..Standing::at_rest(status) };
        let steps = recording.before_undo.iter().flat_map(|step| {
            let input = step.input.clone().map(|input| Change::Input { step: step.number, input });
            [Change::Step(step.clone())].into_iter().chain(input)
        });
        let changes = steps.chain([Change::Transfer(ended)]).collect();
        stepwell
            .store
            .commit(Commit::new(self.injector.id(), Guard::Epoch(FIRST_EPOCH), changes))
            .await?;
        self.undo().await
    }

    async fn undo(&self) -> Result<()> {
        match self.injector.stepwell.undo(self.injector.id(), None).await? {
            Ok(_) => Ok(()),
            Err(why) => bail!("the undo is refused: {why}"),
        }
    }

    async fn run_to_end(&self) -> Result<()> {
        let injector = &self.injector;
        let (mut idle_turns, mut progress) = (0, 0);
        while injector.state().checker.breaches.is_empty() {
            self.work().await?;
            self.await_stop().await?;
            if std::mem::take(&mut injector.state().is_expiry_due) {
                self.outlast_leases().await?;
            }
            let run = injector.stepwell.store.run(injector.id()).await?;
            if run.status.is_final() {
                let report = injector.stepwell.report(run.id, true).await?;
                injector.state().checker.conclude(&injector.recording, self.part, &report);
                if run.undo_status() != Some(Status::Cancelled) {
                    break;
                }
                // Unlike a run, an undo can go on after a cancel.
                self.undo().await?;
                continue;
            }
            let passed = injector.state().checker.rounds_ended();
            idle_turns =
                if std::mem::replace(&mut progress, passed) == passed { idle_turns + 1 } else { 0 };
            if idle_turns > MOST_IDLE_TURNS + injector.recording.snapshot.run.steps {
                let why = run.message.map(|why| format!(": {why}")).unwrap_or_default();
                bail!("the run does not get on, and is {}{why}", run.status);
            }
            self.help(&run).await?;
        }
        Ok(())
    }

    /// Starts a worker, which takes the run if it can, until it lets go of it or crashes.
    async fn work(&self) -> Result<()> {
        let (injector, store) = (&self.injector, &self.injector.stepwell.store);
        let options = WorkerOptions { patience: Duration::ZERO, ..WorkerOptions::default() };
        let (sandbox, outside) =
            (injector.stepwell.loader.sandbox()?, Arc::new(Playback(injector.clone())));
        let worker =
            Worker::start(store.with_hook(injector.clone()), sandbox, outside, 1, options).await?;
        let (worker_id, mut is_dead) = (worker.id().clone(), injector.is_dead.subscribe());
        for (id, epoch) in store.claim(&worker_id, 1, clock::now()).await? {
            tokio::select! {
                biased;
                _ = is_dead.wait_for(|is_dead| *is_dead) => {}
                driven = worker.execute(id, epoch, None) => driven?,
            }
        }
        drop(worker);
        while store.is_alive(&worker_id).await? {
            yield_now().await;
        }
        if injector.is_dead.send_replace(false) {
            injector.state().checker.checked.clear();
        }
        Ok(())
    }

    /// Holds a pause or cancel to its word.
    async fn await_stop(&self) -> Result<()> {
        let Some((request, command)) = self.injector.state().stop.take() else { return Ok(()) };
        let verdict = command.await??;
        let is_in_time = clock::now() <= request.ends_at;
        self.injector.state().checker.is_stopped = true;
        self.work().await?;
        let run = self.injector.stepwell.store.run(self.injector.id()).await?;
        let status = run.undo_status().unwrap_or(run.status);

        let checker = &mut self.injector.state().checker;
        (checker.is_stopped, checker.is_cut) = (false, false);
        checker.checked.clear();
        checker.expect(is_in_time, || "the stop took longer than its budget".to_owned());
        let is_truthful = match verdict {
            Ok(()) if request.goal == Goal::Cancel => {
                [status, run.status].contains(&Status::Cancelled)
            }
            Ok(()) => status == Status::Paused,
            Err(_) => matches!(status, Status::Done | Status::Blocked | Status::Failed),
        };
        checker.expect(is_truthful, || {
            format!("the run is {status}, which is not what the stop reported")
        });
        Ok(())
    }

    /// Leaves a paused run alone until its leases have expired, and makes them count.
    async fn outlast_leases(&self) -> Result<()> {
        let (injector, store) = (&self.injector, &self.injector.stepwell.store);
        let snapshot = store.snapshot(injector.id()).await?;
        let mortal = snapshot.leases.iter().filter(|(_, lease)| expiry::can_expire(lease));
        let end = mortal.map(|(_, lease)| lease.hold.expires_at).max();
        let Some(end) = end.filter(|_| !snapshot.run.status.is_final()) else { return Ok(()) };
        tokio::time::advance(end - clock::now()).await;
        injector.state().checker.expired = Some(Expired::among(&snapshot));

        let Snapshot { run, mut leases, .. } = snapshot;
        leases.waive(Timestamp(0));
        let lift = Commit::new(run.id, Guard::Epoch(run.epoch), vec![Change::Leases(leases)]);
        store.commit(lift).await.map(drop)
    }

    async fn help(&self, run: &Run) -> Result<()> {
        let (injector, id) = (&self.injector, run.id);
        let (stepwell, detail) = (&injector.stepwell, injector.stepwell.store.detail(id, 0).await?);
        let (mut options, has_expired) =
            (ResumeOptions::default(), injector.state().checker.expired.is_some());
        for step in &detail.steps {
            let is_recorded = injector.recording.round(&step.path, step.round).is_some();
            match step.trouble.as_ref().filter(|_| step.status.is_trouble() && !step.is_over()) {
                None if step.awaits() == Some(Awaited::Approval) => {
                    injector.state().checker.approved.insert(step.path.clone());
                    stepwell.decide_on_step(id, &step.path, "", true, |_, _| Ok(())).await?.ok();
                }
                None => {}
                Some(trouble) if trouble.reason == Reason::LeaseExpired && has_expired => {
                    options.force = true;
                    injector.state().checker.forced();
                }
                Some(trouble) if trouble.reason == Reason::Shortage => {
                    bail!(NoVerdict(trouble.message.clone()))
                }
                Some(_) if !is_recorded => drop(stepwell.skip(id, &step.path).await?),
                Some(trouble) if trouble.reason == Reason::Timeout => {}
                Some(trouble) if trouble.reason == Reason::InDoubt => {
                    for write in
                        detail.effects.iter().filter(|e| e.write && e.id.step == step.number)
                    {
                        let place = Place::of_effect(write);
                        let resolution = match injector
                            .recording
                            .effect(&place)
                            .filter(|_| injector.state().checker.has_received(&place))
                        {
                            Some((recorded, answer)) => {
                                Resolution::Answered(answer.clone(), recorded.impact)
                            }
                            None => Resolution::Resend,
                        };
                        stepwell.resolve(id, &write.key.to_string(), resolution).await?.ok();
                    }
                }
                Some(trouble) => {
                    bail!("step {} stopped ({}): {}", step.path, trouble.reason, trouble.message)
                }
            }
        }
        if run.status.is_stopped() {
            stepwell.resume_with(id, &options, None).await?.ok();
        } else if run.worker.is_none() {
            match stepwell.store.next_due().await? {
                Some(due_at) => tokio::time::advance(due_at - clock::now()).await,
                None => bail!(
                    "the run waits for a {} that will never come",
                    run.awaits.unwrap_or(Awaited::Timer)
                ),
            }
        }
        Ok(())
    }
}
