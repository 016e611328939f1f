//! `stepwell history`.

use anyhow::Result;
use clap::Args;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::render;
use crate::cli::select::RUN;

#[derive(Args)]
pub struct HistoryArgs {
    #[arg(help = RUN)]
    run: Option<String>,
    /// How many acts to list at most
    #[arg(long, value_name = "N", default_value_t = 1000)]
    limit: usize,
}

impl HistoryArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let stepwell = context.open_or_empty().await?;
        let run = stepwell.find_optional(self.run.as_deref()).await?;
        let acts = stepwell.history(run, self.limit.saturating_add(1)).await?;
        context.print_latest(&acts, self.limit, render::history)
    }
}
