//! `stepwell undo`.

use anyhow::Result;
use clap::Args;
use stepwell_engine::Stepwell;
use stepwell_rules::run::RunId;

use crate::cli::context::{Context, Why};
use crate::cli::exit::Exit;
use crate::cli::foreground::Foreground;
use crate::cli::render;
use crate::cli::select::RUN;

#[derive(Args)]
pub struct UndoArgs {
    #[arg(help = RUN)]
    run: String,
    /// List what would run, and the writes that have no undo, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Leave the undo for a worker
    #[arg(long, conflicts_with = "dry_run")]
    detach: bool,
    #[command(flatten)]
    why: Why,
}

impl UndoArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let stepwell = context.open_to_act(&self.why).await?;
        let id = stepwell.find(&self.run).await?;
        if self.dry_run {
            return self.print(context, &stepwell, id).await.map(|()| Exit::Ok);
        }
        let foreground = match self.detach {
            true => None,
            false => Some(Foreground::start(&stepwell).await?),
        };
        let exit =
            match (stepwell.undo(id, foreground.as_ref().map(Foreground::id)).await?, foreground) {
                (Err(forbidden), _) => {
                    return context.print_verdict(&stepwell, id, Err(forbidden)).await;
                }
                (Ok(run), Some(foreground)) => {
                    foreground.stay(context, run).await?.progress().into()
                }
                (Ok(_), None) => Exit::Ok,
            };
        self.print(context, &stepwell, id).await.map(|()| exit)
    }

    async fn print(&self, context: &Context, stepwell: &Stepwell, id: RunId) -> Result<()> {
        let report = stepwell.report_undo(id).await?;
        let end = if self.dry_run { render::dry_run } else { render::standing };
        let text =
            format!("{}\n\n{}", render::undo(&report.preview), end(&report.run, &context.shell()));
        context.print(text, &report)
    }
}
