//! `stepwell store`.

use std::ffi::OsString;

use anyhow::{Context as _, Result};
use clap::Subcommand;
use stepwell_engine::Location;
use stepwell_engine::operator::{Purpose, copy_store};
use stepwell_rules::base::text;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::out;
use crate::cli::render::count;
use crate::environment;

#[derive(Subcommand)]
pub enum StoreCommand {
    /// Move a store that has no live worker into an empty one, or restore a backup
    #[command(after_help = "Example: stepwell store copy my-store postgres://db.internal/stepwell")]
    Copy {
        /// A folder or a postgres:// URL
        from: OsString,
        /// The same; a folder is created, and a database must exist
        to: OsString,
    },
    /// Back up the store while it is in use; the backup holds its unfinished runs until they are resumed
    #[command(after_help = "Example: stepwell store backup backups/2026-03-01")]
    Backup {
        /// A new folder, or the postgres:// URL of an empty database
        to: OsString,
    },
}

impl StoreCommand {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let (from, to, purpose) = match self {
            Self::Copy { from, to } => {
                (Location::parse(&from, &environment::variable).context("FROM")?, to, Purpose::Move)
            }
            Self::Backup { to } => (context.location()?, to, Purpose::Backup),
        };
        let to = Location::parse(&to, &environment::variable).context("TO")?;
        let copied =
            copy_store(from, to.clone(), purpose, context.loader.settings().clone()).await?;
        if context.json {
            out::json(&copied)?;
        } else {
            let (runs, to) = (count(copied.runs, "run"), to.to_string());
            out::result(format_args!("copied {runs} to {}", text::escape(&to)))?;
        }
        match purpose {
            Purpose::Move => out::note(
                "Run workers on only one of the two, or each will send the writes that are still to come.",
            ),
            Purpose::Backup => out::note(format_args!(
                "The backup holds {} until `resume`.",
                count(copied.held, "unfinished run")
            )),
        }
        Ok(Exit::Ok)
    }
}
