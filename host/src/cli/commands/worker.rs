//! `stepwell worker`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, value_parser};

use super::CONCURRENCY;
use crate::cli::signals::Interrupts;
use crate::cli::{Context, Exit};
use crate::run::{Change, Goal, RunId, Standing};
use crate::sandbox::Sandbox;
use crate::worker::{Settings, Worker};

/// Leaving a run in the store and loading it again is not worth it for a shorter sleep.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct WorkerArgs {
    /// How many runs execute at once
    #[arg(long, value_name = "N", default_value_t = CONCURRENCY, value_parser = value_parser!(u16).range(1..))]
    concurrency: u16,
    /// Exit once there is nothing to execute, and no run wakes within a minute
    #[arg(long)]
    until_idle: bool,
}

impl WorkerArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let mut interrupts = Interrupts::catch()?;
        let store = context.open().await?.store;
        let settings = Settings {
            concurrency: self.concurrency.into(),
            patience: PATIENCE,
            observer: Box::new(log_stop),
        };
        let sandbox = Arc::new(Sandbox::new(self.concurrency)?);
        let worker = Worker::start_live(store.clone(), sandbox, settings).await?;
        tracing::info!(worker = worker.id().0, store = %store.location(), "ready");

        let mut serving = std::pin::pin!(worker.serve(self.until_idle));
        loop {
            tokio::select! {
                served = &mut serving => return served.map(|()| Exit::Ok),
                interrupt = interrupts.next(Goal::HandBack) => {
                    tracing::info!(now = interrupt.is_urgent, "draining");
                    worker.leave(interrupt.request);
                }
            }
        }
    }
}

pub fn log_stop(run: RunId, change: &Change) {
    if let Change::Transfer(Standing { status, reason, .. }) = change
        && status.is_stopped()
    {
        tracing::info!(%run, reason = reason.map(|reason| reason.as_str()), "{status}");
    }
}
