//! `stepwell prune`.

use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;
use stepwell_rules::base::units;

use crate::cli::context::{Context, Why};
use crate::cli::exit::Exit;
use crate::cli::out;
use crate::cli::render::{self, count};

#[derive(Args)]
pub struct PruneArgs {
    /// How long a run must have been done or cancelled, like 30d
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    older_than: Duration,
    #[command(flatten)]
    why: Why,
}

impl PruneArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let (pruned, doubts) = context.open_to_act(&self.why).await?.prune(self.older_than).await?;
        if !doubts.is_empty() {
            let doubts = render::effects(&doubts);
            out::note(format_args!(
                "These writes were still in doubt, and their records are gone:\n{doubts}"
            ));
        }
        if context.json {
            out::json(&pruned)?;
        } else {
            let (runs, plugins) = (count(pruned.runs, "run"), count(pruned.plugins, "plugin"));
            out::result(format_args!(
                "deleted {runs} and {plugins}, and freed {}",
                ByteSize(pruned.freed_bytes)
            ))?;
        }
        Ok(Exit::Ok)
    }
}
