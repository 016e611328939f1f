//! `stepwell show`.

use anyhow::Result;
use clap::Args;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::select::RUN;
use crate::cli::{out, output, render};

#[derive(Args)]
pub struct ShowArgs {
    #[arg(help = RUN)]
    run: String,
    /// Show all steps, items and effects, not only the unsettled and the latest 100
    #[arg(long)]
    full: bool,
}

impl ShowArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let stepwell = context.open().await?;
        let report = stepwell.report(stepwell.find(&self.run).await?, self.full).await?;
        if context.json {
            output::in_report(&stepwell, &report).await
        } else {
            out::result(render::details(&report, &context.shell()))
        }?;
        Ok(Exit::Ok)
    }
}
