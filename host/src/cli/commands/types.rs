//! `stepwell types`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use stepwell_engine::LoadedPlan;
use stepwell_rules::base::Json;
use stepwell_rules::plan::Task;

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
            output: output_of(&loaded, &tool.step.task),
        });
        let declarations = declare(&tools.collect::<Vec<_>>());
        context
            .print(declarations.trim_end().to_owned(), &json!({ "declarations": declarations }))?;
        Ok(Exit::Ok)
    }
}

/// A server's own output schema is that of `json` in its tool's output.
fn output_of(loaded: &LoadedPlan, task: &Task) -> Option<Json> {
    let whole = loaded.output_schema(task)?;
    let Some(own) = loaded.definition(task).and_then(|tool| tool.part().member("outputSchema"))
    else {
        return Some(whole);
    };
    let (mut whole, own) = (whole.part().approximate(), own.approximate());
    whole["$defs"] = own.get("$defs").or(own.get("definitions")).cloned().unwrap_or_default();
    whole["properties"]["json"] = own;
    Some(whole.into())
}
