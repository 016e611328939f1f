//! `stepwell wait`.

use anyhow::Result;
use clap::Args;

use super::RUN;
use crate::cli::foreground::print_stop;
use crate::cli::{Context, Exit, out};
use crate::control::Pace;
use crate::run::Status;

#[derive(Args)]
pub struct WaitArgs {
    #[arg(help = RUN)]
    run: String,
}

impl WaitArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let control = context.open().await?;
        let id = control.find(&self.run).await?;
        let (pace, mut has_warned) = (Pace::start(), false);
        loop {
            let run = control.summary(id).await?;
            if run.progress().is_stopped() {
                print_stop(context, &control, id).await?;
                return Ok(run.outcome().into());
            }
            let needs_worker =
                run.orphaned || (run.progress() == Status::Queued && run.worker.is_none());
            if needs_worker && !std::mem::replace(&mut has_warned, true) {
                out::note(format_args!(
                    "waiting for a worker; if none is running, start one: {}",
                    context.shell().plain("worker")
                ));
            }
            pace.wait().await;
        }
    }
}
