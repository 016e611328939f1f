//! `stepwell workers`.

use anyhow::Result;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::render;

pub async fn execute(context: &Context) -> Result<Exit> {
    let workers = context.open_or_empty().await?.workers().await?;
    context.print_latest(&workers, usize::MAX, render::workers)
}
