//! `stepwell undo`.

use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::RUN;
use crate::cli::context::Why;
use crate::cli::foreground::Foreground;
use crate::cli::{Context, Exit, render};
use crate::control::{Control, Report, UndoPreview};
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

#[derive(Serialize)]
struct UndoReport {
    #[serde(flatten)]
    run: Report,
    #[serde(flatten)]
    preview: UndoPreview,
}

impl UndoArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let control = context.open_to_act(&self.why).await?;
        let id = control.find(&self.run).await?;
        if let Err(forbidden) = control.preview_undo(id).await? {
            return context.print_verdict(&control, id, Err(forbidden)).await;
        }
        let exit = if self.dry_run {
            Exit::Ok
        } else if self.detach {
            control.undo(id, None).await.map(|_| Exit::Ok)?
        } else {
            let foreground = Foreground::start(&control, Arc::new(Sandbox::new(1)?), 1).await?;
            let started = control.undo(id, Some(foreground.id())).await?;
            foreground.stay(context, started).await?.progress().into()
        };
        self.print(context, &control, id).await.map(|()| exit)
    }

    async fn print(&self, context: &Context, control: &Control, id: RunId) -> Result<()> {
        let run = control.report(id, false).await?;
        let Ok(preview) = control.preview_undo(id).await? else {
            return context.print_standing(&run);
        };
        let shell = context.shell();
        let end = match self.dry_run {
            true => format!(
                "Nothing was changed. To undo:\n  {}",
                shell.command("undo", &run.summary.handle, "")
            ),
            false => render::standing(&run, &shell),
        };
        context.print(format!("{}\n\n{end}", render::undo(&preview)), &UndoReport { run, preview })
    }
}
