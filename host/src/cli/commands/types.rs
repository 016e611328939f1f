//! `stepwell types`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::check::VarArgs;
use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::declarations::{ToolShape, declare};

#[derive(Args)]
pub struct TypesArgs {
    /// The plan's TOML file
    plan: PathBuf,
    #[command(flatten)]
    vars: VarArgs,
}

impl TypesArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let loaded = self.vars.load(&self.plan, context).await?;
        let tools = loaded.plan().tools.iter().map(|(name, tool)| ToolShape {
            name,
            summary: tool.summary(),
            input: tool.offered_schema(),
            output: loaded.output_schema(&tool.step.task),
        });
        let declarations = declare(&tools.collect::<Vec<_>>());
        context
            .print(declarations.trim_end().to_owned(), &json!({ "declarations": declarations }))?;
        Ok(Exit::Ok)
    }
}
