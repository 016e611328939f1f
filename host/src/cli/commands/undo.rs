//! `stepwell undo`.

use std::sync::Arc;

use anyhow::Result;
use clap::Args;

use super::RUN;
use crate::cli::context::Why;
use crate::cli::foreground::Foreground;
use crate::cli::{Context, Exit, render};
use crate::control::Control;
use crate::run::RunId;
use crate::sandbox::Sandbox;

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
        let control = context.open_to_act(&self.why).await?;
        let id = control.find(&self.run).await?;
        if self.dry_run {
            return self.print(context, &control, id).await.map(|()| Exit::Ok);
        }
        let foreground = match self.detach {
            true => None,
            false => Some(Foreground::start(&control, Arc::new(Sandbox::new(1)?), 1).await?),
        };
        let exit =
            match (control.undo(id, foreground.as_ref().map(Foreground::id)).await?, foreground) {
                (Err(forbidden), _) => {
                    return context.print_verdict(&control, id, Err(forbidden)).await;
                }
                (Ok(run), Some(foreground)) => {
                    foreground.stay(context, run).await?.progress().into()
                }
                (Ok(_), None) => Exit::Ok,
            };
        self.print(context, &control, id).await.map(|()| exit)
    }

    async fn print(&self, context: &Context, control: &Control, id: RunId) -> Result<()> {
        let report = control.report_undo(id).await?;
        let end = if self.dry_run { render::dry_run } else { render::standing };
        let text =
            format!("{}\n\n{}", render::undo(&report.preview), end(&report.run, &context.shell()));
        context.print(text, &report)
    }
}
