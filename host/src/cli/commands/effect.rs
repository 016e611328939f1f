//! `stepwell effect`.

use anyhow::Result;
use clap::Args;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::select::{KEY, RUN};
use crate::cli::{out, render};

#[derive(Args)]
pub struct EffectArgs {
    #[arg(help = RUN)]
    run: String,
    #[arg(help = KEY)]
    key: String,
}

impl EffectArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let stepwell = context.open().await?;
        let exchange = stepwell.exchange(stepwell.find(&self.run).await?, &self.key).await?;
        if context.json { out::json(&exchange) } else { out::result(render::exchange(&exchange)) }
            .map(|()| Exit::Ok)
    }
}
