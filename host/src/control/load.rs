//! From a plan's file to a checked plan with its plugins.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use bytes::Bytes;

use crate::base::{Digest, caps, text};
use crate::plan::{Checked, Draft, Grant, STD, Source};
use crate::sandbox::Sandbox;

/// Built from `plugins/std` by `plugins/std/rebuild`.
const STD_COMPONENT: &[u8] = include_bytes!("../../std/std.wasm");

/// A plan that is ready to run.
pub struct LoadedPlan {
    pub checked: Checked,
    /// The bytes that the plan is pinned to.
    pub(super) plugins: Vec<(Digest, Bytes)>,
}

/// Reads a plan and its plugins, and checks all that can be checked without an input.
pub async fn load_plan(
    sandbox: &Sandbox,
    path: &Path,
    vars: &[(String, String)],
) -> Result<LoadedPlan> {
    let text = text::read(path, caps::PLAN)?;
    let absolute = std::path::absolute(path)?;
    let folder = absolute.parent().unwrap_or(&absolute).canonicalize()?;
    let draft = Draft::parse(Source { path: path.to_owned(), folder, text }, vars)?;
    check_folders(&draft)?;

    let (mut catalogues, mut plugins) = (BTreeMap::new(), Vec::new());
    let mut load = async |name: &str, hash: Digest, bytes: Bytes| {
        let plugin = sandbox.load(hash, async { Ok(bytes.clone()) }).await?;
        catalogues.insert(name.to_owned(), plugin.catalogue.clone());
        plugins.push((hash, bytes));
        anyhow::Ok(())
    };
    if draft.uses_std() {
        load(STD, Digest::of(STD_COMPONENT), Bytes::from_static(STD_COMPONENT)).await?;
    }
    for file in &draft.plugins {
        let blame = |message| draft.blame_plugin(file, message);
        let shown = file.path.display();
        let bytes = text::read_bytes(&file.path, caps::COMPONENT).map_err(|error| {
            let help = if file.path.exists() { "" } else { "; make it with `stepwell build`" };
            blame(format!("{error:#}{help}"))
        })?;
        let hash = Digest::of(&bytes);
        if file.sha256.is_some_and(|pinned| pinned != hash) {
            return Err(blame(format!(
                "{shown} is not the file that the plan pins; its sha256 is {hash}"
            ))
            .into());
        }
        load(&file.name, hash, bytes.into())
            .await
            .map_err(|why| blame(format!("{shown} {why}")))?;
    }
    Ok(LoadedPlan { checked: draft.link(catalogues)?, plugins })
}

/// A folder must be there already, unless the run can create it.
fn check_folders(draft: &Draft) -> Result<()> {
    let folders = || {
        draft.grants().iter().filter_map(|(name, grant)| match grant {
            Grant::Dir(folder) => Some((name, folder)),
            Grant::Http(_) => None,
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
