//! `stepwell types`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::check::VarArgs;
use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::declarations::declare;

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
        let declarations = declare(&loaded);
        context
            .print(declarations.trim_end().to_owned(), &json!({ "declarations": declarations }))?;
        Ok(Exit::Ok)
    }
}
