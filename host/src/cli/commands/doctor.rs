//! `stepwell doctor`.

use anyhow::Result;

use crate::cli::{Context, Exit, render};
use crate::sandbox::Sandbox;

pub async fn execute(context: &Context) -> Result<Exit> {
    let diagnosis = context.open().await?.diagnose(&Sandbox::new(1)?).await;
    context.print(render::diagnosis(&diagnosis), &diagnosis)?;
    Ok(if diagnosis.ok { Exit::Ok } else { Exit::Refused })
}
