//! `stepwell mcp`.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;

use super::CONCURRENCY;
use super::check::VarArgs;
use super::worker::log_change;
use crate::cli::context::Why;
use crate::cli::signals::{self, Interrupts};
use crate::cli::{Context, Exit, out};
use crate::mcp::{Calls, Server};
use crate::run::Goal;
use crate::sandbox::Sandbox;
use crate::worker::{Settings, Worker};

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
        let sandbox = Arc::new(Sandbox::new(CONCURRENCY)?);
        let loaded = self.vars.load(&self.plan, &sandbox).await?;
        let control = context.open_or_create(Some(&self.why)).await?;
        let (store, plan) = (control.store.clone(), loaded.checked.plan.clone());
        let settings = Settings {
            concurrency: CONCURRENCY.into(),
            patience: Duration::MAX,
            observer: Box::new(log_change),
        };
        let worker = Worker::start_live(store, sandbox, settings).await?;
        let calls = Arc::new(Calls::new(control, worker.clone(), loaded));
        let (server, mut interrupts) = (Server::new(&plan, calls.clone())?, Interrupts::catch()?);

        let served = tokio::select! {
            served = server.serve_stdio(out::result) => served,
            closed = out::closed() => closed,
            _ = interrupts.next(Goal::HandBack) => Ok(()),
        };
        worker.leave(signals::request(Goal::HandBack, false));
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
