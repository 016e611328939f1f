//! `stepwell list`.

use anyhow::Result;
use clap::Args;
use stepwell_engine::operator::RunFilter;
use stepwell_rules::base::text;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::select::Selectors;
use crate::cli::{out, render};

#[derive(Args)]
pub struct ListArgs {
    /// How many runs to list at most
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
    #[command(flatten)]
    selectors: Selectors,
}

impl ListArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let stepwell = context.open_or_empty().await?;
        let filter = RunFilter::Matching(self.selectors.selection(&stepwell).await?);
        let runs = stepwell.list(filter, self.limit).await?;
        let store = format!("store: {}", text::escape(&context.location()?.to_string()));
        if context.json {
            out::note(store);
            out::json(&runs)?;
        } else {
            let listed = if runs.is_empty() { "no runs".to_owned() } else { render::list(&runs) };
            out::result(format_args!("{store}\n{listed}"))?;
        }
        Ok(Exit::Ok)
    }
}
