//! The attempts that one run has in flight.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::BoxFuture;
use stepwell_rules::run::{Attempt, Launch, StopRequest};
use tokio::task::{AbortHandle, Id, JoinError, JoinSet};

use crate::ledger::{StopSignal, Watched};

pub type Ended = Result<(Arc<Launch>, Attempt)>;

#[derive(Default)]
pub struct RunningAttempts {
    tasks: JoinSet<Result<Attempt>>,
    /// By task. What any other task gives is thrown away.
    acting: HashMap<Id, RunningAttempt>,
}

/// How the driver steers one attempt.
#[derive(Clone, Default)]
pub struct Controls {
    /// Raised when its lane is paused.
    pub lane_stop: StopSignal,
    /// Until this is set, the attempt may compute but not act.
    pub may_act: Watched<bool>,
}

/// An attempt that is dropped with this, so the driver must [let it act](RunningAttempts::let_act) to keep it.
pub struct RunningAttempt {
    pub launch: Arc<Launch>,
    controls: Controls,
    task: AbortHandle,
}

impl Drop for RunningAttempt {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl RunningAttempts {
    pub fn start(
        &mut self,
        launch: Launch,
        attempt: impl FnOnce(Arc<Launch>, Controls) -> BoxFuture<'static, Result<Attempt>>,
    ) -> RunningAttempt {
        let (launch, controls) = (Arc::new(launch), Controls::default());
        let task = self.tasks.spawn(attempt(launch.clone(), controls.clone()));
        RunningAttempt { launch, controls, task }
    }

    /// Lets an attempt act, and its result count.
    pub fn let_act(&mut self, running: RunningAttempt) {
        running.controls.may_act.update(|_| true);
        self.acting.insert(running.task.id(), running);
    }

    /// Stops the attempt of a step whose lane has been paused, if it has one.
    pub fn stop(&self, step: u32, request: StopRequest) {
        let own = self.acting.values().find(|running| running.launch.step.number == step);
        own.inspect(|running| running.controls.lane_stop.raise(request));
    }

    /// Waits for one to end, unless there is none.
    pub async fn next(&mut self) -> Option<Ended> {
        loop {
            let joined = self.tasks.join_next_with_id().await?;
            if let Some(ended) = self.if_acting(joined) {
                return Some(ended);
            }
        }
    }

    /// One that has ended already.
    pub fn try_next(&mut self) -> Option<Ended> {
        loop {
            let joined = self.tasks.try_join_next_with_id()?;
            if let Some(ended) = self.if_acting(joined) {
                return Some(ended);
            }
        }
    }

    /// Drops them all. Once this returns, none of them can send anything.
    pub async fn abort(&mut self) {
        self.tasks.shutdown().await;
    }

    fn if_acting(&mut self, joined: Result<(Id, Result<Attempt>), JoinError>) -> Option<Ended> {
        let (task, attempt) = joined.unwrap_or_else(|error| (error.id(), Err(error.into())));
        let running = self.acting.remove(&task)?;
        Some(attempt.map(|attempt| (running.launch.clone(), attempt)))
    }
}
