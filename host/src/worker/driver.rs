//! Drives one run: feeds its machine events, commits what it says, and launches its rounds.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::JoinSet;

use super::attempt::attempt;
use super::{Slot, Worker};
use crate::base::Timestamp;
use crate::ledger::{Allowance, Deposed, RunLink, StopSignal};
use crate::run::{
    Attempt, Change, Ending, Goal, Launch, Machine, Phase, RunId, StopRequest, Totals, Transition,
};
use crate::store::{Commit, Guard};

/// How often a run that commits nothing makes sure that it is still ours. A worker that was
/// frozen and deposed would otherwise sit out a long sleep.
const OWNERSHIP_CHECK: Duration = Duration::from_secs(5);

pub struct Driver<'a> {
    worker: &'a Arc<Worker>,
    link: Arc<RunLink>,
    machine: Machine,
    attempts: JoinSet<(Launch, Result<Attempt>)>,
    slot: Option<Slot>,
    /// The stop request that the machine has been told of.
    heeded: Option<StopRequest>,
}

impl<'a> Driver<'a> {
    pub async fn drive(
        worker: &'a Arc<Worker>,
        run: RunId,
        epoch: u64,
        signal: StopSignal,
        slot: Option<Slot>,
    ) -> Result<()> {
        let snapshot = worker.store.snapshot(run).await?;
        if snapshot.run.epoch != epoch {
            return Err(Deposed.into());
        }
        snapshot.run.request.into_iter().for_each(|request| signal.raise(request));
        let (plan, effects) = (snapshot.plan.clone(), snapshot.run.totals.effects);
        let machine = Machine::new(snapshot, Timestamp::now());
        let link = Arc::new(RunLink {
            store: worker.store.clone(),
            outside: worker.outside.clone(),
            run,
            epoch,
            plan,
            signal,
            allowance: Allowance::new(machine.effect_budget(), effects),
        });
        let mut driver =
            Self { worker, link, machine, attempts: JoinSet::new(), slot, heeded: None };
        let driven = driver.run().await;
        if driven.as_ref().is_err_and(|error| !error.is::<Deposed>()) {
            // Dropping the other attempts would put their writes in flight in doubt.
            let budget = StopRequest::DEFAULT_BUDGET;
            driver.link.signal.raise(StopRequest::new(
                Goal::HandBack,
                Timestamp::now(),
                budget,
                true,
            ));
            while driver.attempts.join_next().await.is_some() {}
        }
        driven
    }

    async fn run(&mut self) -> Result<()> {
        loop {
            self.heed();
            let now = Timestamp::now();
            if self.slot.is_none() && self.machine.phase(now) == Phase::Busy {
                self.slot = self.worker.slot_unless_stopped(&self.link.signal).await;
                continue;
            }

            let Transition { mut changes, spent, launches } = self.machine.advance(now);
            let phase = self.machine.phase(now);
            if phase == Phase::Done {
                // Done outranks any request, so it needs no commit of its own.
                changes.extend(self.machine.release(now));
            }
            self.checkpoint(changes, spent).await?;

            // A request that the checkpoint found holds back the rounds that it began.
            if self.heed() && !launches.is_empty() {
                for launch in &launches {
                    self.machine.attempted(launch, Ending::Interrupted.into(), Timestamp::now());
                }
                continue;
            }
            launches.into_iter().for_each(|launch| self.launch(launch));
            match phase {
                Phase::Done => return Ok(()),
                Phase::Stopped => return self.release().await,
                Phase::Asleep(_) if self.heeded.is_some() => return self.release().await,
                Phase::Asleep(until) if until - now > self.worker.settings.patience => {
                    return self.release().await;
                }
                Phase::Asleep(_) => self.slot = None,
                Phase::Busy => {}
            }
            self.next_event().await?;
        }
    }

    /// Tells the machine of the stop request, if there is one.
    fn heed(&mut self) -> bool {
        self.heeded = self.link.signal.current();
        self.heeded.inspect(|&request| self.machine.stop(request, Timestamp::now())).is_some()
    }

    async fn checkpoint(&self, changes: Vec<Change>, spent: Totals) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let news = news_in(&changes);
        self.link.commit(changes, spent).await?;
        self.tell(&news);
        Ok(())
    }

    fn tell(&self, news: &[Change]) {
        news.iter().for_each(|change| (self.worker.settings.observer)(self.link.run, change));
    }

    fn launch(&mut self, launch: Launch) {
        let (sandbox, link) = (self.worker.sandbox.clone(), self.link.clone());
        self.attempts.spawn(async move {
            let report = attempt(&sandbox, &link, &launch).await;
            (launch, report)
        });
    }

    /// Waits until the machine has something new to act on.
    async fn next_event(&mut self) -> Result<()> {
        let timer = self.machine.next_timer();
        let mut ended = tokio::select! {
            biased;
            Some(ended) = self.attempts.join_next() => Some(ended),
            () = self.link.signal.changed_from(self.heeded) => None,
            () = timer.unwrap_or_default().arrive(), if timer.is_some() => None,
            () = tokio::time::sleep(OWNERSHIP_CHECK) => {
                if self.link.store.run(self.link.run).await?.epoch != self.link.epoch {
                    return Err(Deposed.into());
                }
                None
            }
        };
        // Before the attempts, so that the time they took counts as drain.
        self.heed();
        // Rounds that end together share a checkpoint.
        while let Some(joined) = ended {
            let (launch, report) = joined?;
            self.machine.attempted(&launch, report?, Timestamp::now());
            ended = self.attempts.try_join_next();
        }
        Ok(())
    }

    /// Lets go of the run, as the latest request in the store would have it.
    async fn release(&mut self) -> Result<()> {
        let RunLink { store, run, epoch, .. } = &*self.link;
        let mut stored = self.heeded.filter(|request| request.goal != Goal::HandBack);
        loop {
            let (guard, changes) =
                (Guard::Unchanged(*epoch, stored), self.machine.release(Timestamp::now()));
            let news = news_in(&changes);
            let receipt = store.commit(Commit::new(*run, guard, changes)).await?;
            if receipt.applied {
                self.tell(&news);
                return Ok(());
            }
            if receipt.epoch != *epoch {
                return Err(Deposed.into());
            }
            stored = receipt.request;
            stored.into_iter().for_each(|request| self.machine.stop(request, Timestamp::now()));
        }
    }
}

/// The changes that an observer is told of.
fn news_in(changes: &[Change]) -> Vec<Change> {
    let is_news = |change: &&Change| matches!(change, Change::Step(_) | Change::Transfer(_));
    changes.iter().filter(is_news).cloned().collect()
}
