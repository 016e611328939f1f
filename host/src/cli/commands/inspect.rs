//! `stepwell inspect`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::{out, render};

#[derive(Args)]
pub struct InspectArgs {
    /// A component, a script, or `std` for the built-in plugin
    #[arg(value_name = "FILE")]
    file: PathBuf,
}

impl InspectArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let inspection = context.loader.inspect(&self.file).await?;
        if context.json {
            out::json(&inspection)
        } else {
            out::result(render::inspection(&inspection))
        }?;
        match inspection.problem {
            Some(problem) => bail!(problem),
            None => Ok(Exit::Ok),
        }
    }
}
