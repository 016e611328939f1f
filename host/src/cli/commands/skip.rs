//! `stepwell skip`.

use anyhow::Result;
use clap::Args;

use super::{PATH, RUN};
use crate::cli::context::Why;
use crate::cli::{Context, Exit, out};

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
        let control = context.open_to_act(&self.why).await?;
        let id = control.find(&self.run).await?;
        let verdict = control.skip(id, &self.path).await?;
        if verdict.is_ok() {
            out::note(format_args!(
                "skipped {}; its output is null, and what it wrote stands",
                self.path
            ));
        }
        context.print_verdict(&control, id, verdict).await
    }
}
