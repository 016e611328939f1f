//! `stepwell workers`.

use anyhow::Result;

use crate::cli::{Context, Exit, render};

pub async fn execute(context: &Context) -> Result<Exit> {
    let workers = context.open_or_empty().await?.workers().await?;
    context.print_latest(&workers, usize::MAX, render::workers)
}
