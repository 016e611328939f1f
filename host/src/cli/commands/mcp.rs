//! `stepwell mcp`.

use std::path::PathBuf;
use std::pin::pin;

use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use stepwell_engine::operator::{Notifier, stop_request};
use stepwell_engine::{Worker, WorkerOptions};
use stepwell_rules::base::units;
use stepwell_rules::run::Goal;

use super::check::VarArgs;
use super::worker::log_change;
use crate::cli::context::{Context, Why};
use crate::cli::exit::Exit;
use crate::cli::foreground::finish_notifying;
use crate::cli::out;
use crate::cli::signals::Interrupts;
use crate::mcp::{Caller, Calls, Execution, Offers, serve_stdio};

#[derive(Args)]
pub struct McpArgs {
    /// The plan's TOML file
    plan: PathBuf,
    #[command(flatten)]
    vars: VarArgs,
    #[command(flatten)]
    pending: Pending,
    #[command(flatten)]
    why: Why,
}

#[derive(Args)]
pub struct Pending {
    /// How long a held MCP call stays open, before it is answered as still pending
    #[arg(long, value_name = "DURATION", default_value = "25s", value_parser = units::duration)]
    pub pending_after: Duration,
}

impl McpArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let offers = Offers::new(self.vars.load(&self.plan, context).await?)?;
        let stepwell = context.open_or_create(Some(&self.why)).await?;
        let options = WorkerOptions { patience: Duration::MAX, observer: Box::new(log_change) };
        let (worker, mut interrupts) = (stepwell.worker(options).await?, Interrupts::catch()?);
        let notifier = Notifier::start(worker.clone());
        let calls = Calls::new(
            stepwell.clone(),
            worker.clone(),
            Execution::Attends,
            self.pending.pending_after,
        );
        let caller =
            Caller { identity: format!("user {}", rustix::process::getuid().as_raw()), stepwell };

        // It outlives the drain, so that the calls in flight are answered.
        let mut serving = pin!(serve_stdio(offers, caller, calls.clone(), out::result_then));
        let served = tokio::select! {
            served = &mut serving => served,
            closed = out::closed() => closed,
            _ = interrupts.next(Goal::HandBack) => Ok(()),
        };
        worker.leave(stop_request(Goal::HandBack, None, false));
        tracing::info!("draining");
        drain(&calls, &worker, &mut interrupts).await?;
        finish_notifying(notifier, &worker, &mut interrupts).await;
        served.map(|()| Exit::Ok)
    }
}

/// Waits for the calls of a worker that is leaving.
pub async fn drain(calls: &Calls, worker: &Worker, interrupts: &mut Interrupts) -> Result<()> {
    let mut draining = pin!(calls.drain());
    let left = loop {
        tokio::select! {
            left = &mut draining => break left?,
            interrupt = interrupts.next(Goal::HandBack) => worker.leave(interrupt.request),
            () = worker.overstayed() => bail!(
                "the store did not take the runs back in time; `stepwell resume` or a worker takes them over"
            ),
        }
    };
    for run in left {
        tracing::warn!(run = %run.id, "{}, and left for `stepwell resume` or a worker", run.status);
    }
    Ok(())
}
