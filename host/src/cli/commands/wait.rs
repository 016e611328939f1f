//! `stepwell wait`.

use anyhow::Result;
use clap::Args;
use stepwell_engine::Summary;
use stepwell_rules::run::Status;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::foreground::print_stop;
use crate::cli::out;
use crate::cli::select::RUN;

#[derive(Args)]
pub struct WaitArgs {
    #[arg(help = RUN)]
    run: String,
}

impl WaitArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let stepwell = context.open().await?;
        let id = stepwell.find(&self.run).await?;
        let mut has_warned = false;
        let has_stopped = |run: &Summary| {
            let needs_worker =
                run.orphaned || (run.progress() == Status::Queued && run.worker.is_none());
            if needs_worker
                && !run.progress().is_stopped()
                && !std::mem::replace(&mut has_warned, true)
            {
                out::note(format_args!(
                    "waiting for a worker; if none is running, start one: {}",
                    context.shell().plain("worker")
                ));
            }
            run.progress().is_stopped()
        };
        let run = stepwell.wait_until(id, has_stopped).await?;
        print_stop(context, &stepwell, id).await.map(|()| run.outcome().into())
    }
}
