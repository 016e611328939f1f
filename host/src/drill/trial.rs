//! One case, from a fresh store to a final run. This plays the operator, who restarts the worker
//! and types what the run asks for.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::task::yield_now;

use super::boundary::{Case, Part, Place};
use super::expiry::{self, Expired};
use super::playback::Playback;
use super::rig::Rig;
use super::tape::Tape;
use crate::base::Timestamp;
use crate::base::shortage::Shortage;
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

/// Plays a part of the tape with a fault, or with none. An error is the drill's own, and no verdict.
pub fn play(
    tape: &Arc<Tape>,
    sandbox: &Arc<Sandbox>,
    part: Part,
    case: Option<Case>,
) -> Result<Findings> {
    in_virtual_time(tape.start, async {
        let control = Control { store: store::scratch()?, actor: "drill".to_owned(), reason: None };
        let trial = Trial { rig: Arc::new(Rig::new(tape.clone(), control, case)), sandbox, part };
        trial.create_run().await?;
        if part == Part::Undo {
            trial.begin_undo().await?;
        }
        let stuck = match trial.see_through().await {
            Err(error) if error.is::<NoVerdict>() || Shortage::behind(&*error).is_some() => {
                return Err(error);
            }
            ended => ended.err().map(|error| format!("{error:#}")),
        };
        let mut state = trial.rig.state();
        let missed =
            state.armed.is_some().then(|| "the run never came to this boundary".to_owned());
        let breach = state.witness.breaches.first().cloned().or(stuck).or(missed);
        Ok(Findings { breach, offered: state.offered.take().unwrap_or_default() })
    })?
}

struct Trial<'a> {
    rig: Arc<Rig>,
    sandbox: &'a Arc<Sandbox>,
    part: Part,
}

impl Trial<'_> {
    /// Faults cost time and rounds that the recording did not, so budgets and meters are lifted. So
    /// are leases, until they are the fault.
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

    /// Puts the run where the recorded undo found it, be that done or cancelled, and asks for one.
    async fn begin_undo(&self) -> Result<()> {
        let Rig { tape, control, .. } = &*self.rig;
        let status = tape.snapshot.run.undo.map_or(Status::Done, |undo| undo.of);
        let ended = Standing { ended_at: Some(Timestamp::now()), ..Standing::at_rest(status) };
        let steps = tape.before_undo.iter().cloned().map(Change::Step);
        let changes = steps.chain([Change::Transfer(ended)]).collect();
        control
            .store
            .commit(Commit::new(self.rig.id(), Guard::Epoch(FIRST_EPOCH), changes))
            .await?;
        self.undo().await
    }

    async fn undo(&self) -> Result<()> {
        match self.rig.control.undo(self.rig.id(), None).await? {
            Ok(_) => Ok(()),
            Err(Forbidden(why)) => bail!("the undo is refused: {why}"),
        }
    }

    async fn see_through(&self) -> Result<()> {
        let rig = &self.rig;
        let (mut idle_turns, mut progress) = (0, 0);
        while rig.state().witness.breaches.is_empty() {
            self.work().await?;
            self.await_stop().await?;
            if std::mem::take(&mut rig.state().is_expiry_due) {
                self.outlast_leases().await?;
            }
            let run = rig.control.store.run(rig.id()).await?;
            if run.status.is_final() {
                let report = rig.control.report(run.id, true).await?;
                rig.state().witness.conclude(&rig.tape, self.part, &report);
                if run.undo_status() != Some(Status::Cancelled) {
                    break;
                }
                // Unlike a run, an undo can go on after a cancel.
                self.undo().await?;
                continue;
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
        let run = self.rig.control.store.run(self.rig.id()).await?;
        let status = run.undo_status().unwrap_or(run.status);

        let witness = &mut self.rig.state().witness;
        (witness.is_hushed, witness.is_cut) = (false, false);
        witness.checked.clear();
        witness.expect(is_in_time, || "the stop took longer than its budget".to_owned());
        let is_truthful = match verdict {
            Ok(()) if request.goal == Goal::Cancel => {
                [status, run.status].contains(&Status::Cancelled)
            }
            Ok(()) => status == Status::Paused,
            Err(Forbidden(_)) => matches!(status, Status::Done | Status::Blocked | Status::Failed),
        };
        witness.expect(is_truthful, || {
            format!("the run is {status}, which is not what the stop reported")
        });
        Ok(())
    }

    /// Leaves a paused run alone until its leases have expired, and makes them count.
    async fn outlast_leases(&self) -> Result<()> {
        let (rig, store) = (&self.rig, &self.rig.control.store);
        let snapshot = store.snapshot(rig.id()).await?;
        let mortal = snapshot.leases.iter().filter(|(_, lease)| expiry::can_expire(lease));
        let end = mortal.map(|(_, lease)| lease.hold.expires_at).max();
        let Some(end) = end.filter(|_| !snapshot.run.status.is_final()) else { return Ok(()) };
        tokio::time::advance(end - Timestamp::now()).await;
        rig.state().witness.expired = Some(Expired::among(&snapshot));

        let Snapshot { run, mut leases, .. } = snapshot;
        leases.waive(Timestamp(0));
        let lift = Commit::new(run.id, Guard::Epoch(run.epoch), vec![Change::Leases(leases)]);
        store.commit(lift).await.map(drop)
    }

    async fn help(&self, run: &Run) -> Result<()> {
        let (rig, id) = (&self.rig, run.id);
        let (control, detail) = (&rig.control, rig.control.store.detail(id, 0).await?);
        let (mut ways, has_expired) = (WaysOut::default(), rig.state().witness.expired.is_some());
        for step in &detail.steps {
            let is_recorded = rig.tape.take(&step.path, step.round).is_some();
            match step.trouble.as_ref().filter(|_| step.status.is_trouble() && !step.is_over()) {
                None if step.awaits() == Some(Awaited::Approval) => {
                    rig.state().witness.approved.insert(step.path.clone());
                    control.decide(id, &step.path, "", true).await?.ok();
                }
                None => {}
                Some(trouble) if trouble.reason == Reason::LeaseExpired && has_expired => {
                    ways.force = true;
                    rig.state().witness.forced();
                }
                Some(trouble) if trouble.reason == Reason::Shortage => {
                    bail!(NoVerdict(trouble.message.clone()))
                }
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
            control.resume(id, &ways, self.sandbox, None).await?.ok();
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
