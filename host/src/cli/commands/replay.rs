//! `stepwell replay`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::RUN;
use crate::cli::progress::Progress;
use crate::cli::{Context, Exit, inputs, render};
use crate::sandbox::Sandbox;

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
        let control = context.open().await?;
        let run = control.summary(control.find(&self.run).await?).await?;
        let progress = Progress::new(run.totals.used.rounds, "rounds");
        let replay =
            control.replay(run.id, &Sandbox::new(1)?, &self.plugins, || progress.advance(1)).await;
        progress.finish();
        let replay = replay?;
        context.print(render::replay(&replay), &replay)?;
        Ok(if replay.differences.is_empty() { Exit::Ok } else { Exit::Refused })
    }
}
