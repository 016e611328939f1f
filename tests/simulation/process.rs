//! A worker's process, which can crash, freeze, lose a commit, or be asked to leave.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use stepwell_rules::run::{Goal, StopRequest};
use stepwell_sandbox::clock;

use tokio::time::{Instant, sleep, sleep_until};

use super::History;
use super::target::Target;
use crate::WorkerOptions;
use crate::ledger::{StopSignal, Watched};
use crate::store::{Commit, CommitHook, Receipt, Store};
use crate::worker::Worker;

#[derive(Clone, Copy, Default, PartialEq)]
enum Life {
    #[default]
    Alive,
    FrozenUntil(Instant),
    Dead,
}

pub struct Process {
    pub history: Arc<History>,
    pub name: &'static str,
    life: Watched<Life>,
    leave: StopSignal,
}

/// Keeps a worker going, with a new process whenever one has ended.
pub async fn supervise(history: Arc<History>, name: &'static str) -> Result<()> {
    loop {
        let life = Watched::default();
        let process = Arc::new(Process {
            history: history.clone(),
            name,
            life,
            leave: StopSignal::default(),
        });
        let store = history.stepwell.store.with_hook(process.clone());
        let (concurrency, patience) = (history.dice().usize(1..=2), Duration::from_millis(500));
        let options = WorkerOptions { patience, ..WorkerOptions::default() };
        let (sandbox, target) =
            (history.stepwell.loader.sandbox()?, Arc::new(Target(process.clone())));
        let worker = Worker::start(store, sandbox, target, concurrency, options).await?;

        tokio::select! {
            biased;
            () = process.life.wait_for(|life| life == Life::Dead) => {}
            // A worker that is leaving gives up on a store that fails.
            _ = worker.serve(false) => {}
            () = process.pass_on_leave(&worker) => {}
        }
        process.life.update(|_| Life::Dead);
        drop(worker);
        sleep(history.some_time(1000)).await;
    }
}

impl Process {
    /// Tells the worker of every request to leave, as its signal handler would.
    async fn pass_on_leave(&self, worker: &Worker) {
        let mut passed_on = None;
        loop {
            self.leave.changed_from(passed_on).await;
            passed_on = self.leave.current();
            passed_on.into_iter().for_each(|request| worker.leave(request));
        }
    }

    /// Returns when the process can go on, which a dead one never can.
    pub async fn run_on(&self) {
        loop {
            let life = self.life.get();
            match life {
                Life::FrozenUntil(time) if time > Instant::now() => sleep_until(time).await,
                Life::Alive | Life::FrozenUntil(_) => return,
                Life::Dead => std::future::pending().await,
            }
        }
    }

    /// A moment at which something may befall the process.
    pub async fn risk(&self) {
        let history = &self.history;
        if self.life.get() != Life::Dead && history.strikes(history.scenario.worker_faults / 2) {
            let fate = history.dice().u8(..5);
            let what = match fate {
                0 | 1 => {
                    self.life.update(|_| Life::Dead);
                    "crashes"
                }
                2 | 3 => {
                    let span = Duration::from_millis(history.dice().u64(..4000));
                    self.life.update(|_| Life::FrozenUntil(Instant::now() + span));
                    history.observer().worker_freezes(self.name, span);
                    "freezes"
                }
                _ => {
                    self.leave.raise(StopRequest::new(
                        Goal::HandBack,
                        clock::now(),
                        history.some_time(4000),
                        false,
                    ));
                    "is told to leave"
                }
            };
            history.observer().note(what, format_args!("worker {} {what}", self.name));
        }
        self.run_on().await;
    }
}

#[async_trait]
impl CommitHook for Process {
    async fn enter(&self) {
        // The other worker may come between any two calls.
        tokio::task::yield_now().await;
        self.run_on().await;
    }

    async fn commit(&self, store: &Store, mut commit: Commit) -> Result<Receipt> {
        let history = &self.history;
        history.bug.inspect(|bug| bug.in_commit(&mut commit));
        sleep(Duration::from_millis(1)).await;
        self.risk().await;
        if history.strikes(history.scenario.worker_faults / 4) {
            history
                .observer()
                .note("failed commits", format_args!("a commit of worker {} fails", self.name));
            history.observer().traffic.commit_fails(&commit.run.to_string());
            bail!("the disk is full");
        }
        let receipt = store.commit(commit).await?;
        self.risk().await;
        Ok(receipt)
    }
}
