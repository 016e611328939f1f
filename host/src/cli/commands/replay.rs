//! `stepwell replay`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::progress::Progress;
use crate::cli::select::RUN;
use crate::cli::{inputs, render};

#[derive(Args)]
pub struct ReplayArgs {
    #[arg(help = RUN)]
    run: String,
    /// Run other code in place of a plugin, to see where it would first differ
    #[arg(long = "plugin", value_name = "NAME=FILE", value_parser = inputs::parse_plugin)]
    plugins: Vec<(String, PathBuf)>,
}

impl ReplayArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let stepwell = context.open().await?;
        let run = stepwell.summary(stepwell.find(&self.run).await?).await?;
        let progress = Progress::new(run.totals.used.rounds, "rounds");
        let replay = stepwell.replay(run.id, &self.plugins, || progress.advance(1)).await;
        progress.finish();
        let replay = replay?;
        context.print(render::replay(&replay), &replay)?;
        Ok(if replay.differences.is_empty() { Exit::Ok } else { Exit::Refused })
    }
}
