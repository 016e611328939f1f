//! From a plan's file to a checked plan with its plugins.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use bytes::Bytes;

use super::lint;
use crate::base::{Digest, caps, text};
use crate::ledger;
use crate::plan::{Catalogue, Checked, Draft, Given, Grant, STD, Source};
use crate::sandbox::Sandbox;

/// Built from `plugins/std` by `plugins/std/rebuild`.
pub(super) const STD_COMPONENT: &[u8] = include_bytes!("../../std/std.wasm");

/// A plan that is ready to run.
pub struct LoadedPlan {
    pub checked: Checked,
    /// The bytes that the plan is pinned to.
    pub(super) plugins: Vec<(Digest, Bytes)>,
    /// What its author may not have meant.
    pub warnings: Vec<String>,
}

/// Reads a plan and its plugins, and checks all that can be checked without an input.
pub async fn load_plan(sandbox: &Sandbox, path: &Path, given: Given<'_>) -> Result<LoadedPlan> {
    let text = text::read(path, caps::host().plan)?;
    let absolute = std::path::absolute(path)?;
    let folder = absolute.parent().unwrap_or(&absolute).canonicalize()?;
    let draft = Draft::parse(Source { path: path.to_owned(), folder, text }, given)?;
    check_folders(&draft)?;

    let (mut catalogues, mut plugins) = (BTreeMap::new(), Vec::new());
    let mut keep = |name: &str, (catalogue, bytes): (Arc<Catalogue>, Bytes)| {
        plugins.push((catalogue.plugin, bytes));
        catalogues.insert(name.to_owned(), catalogue);
    };
    if draft.uses_std() {
        let bytes = Bytes::from_static(STD_COMPONENT);
        let std = sandbox.load(Digest::of(&bytes), async { Ok(bytes.clone()) }).await?;
        keep(STD, (std.catalogue.clone(), bytes));
    }
    for file in draft.plugins() {
        let loaded = load_plugin(sandbox, &file.path, file.sha256).await;
        keep(&file.name, loaded.map_err(|why| draft.blame_plugin(file, format!("{why:#}")))?);
    }

    let kept =
        |name| format!("the var `{name}` keeps the value that the run has; --var changes it");
    let mut warnings: Vec<_> = draft.kept_vars().iter().map(kept).collect();
    // Another machine may execute the run, so what this one lacks is no error.
    let lack = |(name, grant)| {
        Some(draft.blame_grant(name, ledger::check_grant(grant).err()?).to_string())
    };
    warnings
        .extend(draft.grants().iter().map(|(name, grant)| (name.as_str(), grant)).filter_map(lack));
    let checked = draft.link(catalogues)?;
    warnings.extend(lint::refused_calls(&checked));
    Ok(LoadedPlan { checked, plugins, warnings })
}

/// Reads a plugin, which must have the hash `pinned` if there is one.
pub(super) async fn load_plugin(
    sandbox: &Sandbox,
    path: &Path,
    pinned: Option<Digest>,
) -> Result<(Arc<Catalogue>, Bytes)> {
    let shown = path.display();
    let bytes = Bytes::from(text::read_bytes(path, caps::host().component).map_err(|error| {
        anyhow!("{error:#}{}", if path.exists() { "" } else { "; make it with `stepwell build`" })
    })?);
    let hash = Digest::of(&bytes);
    if pinned.is_some_and(|pinned| pinned != hash) {
        return Err(anyhow!("{shown} is not the file that the plan pins; its sha256 is {hash}"));
    }
    let plugin = sandbox.load(hash, async { Ok(bytes.clone()) }).await;
    Ok((plugin.map_err(|why| anyhow!("{shown} {why}"))?.catalogue.clone(), bytes))
}

/// A folder must be there already, unless the run can create it.
fn check_folders(draft: &Draft) -> Result<()> {
    let folders = || {
        draft.grants().iter().filter_map(|(name, grant)| match grant {
            Grant::Dir(folder) => Some((name, folder)),
            Grant::Http(_) | Grant::Command(_) => None,
        })
    };
    for (name, folder) in folders() {
        let path = &folder.path;
        let is_creatable = || {
            folders().any(|(_, other)| {
                other.write && (path.starts_with(&other.path) || other.path.starts_with(path))
            })
        };
        let problem = match path.exists() {
            true if !path.is_dir() => "is not a folder",
            false if !is_creatable() => "does not exist; create it, or correct `dir`",
            _ => continue,
        };
        return Err(draft.blame_grant(name, format!("{} {problem}", path.display())).into());
    }
    Ok(())
}
