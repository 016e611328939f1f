//! `stepwell skip`.

use anyhow::Result;
use clap::Args;

use crate::cli::context::{Context, Why};
use crate::cli::exit::Exit;
use crate::cli::out;
use crate::cli::select::{PATH, RUN};

#[derive(Args)]
pub struct SkipArgs {
    #[arg(help = RUN)]
    run: String,
    #[arg(help = PATH)]
    path: String,
    #[command(flatten)]
    why: Why,
}

impl SkipArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let stepwell = context.open_to_act(&self.why).await?;
        let id = stepwell.find(&self.run).await?;
        let verdict = stepwell.skip(id, &self.path).await?;
        if verdict.is_ok() {
            out::note(format_args!(
                "skipped {}; its output is null, and what it wrote stands",
                self.path
            ));
        }
        context.print_verdict(&stepwell, id, verdict).await
    }
}
