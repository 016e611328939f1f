//! The attempts that one run has in flight.

use std::panic::AssertUnwindSafe;

use anyhow::{Result, anyhow};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use stepwell_rules::run::{Attempt, Launch};
use tokio::task::JoinSet;

pub type Ended = (Launch, Result<Attempt>);

#[derive(Default)]
pub struct RunningAttempts {
    tasks: JoinSet<Ended>,
    /// One that has ended without a task.
    landed: Option<Result<Ended>>,
}

impl RunningAttempts {
    pub fn spawn(&mut self, attempt: BoxFuture<'static, Ended>) {
        self.tasks.spawn(attempt);
    }

    /// Gives an attempt its first turn on this task, and its own task only if it needs more. A
    /// short round is over by then, sooner than another thread could have been woken for it.
    pub fn start_here(&mut self, mut attempt: BoxFuture<'static, Ended>) {
        if self.landed.is_some() {
            return self.spawn(attempt);
        }
        match AssertUnwindSafe(&mut attempt).catch_unwind().now_or_never() {
            Some(ended) => self.landed = Some(ended.map_err(|_| anyhow!("an attempt panicked"))),
            None => self.spawn(attempt),
        }
    }

    /// Waits for one to end, unless there is none.
    pub async fn next(&mut self) -> Option<Result<Ended>> {
        match self.landed.take() {
            None => Some(self.tasks.join_next().await?.map_err(Into::into)),
            landed => landed,
        }
    }

    /// Drops them all. Once this returns, none of them can send anything.
    pub async fn abort(&mut self) {
        self.tasks.shutdown().await;
    }

    /// One that has ended already.
    pub fn try_next(&mut self) -> Option<Result<Ended>> {
        self.landed.take().or_else(|| Some(self.tasks.try_join_next()?.map_err(Into::into)))
    }
}
