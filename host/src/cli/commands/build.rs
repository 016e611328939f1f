//! `stepwell build`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use stepwell_rules::base::text;

use crate::build::{Built, build};
use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::{out, render};

#[derive(Args)]
pub struct BuildArgs {
    /// The folder with the plugin's Cargo.toml, app.py, or package.json and app.js
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Where to write the plugin [default: DIR/NAME.wasm, after the crate or else the folder]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl BuildArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let Built { path, bytes, catalogue } = build(&context.loader, &self.dir, self.out).await?;
        let (path, sha256) = (path.to_string_lossy(), catalogue.plugin);
        if context.json {
            let steps: Vec<_> = catalogue.exports.keys().collect();
            out::json(&json!({ "path": path, "bytes": bytes, "sha256": sha256, "steps": steps }))?;
        } else {
            let steps = catalogue
                .exports
                .iter()
                .map(|(name, export)| [name.clone(), export.summary.clone()]);
            let (path, kib) = (text::escape(&path), bytes.div_ceil(1024));
            out::result(format_args!(
                "built {path}: {kib} KiB, sha256 {sha256}\n{}",
                render::table("  ", steps)
            ))?;
        }
        Ok(Exit::Ok)
    }
}
