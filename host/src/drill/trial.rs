//! One case, from a fresh store to a final run. This plays the operator, who restarts the worker
//! and types what the run asks for.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::task::yield_now;

use super::boundary::{Boundary, Case, Place};
use super::playback::Playback;
use super::rig::Rig;
use super::tape::Tape;
use crate::base::Timestamp;
use crate::base::time::in_virtual_time;
use crate::base::units::MAX_COUNT;
use crate::control::{Control, Forbidden, WaysOut};
use crate::plan::{Budget, Grant, Plan};
use crate::run::{
    Act, Awaited, Change, Goal, Leases, Reason, Resolution, Run, Snapshot, Standing, Status,
};
use crate::sandbox::Sandbox;
use crate::store::{self, Commit, FIRST_EPOCH, Guard, NewRun, Tapped};
use crate::worker::{Settings, Worker};

/// A run has stopped getting anywhere if it changes hands this often without a new round.
const MOST_IDLE_TURNS: u32 = 50;

#[derive(Default)]
pub struct Findings {
    /// The first promise that was broken.
    pub breach: Option<String>,
    pub passed: BTreeSet<Boundary>,
}

/// Plays the tape with a fault, or with none. An error is the drill's own, and no verdict.
pub fn play(tape: &Arc<Tape>, sandbox: &Arc<Sandbox>, case: Option<Case>) -> Result<Findings> {
    // After the recording, as for any later attempt: a sleep that a guest has been through is over.
    in_virtual_time(Timestamp::now(), async {
        let control = Control { store: store::scratch()?, actor: "drill".to_owned(), reason: None };
        let trial = Trial { rig: Arc::new(Rig::new(tape.clone(), control, case)), sandbox };
        trial.create_run().await?;
        let stuck = trial.see_through().await.err().map(|error| format!("{error:#}"));
        let mut state = trial.rig.state();
        let missed =
            state.armed.is_some().then(|| "the run never came to this boundary".to_owned());
        let breach = state.witness.breaches.first().cloned().or(stuck).or(missed);
        Ok(Findings { breach, passed: std::mem::take(&mut state.passed) })
    })?
}

struct Trial<'a> {
    rig: Arc<Rig>,
    sandbox: &'a Arc<Sandbox>,
}

impl Trial<'_> {
    /// Faults cost time and rounds that the recording did not, so leases, budgets and meters are lifted.
    async fn create_run(&self) -> Result<()> {
        let (Snapshot { run, plan, input, seed, overrides, .. }, store) =
            (&self.rig.tape.snapshot, &self.rig.control.store);
        let act = Act {
            at: Timestamp::now(),
            actor: String::new(),
            action: "run".to_owned(),
            reason: None,
        };
        let standing = Standing::queued(None, act.at);
        let new = NewRun {
            id: run.id,
            name: run.name.clone(),
            input: input.clone(),
            seed: *seed,
            standing,
            act,
        };
        let mut plan = Plan::clone(plan);
        plan.grants.values_mut().for_each(Grant::drop_meter);
        store.create(Arc::new(plan), Vec::new(), vec![new]).await?;

        let (mut overrides, mut leases, ample) = (*overrides, Leases::default(), Some(MAX_COUNT));
        overrides.budget = Budget { rounds: ample, effects: ample, fuel: ample };
        leases.waive(Timestamp::LAST);
        let changes = vec![Change::Overrides(overrides), Change::Leases(leases)];
        store.commit(Commit::new(run.id, Guard::Epoch(FIRST_EPOCH), changes)).await.map(drop)
    }

    async fn see_through(&self) -> Result<()> {
        let rig = &self.rig;
        let (mut idle_turns, mut progress) = (0, 0);
        while rig.state().witness.breaches.is_empty() {
            self.work().await?;
            self.await_stop().await?;
            let run = rig.control.store.run(rig.id()).await?;
            if run.status.is_final() {
                let report = rig.control.report(run.id, true).await?;
                rig.state().witness.conclude(&rig.tape, &report);
                break;
            }
            let passed = rig.state().witness.rounds_ended();
            idle_turns =
                if std::mem::replace(&mut progress, passed) == passed { idle_turns + 1 } else { 0 };
            if idle_turns > MOST_IDLE_TURNS + rig.tape.snapshot.run.steps {
                let why = run.message.map(|why| format!(": {why}")).unwrap_or_default();
                bail!("the run does not get on, and is {}{why}", run.status);
            }
            self.help(&run).await?;
        }
        Ok(())
    }

    /// Starts a worker, which takes the run if it can, until it lets go of it or crashes.
    async fn work(&self) -> Result<()> {
        let (rig, store) = (&self.rig, &self.rig.control.store);
        let tapped = Arc::new(Tapped { store: store.clone(), tap: rig.clone() });
        let settings =
            Settings { concurrency: 1, patience: Duration::ZERO, observer: Box::new(|_, _| {}) };
        let worker =
            Worker::start(tapped, self.sandbox.clone(), Arc::new(Playback(rig.clone())), settings)
                .await?;
        let (worker_id, mut is_dead) = (worker.id().clone(), rig.is_dead.subscribe());
        for (id, epoch) in store.claim(&worker_id, 1, Timestamp::now()).await? {
            tokio::select! {
                biased;
                _ = is_dead.wait_for(|is_dead| *is_dead) => {}
                driven = worker.drive(id, epoch) => driven?,
            }
        }
        drop(worker);
        while store.is_alive(&worker_id).await? {
            yield_now().await;
        }
        if rig.is_dead.send_replace(false) {
            rig.state().witness.checked.clear();
        }
        Ok(())
    }

    /// Holds a pause or cancel to its word.
    async fn await_stop(&self) -> Result<()> {
        let Some((request, command)) = self.rig.state().stop.take() else { return Ok(()) };
        let verdict = command.await??;
        let is_in_time = Timestamp::now() <= request.ends_at;
        self.rig.state().witness.is_hushed = true;
        self.work().await?;
        let status = self.rig.control.store.run(self.rig.id()).await?.status;

        let witness = &mut self.rig.state().witness;
        (witness.is_hushed, witness.is_cut) = (false, false);
        witness.checked.clear();
        witness.expect(is_in_time, || "the stop took longer than its budget".to_owned());
        let is_truthful = match verdict {
            Ok(()) if request.goal == Goal::Cancel => status == Status::Cancelled,
            Ok(()) => status == Status::Paused,
            Err(Forbidden(_)) => matches!(status, Status::Done | Status::Blocked | Status::Failed),
        };
        witness.expect(is_truthful, || {
            format!("the run is {status}, which is not what the stop reported")
        });
        Ok(())
    }

    async fn help(&self, run: &Run) -> Result<()> {
        let (rig, id) = (&self.rig, run.id);
        let (control, detail) = (&rig.control, rig.control.store.detail(id, 0).await?);
        for step in &detail.steps {
            let is_recorded = rig.tape.take(&step.path, step.round).is_some();
            match step.trouble.as_ref().filter(|_| step.status.is_trouble() && !step.is_over()) {
                None if step.awaits() == Some(Awaited::Approval) => {
                    rig.state().witness.approved.insert(step.path.clone());
                    control.decide(id, &step.path, "", true).await?.ok();
                }
                None => {}
                Some(_) if !is_recorded => drop(control.skip(id, &step.path).await?),
                Some(trouble) if trouble.reason == Reason::Timeout => {}
                Some(trouble) if trouble.reason == Reason::InDoubt => {
                    for write in
                        detail.effects.iter().filter(|e| e.write && e.id.step == step.number)
                    {
                        let place = Place::of_effect(write);
                        let resolution = match rig
                            .tape
                            .effect(&place)
                            .filter(|_| rig.state().witness.has_received(&place))
                        {
                            Some((recorded, answer)) => {
                                Resolution::Answered(answer.clone(), recorded.impact)
                            }
                            None => Resolution::Resend,
                        };
                        control.resolve(id, &write.key.to_string(), resolution).await?.ok();
                    }
                }
                Some(trouble) => {
                    bail!("step {} stopped ({}): {}", step.path, trouble.reason, trouble.message)
                }
            }
        }
        if run.status.is_stopped() {
            control.resume(id, &WaysOut::default(), self.sandbox, None).await?.ok();
        } else if run.worker.is_none() {
            match control.store.next_due().await? {
                Some(due_at) => tokio::time::advance(due_at - Timestamp::now()).await,
                None => bail!(
                    "the run waits for a {} that will never come",
                    run.awaits.unwrap_or(Awaited::Timer)
                ),
            }
        }
        Ok(())
    }
}
