//! `stepwell transcript`.

use anyhow::Result;
use clap::Args;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::select::RUN;
use crate::cli::{out, render};

#[derive(Args)]
pub struct TranscriptArgs {
    #[arg(help = RUN)]
    run: String,
    /// The path of one agent's step [default: all of them]
    path: Option<String>,
    /// Print every turn, and cut no text
    #[arg(long)]
    full: bool,
}

impl TranscriptArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let stepwell = context.open().await?;
        let id = stepwell.find(&self.run).await?;
        let conversations = stepwell.transcript(id, self.path.as_deref(), self.full).await?;
        match &conversations[..] {
            _ if context.json => out::json(&conversations)?,
            [] => out::note("No step of this run is std.agent, or none has begun."),
            all => {
                out::result(all.iter().map(render::conversation).collect::<Vec<_>>().join("\n\n"))?
            }
        }
        Ok(Exit::Ok)
    }
}
