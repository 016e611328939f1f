//! `inspect`.

use std::path::Path;

use anyhow::{Result, anyhow};
use bytes::Bytes;
use serde::Serialize;

use super::load::STD_COMPONENT;
use crate::base::{Digest, Json, caps, text};
use crate::plan::{Export, STD};
use crate::sandbox::{Import, Kind, Sandbox};

#[derive(Serialize)]
pub struct Inspection {
    pub sha256: Digest,
    pub bytes: usize,
    /// Absent if it cannot be run.
    pub kind: Option<Kind>,
    /// Why it cannot be run.
    pub problem: Option<String>,
    pub steps: Vec<InspectedStep>,
    pub imports: Vec<Import>,
}

#[derive(Serialize)]
pub struct InspectedStep {
    pub name: String,
    pub summary: String,
    pub input_schema: Option<Json>,
    pub output_schema: Option<Json>,
    /// Why it cannot be a step.
    pub problem: Option<String>,
}

/// Looks into a component's file, or into the built-in plugin if the path is its name.
pub async fn inspect(sandbox: &Sandbox, path: &Path) -> Result<Inspection> {
    let bytes = match path.to_str() {
        Some(STD) if !path.is_file() => Bytes::from_static(STD_COMPONENT),
        _ => text::read_bytes(path, caps::host().component)?.into(),
    };
    let (sha256, shown) = (Digest::of(&bytes), path.display());
    let imports = sandbox.imports(bytes.clone()).await.map_err(|why| anyhow!("{shown} {why}"))?;
    let plugin = sandbox.load(sha256, async { Ok(bytes.clone()) }).await;
    let step = |(name, export): (&String, &Export)| InspectedStep {
        name: name.clone(),
        summary: export.summary.clone(),
        input_schema: export.input.source().cloned(),
        output_schema: export.output.source().cloned(),
        problem: export.obstacle.clone(),
    };
    Ok(Inspection {
        sha256,
        bytes: bytes.len(),
        kind: plugin.as_ref().ok().map(|plugin| plugin.kind()),
        steps: plugin.iter().flat_map(|plugin| &plugin.catalogue.exports).map(step).collect(),
        problem: plugin.err().map(|why| format!("{shown} {why}")),
        imports,
    })
}
