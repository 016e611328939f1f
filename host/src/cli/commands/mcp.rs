//! `stepwell mcp`.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::CONCURRENCY;
use super::check::VarArgs;
use super::worker::log_change;
use crate::base::Timestamp;
use crate::cli::context::Why;
use crate::cli::signals::Interrupts;
use crate::cli::{Context, Exit};
use crate::mcp::{Calls, Server};
use crate::run::{Goal, StopRequest};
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
        let control = context.open_to_act(&self.why).await?;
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
            served = server.serve_stdio() => served,
            _ = interrupts.next(Goal::HandBack) => Ok(()),
        };
        worker.leave(StopRequest::new(
            Goal::HandBack,
            Timestamp::now(),
            StopRequest::DEFAULT_BUDGET,
            false,
        ));
        let mut draining = pin!(calls.drain());
        let left = loop {
            tokio::select! {
                left = &mut draining => break left?,
                interrupt = interrupts.next(Goal::HandBack) => worker.leave(interrupt.request),
            }
        };
        for run in left {
            tracing::warn!(run = %run.id, "{}, and left for `stepwell resume` or a worker", run.status);
        }
        served.map(|()| Exit::Ok)
    }
}
