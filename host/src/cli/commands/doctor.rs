//! `stepwell doctor`.

use anyhow::Result;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::render;

pub async fn execute(context: &Context) -> Result<Exit> {
    let diagnosis = context.open().await?.diagnose().await?;
    context.print(render::diagnosis(&diagnosis), &diagnosis)?;
    Ok(if diagnosis.ok { Exit::Ok } else { Exit::Refused })
}
