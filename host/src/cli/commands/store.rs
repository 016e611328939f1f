//! `stepwell store`.

use std::ffi::OsString;

use anyhow::{Context as _, Result};
use clap::Subcommand;

use crate::base::text;
use crate::cli::render::count;
use crate::cli::{Context, Exit, out};
use crate::store::{self, Location};

#[derive(Subcommand)]
pub enum StoreCommand {
    /// Copy a store that has no live worker into an empty one; this is also the backup
    #[command(after_help = "Example: stepwell store copy postgres://db.internal/stepwell backup")]
    Copy {
        /// A folder or a postgres:// URL
        from: OsString,
        /// The same; a folder is created, and a database must exist
        to: OsString,
    },
}

impl StoreCommand {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let Self::Copy { from, to } = self;
        let (from, to) =
            (Location::parse(&from).context("FROM")?, Location::parse(&to).context("TO")?);
        let copied = store::copy(from, to.clone()).await?;
        if context.json {
            out::json(&copied)?;
        } else {
            let (runs, to) = (count(copied.runs, "run"), to.to_string());
            out::result(format_args!("copied {runs} to {}", text::escape(&to)))?;
        }
        out::note(
            "Run workers on only one of the two, or each will send the writes that are still to come.",
        );
        Ok(Exit::Ok)
    }
}
