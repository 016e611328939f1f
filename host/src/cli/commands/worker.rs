//! `stepwell worker`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, value_parser};

use super::CONCURRENCY;
use crate::base::text;
use crate::cli::signals::Interrupts;
use crate::cli::{Context, Exit};
use crate::run::{Awaited, Change, Goal, RunId, Standing, Step};
use crate::sandbox::Sandbox;
use crate::store::Store;
use crate::worker::{Settings, Worker};

/// Leaving a run in the store and loading it again is not worth it for a shorter sleep.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct WorkerArgs {
    #[command(flatten)]
    capacity: Capacity,
    /// Exit once there is nothing to execute, and no run wakes within a minute
    #[arg(long)]
    until_idle: bool,
}

/// The flag of every command that executes whatever is due.
#[derive(Args)]
pub struct Capacity {
    /// How many runs execute at once
    #[arg(long, value_name = "N", default_value_t = CONCURRENCY, value_parser = value_parser!(u16).range(1..))]
    concurrency: u16,
}

impl WorkerArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let mut interrupts = Interrupts::catch()?;
        let worker = self.capacity.start(context.open_or_create(None).await?.store).await?;
        work(&worker, &mut interrupts, self.until_idle).await.map(|()| Exit::Ok)
    }
}

impl Capacity {
    pub async fn start(&self, store: Arc<dyn Store>) -> Result<Arc<Worker>> {
        let settings = Settings {
            concurrency: self.concurrency.into(),
            patience: PATIENCE,
            observer: Box::new(log_change),
        };
        let sandbox = Arc::new(Sandbox::new(self.concurrency)?);
        let worker = Worker::start_live(store.clone(), sandbox, settings).await?;
        tracing::info!(worker = worker.id().0, store = %store.location(), "ready");
        Ok(worker)
    }
}

/// Executes runs until a signal has come, and they are handed back.
pub async fn work(
    worker: &Arc<Worker>,
    interrupts: &mut Interrupts,
    until_idle: bool,
) -> Result<()> {
    let mut serving = std::pin::pin!(worker.serve(until_idle));
    loop {
        tokio::select! {
            served = &mut serving => return served,
            interrupt = interrupts.next(Goal::HandBack) => {
                worker.leave(interrupt.request);
                tracing::info!(now = interrupt.is_urgent, "draining");
            }
        }
    }
}

/// Logs each step that ends or begins to wait for approval, and each run that stops.
pub fn log_change(run: RunId, change: &Change) {
    match change {
        Change::Step(Step { path, status, trouble: Some(trouble), .. }) if status.is_trouble() => {
            let (reason, detail) = (trouble.reason.as_str(), &*text::escape(&trouble.message));
            tracing::warn!(%run, step = path, reason, detail, "step {status}");
        }
        Change::Step(Step { path, status, .. }) if status.is_finished() => {
            tracing::info!(%run, step = path, "step {status}");
        }
        Change::Step(step) if step.awaits() == Some(Awaited::Approval) => {
            tracing::info!(%run, step = step.path, "step waiting for approval");
        }
        Change::Transfer(Standing { status, reason, .. }) if status.is_stopped() => {
            tracing::info!(%run, reason = reason.map(|reason| reason.as_str()), "{status}");
        }
        _ => {}
    }
}
