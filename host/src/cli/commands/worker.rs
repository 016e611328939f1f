//! `stepwell worker`.

use std::sync::Arc;

use anyhow::Result;
use clap::{Args, value_parser};
use stepwell_engine::{Settings, Stepwell, Worker, WorkerOptions};
use stepwell_rules::base::text;
use stepwell_rules::run::{Awaited, Change, Goal, RunId, Standing, Step};

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::signals::Interrupts;

#[derive(Args)]
pub struct WorkerArgs {
    #[command(flatten)]
    pub capacity: Capacity,
    /// Exit once there is nothing to execute, and no run wakes within a minute
    #[arg(long)]
    until_idle: bool,
}

// The flag of every command that executes whatever is due.
#[derive(Args)]
pub struct Capacity {
    /// How many runs execute at once
    #[arg(long, value_name = "N", default_value_t = Settings::CONCURRENCY, value_parser = value_parser!(u16).range(1..))]
    pub concurrency: u16,
}

impl WorkerArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let mut interrupts = Interrupts::catch()?;
        let worker = start(&context.open_or_create(None).await?).await?;
        work(&worker, &mut interrupts, self.until_idle).await.map(|()| Exit::Ok)
    }
}

/// Starts a worker that logs what it does.
pub async fn start(stepwell: &Stepwell) -> Result<Arc<Worker>> {
    let worker = stepwell
        .worker(WorkerOptions { observer: Box::new(log_change), ..WorkerOptions::default() })
        .await?;
    tracing::info!(worker = worker.id().0, store = %stepwell.location(), "ready");
    Ok(worker)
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
