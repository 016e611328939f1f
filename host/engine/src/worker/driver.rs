//! Drives one run: feeds its machine events, commits what it says, and launches its rounds.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::BoxFuture;
use stepwell_rules::base::Timestamp;
use stepwell_rules::run::{
    Change, Drain, Goal, Launch, Machine, Message, Phase, RunId, StopRequest, Totals, Transition,
};
use stepwell_sandbox::{Share, clock};
use tokio::time::Instant;

use super::attempt::attempt;
use super::executor::{Executor, Slot};
use super::running::{RunningAttempt, RunningAttempts};
use crate::ledger::{Deposed, EffectBudget, Notices, OwnedRun};
use crate::store::{Commit, Guard, Mark};

/// How often a run that commits nothing makes sure that it is still ours. A worker that was
/// frozen and deposed would otherwise sit out a long sleep.
const OWNERSHIP_CHECK: Duration = Duration::from_secs(5);

/// How long a run that the store has failed waits for it to take the answers that it holds.
const ANSWER_PATIENCE: Duration = Duration::from_secs(24 * 3600);

pub struct Driver<'a> {
    executor: &'a Executor,
    owned: Arc<OwnedRun>,
    machine: Machine,
    share: Arc<Share>,
    attempts: RunningAttempts,
    slot: Option<Slot>,
    /// The stop that the machine has been told of.
    drain: Option<Drain>,
    /// The stored request that this includes.
    stored: Option<StopRequest>,
}

impl<'a> Driver<'a> {
    /// Boxed, so that all of a run's code is compiled here, and not again by each crate that awaits it.
    #[inline(never)]
    pub fn drive(
        executor: &'a Executor,
        run: RunId,
        epoch: u64,
        notices: Notices,
        slot: Option<Slot>,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(Self::load_and_run(executor, run, epoch, notices, slot))
    }

    async fn load_and_run(
        executor: &'a Executor,
        run: RunId,
        epoch: u64,
        notices: Notices,
        slot: Option<Slot>,
    ) -> Result<()> {
        let confirmed_at = Instant::now().into();
        let snapshot = executor.store.snapshot(run).await?;
        if snapshot.run.epoch != epoch {
            return Err(Deposed.into());
        }
        notices.pass_on(Mark { mail: 0, ..Mark::of(&snapshot.run) });
        let (plan, effects) = (snapshot.plan.clone(), snapshot.run.totals.effects);
        let saved_leases = snapshot.leases.version.into();
        let machine = Machine::new(snapshot, clock::now());
        let owned = Arc::new(OwnedRun {
            store: executor.store.clone(),
            outside: executor.outside.clone(),
            worker: executor.id.clone(),
            id: run,
            epoch,
            plan,
            notices,
            effect_budget: EffectBudget::new(machine.effect_budget(), effects),
            leases: machine.leases().clone(),
            saved_leases,
            confirmed_at,
        });
        let share = Arc::new(executor.sandbox.share());
        let mut driver = Self {
            executor,
            owned,
            machine,
            share,
            attempts: RunningAttempts::default(),
            slot,
            drain: None,
            stored: None,
        };
        let driven = driver.run().await;
        if driven.as_ref().is_err_and(|error| !error.is::<Deposed>()) {
            // Dropping the other attempts would put their writes in flight in doubt.
            let request = StopRequest::new(Goal::HandBack, clock::steady(), ANSWER_PATIENCE, true);
            driver.owned.notices.stop.raise(request);
            while driver.attempts.next().await.is_some() {}
        }
        driver.attempts.abort().await;
        driven
    }

    async fn run(&mut self) -> Result<()> {
        loop {
            self.read_mail().await?;
            self.heed();
            let now = clock::now();
            self.machine.wake(now);
            if self.slot.is_none() && self.machine.phase() == Phase::Busy {
                self.slot = self.executor.slots.clone().try_acquire_owned().ok();
            }
            if self.slot.is_some() {
                self.machine.start(now);
            }

            let (phase, transition) = (self.machine.phase(), self.machine.checkpoint());
            if phase == Phase::Stopped && self.let_go_with(&transition).await? {
                return Ok(());
            }
            if !self.checkpoint(transition).await? {
                continue;
            }
            let is_long = |until: Option<Timestamp>| {
                until.map_or(Duration::MAX, |until| until - now) > self.executor.options.patience
            };
            let released = match phase {
                Phase::Done => return Ok(()),
                Phase::Stopped => self.release_stopped(),
                Phase::Asleep(until) if is_long(until) => self.machine.release_asleep(clock::now()),
                Phase::Busy if self.slot.is_some() && self.machine.can_start() => continue,
                Phase::Asleep(_) | Phase::Busy => {
                    self.slot.take_if(|_| phase != Phase::Busy);
                    self.next_event().await?;
                    continue;
                }
            };
            if self.let_go(released).await? {
                return Ok(());
            }
        }
    }

    async fn read_mail(&mut self) -> Result<()> {
        let read = self.machine.mail_read();
        if !self.owned.notices.has_mail_after(read) {
            return Ok(());
        }
        let mail = self.owned.store.mail(self.owned.id, read).await?;
        // Messages go only when their owner has read them, so another owner has.
        if mail.is_empty() {
            return Err(Deposed.into());
        }
        for (_, message) in &mail {
            if let Message::LanePaused { step, request } = message {
                self.attempts.stop(*step, self.owned.notices.receive(*request));
            }
        }
        self.machine.read(mail, clock::now());
        Ok(())
    }

    /// Tells the machine of the stop request, if there is one.
    fn heed(&mut self) -> bool {
        // In this order, so that a stored request is never taken for heeded before it is.
        self.stored = self.owned.notices.stored();
        let Some(request) = self.owned.notices.stop.current() else { return false };
        self.drain.get_or_insert_with(|| Drain::new(request, clock::steady())).request = request;
        self.machine.stop(request.goal);
        true
    }

    /// Commits what has changed, and launches the rounds that this begins. Says whether the
    /// machine is as that commit has left it.
    ///
    /// Those rounds compute while the commit syncs. They can do nothing that shows until it has,
    /// so one that must not begin after all is just dropped.
    async fn checkpoint(&mut self, transition: Transition) -> Result<bool> {
        let Transition { mut changes, spent, launches, .. } = transition;
        if self.machine.phase() == Phase::Done {
            // Done outranks any request, so it needs no commit of its own.
            changes.extend(self.machine.release(clock::now(), None));
        }
        let mut news = news_in(&changes);
        let launches: Vec<_> = launches.into_iter().map(|launch| self.start(launch)).collect();
        let receipt = self.owned.commit(changes, spent).await?;
        receipt.iter().for_each(|receipt| self.executor.outbox.add(&receipt.notifications));
        let (held, rulings) = receipt.map(|r| (r.held, r.rulings)).unwrap_or_default();
        let is_settled = held.is_empty() && rulings.is_empty();
        for (step, ruling) in rulings {
            self.machine.ruled(step, ruling, clock::now());
        }

        // A request or a message that got into the store first may bear on these rounds.
        let is_overtaken = !launches.is_empty()
            && (self.heed() || self.owned.notices.has_mail_after(self.machine.mail_read()));
        for running in launches {
            let launch = &*running.launch;
            if held.contains(&launch.step.number) {
                self.machine.held(launch);
                news.push(Change::Step(launch.step.clone().held(launch.is_first)));
            } else if is_overtaken {
                self.machine.withdrawn(launch, clock::now());
            } else {
                news.push(Change::Step(launch.step.clone()));
                self.attempts.let_act(running);
            }
        }
        self.tell(&news);
        Ok(is_settled && !is_overtaken)
    }

    fn tell(&self, news: &[Change]) {
        news.iter().for_each(|change| (self.executor.options.observer)(self.owned.id, change));
    }

    fn start(&mut self, launch: Launch) -> RunningAttempt {
        let (sandbox, share, owned) =
            (self.executor.sandbox.clone(), self.share.clone(), self.owned.clone());
        self.attempts.start(launch, |launch, controls| {
            Box::pin(async move { attempt(&sandbox, &share, &owned, &launch, controls).await })
        })
    }

    /// Waits until the machine has something new to act on.
    async fn next_event(&mut self) -> Result<()> {
        let needs_slot = self.slot.is_none() && self.machine.phase() == Phase::Busy;
        let (timer, notices) =
            (self.machine.next_timer().filter(|_| !needs_slot), &self.owned.notices);
        let mut ended = tokio::select! {
            biased;
            Some(ended) = self.attempts.next() => Some(ended),
            () = notices.stop.changed_from(self.drain.map(|drain| drain.request)) => None,
            () = notices.mail_after(self.machine.mail_read()) => None,
            () = clock::sleep_until(timer.unwrap_or_default()), if timer.is_some() => None,
            slot = self.executor.slots.clone().acquire_owned(), if needs_slot => {
                self.slot = slot.ok();
                None
            }
            () = tokio::time::sleep(OWNERSHIP_CHECK), if !needs_slot => {
                self.owned.confirm().await?;
                None
            }
        };
        // Before the attempts, so that the time they took counts as drain.
        self.heed();
        // Rounds that end together share a checkpoint.
        while let Some(joined) = ended {
            let (launch, attempt) = joined?;
            self.machine.attempted(&launch, attempt, clock::now());
            self.drain.iter_mut().for_each(|drain| drain.drained_at = clock::steady());
            ended = self.attempts.try_next();
        }
        Ok(())
    }

    fn release_stopped(&self) -> Vec<Change> {
        let pause = self.drain.and_then(|drain| drain.report(clock::steady()));
        self.machine.release(clock::now(), pause)
    }

    /// Lets go in one commit if the checkpoint has no work to save, as when a stop has only cut or
    /// withdrawn rounds.
    async fn let_go_with(
        &mut self,
        Transition { changes, spent, .. }: &Transition,
    ) -> Result<bool> {
        let saves_nothing = *spent == Totals::default()
            && changes.iter().all(|change| matches!(change, Change::Step(_)))
            && self.owned.unsaved_leases().is_none();
        Ok(saves_nothing && self.let_go([changes.clone(), self.release_stopped()].concat()).await?)
    }

    /// Commits a release, unless the store has a request that it did not consider. A message that
    /// has come meanwhile makes the run due again.
    async fn let_go(&mut self, changes: Vec<Change>) -> Result<bool> {
        let OwnedRun { store, id: run, epoch, notices, .. } = &*self.owned;
        let guard = Guard::Request { epoch: *epoch, request: self.stored };
        let news = news_in(&changes);
        let receipt = store.commit(Commit::new(*run, guard, changes)).await?;
        if receipt.found.epoch != *epoch {
            return Err(Deposed.into());
        }
        if receipt.applied {
            self.tell(&news);
            self.executor.outbox.add(&receipt.notifications);
        }

        notices.pass_on(receipt.found);
        Ok(receipt.applied)
    }
}

/// The changes that an observer is told of.
fn news_in(changes: &[Change]) -> Vec<Change> {
    let is_news = |change: &&Change| matches!(change, Change::Step(_) | Change::Transfer(_));
    changes.iter().filter(is_news).cloned().collect()
}
