//! `stepwell mcp`.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use stepwell_engine::WorkerOptions;
use stepwell_engine::operator::stop_request;
use stepwell_rules::run::Goal;

use super::check::VarArgs;
use super::worker::log_change;
use crate::cli::context::{Context, Why};
use crate::cli::exit::Exit;
use crate::cli::out;
use crate::cli::signals::Interrupts;
use crate::mcp::{Calls, Server};

#[derive(Args)]
pub struct McpArgs {
    /// The plan's TOML file
    plan: PathBuf,
    #[command(flatten)]
    vars: VarArgs,
    #[command(flatten)]
    why: Why,
}

impl McpArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let loaded = self.vars.load(&self.plan, context).await?;
        let stepwell = context.open_or_create(Some(&self.why)).await?;
        let options = WorkerOptions { patience: Duration::MAX, observer: Box::new(log_change) };
        let (worker, plan) = (stepwell.worker(options).await?, loaded.plan().clone());
        let calls = Arc::new(Calls::new(stepwell, worker.clone(), loaded));
        let (server, mut interrupts) = (Server::new(&plan, calls.clone())?, Interrupts::catch()?);

        let served = tokio::select! {
            served = server.serve_stdio(out::result) => served,
            closed = out::closed() => closed,
            _ = interrupts.next(Goal::HandBack) => Ok(()),
        };
        worker.leave(stop_request(Goal::HandBack, None, false));
        tracing::info!("draining");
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
        served.map(|()| Exit::Ok)
    }
}
