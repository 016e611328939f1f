//! `inspect`.

#![allow(missing_docs, reason = "a plain field goes by its name")]

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, anyhow};
use bytes::Bytes;
use serde::Serialize;
use stepwell_rules::base::{Digest, Json};
use stepwell_rules::plan::{Export, STD};
use stepwell_sandbox::{Import, PluginKind};

use super::loader::{Loader, STD_COMPONENT};
use super::script::is_script;
use crate::os::files;

/// What a plugin says of itself.
#[derive(Serialize)]
pub struct Inspection {
    pub sha256: Digest,
    pub bytes: usize,
    /// Absent if it cannot be run.
    pub kind: Option<PluginKind>,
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

impl Loader {
    /// Looks into a component or a script, or into the built-in plugin if the path is its name.
    pub async fn inspect(&self, path: &Path) -> Result<Inspection> {
        let is_std = path.to_str() == Some(STD) && !path.is_file();
        let bytes = match is_std {
            true => Bytes::from_static(STD_COMPONENT),
            false => files::read_bytes(path, self.settings.caps.component)?.into(),
        };
        let code = match is_script(path) {
            true => self.bundle_script(path, None, Path::new(".")).await?,
            false => bytes.clone(),
        };
        let js = if is_std { Some(self.std_js().await?.0) } else { None };
        let (sha256, shown) = (Digest::of(&bytes), path.display());
        let imports =
            self.sandbox()?.imports(code.clone()).await.map_err(|why| anyhow!("{shown} {why}"))?;
        let plugin = self.load_component(code).await;
        let step = |(name, export): (&String, &Export)| InspectedStep {
            name: name.clone(),
            summary: export.summary.clone(),
            input_schema: export.input.source().cloned(),
            output_schema: export.output.source().cloned(),
            problem: export.obstacle.clone(),
        };
        let exports = plugin.iter().chain(&js).flat_map(|plugin| &plugin.catalogue.exports);
        let steps = exports.collect::<BTreeMap<_, _>>().into_iter().map(step).collect();
        Ok(Inspection {
            sha256,
            bytes: bytes.len(),
            kind: plugin.as_ref().ok().map(|plugin| plugin.kind()),
            steps,
            problem: plugin.err().map(|why| format!("{shown} {why}")),
            imports,
        })
    }
}
