//! Staged files: what they are called, and removing those that no run will rename.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use stepwell_rules::base::Digest;
use stepwell_rules::effect::Grant;
use stepwell_rules::effect::file::{FileCall, STAGING_PREFIX};
use stepwell_rules::plan::Plan;
use stepwell_rules::run::Effect;

use super::folder::Folder;
use crate::os::threads::blocking;

/// Where the write with this key stages the replacement of a file.
pub fn beside(file: &Path, key: Digest) -> PathBuf {
    file.with_file_name(format!("{STAGING_PREFIX}{key}"))
}

/// The same for a call, relative to its grant's folder.
pub async fn name_of(call: &FileCall, key: Digest) -> String {
    let opening = call.clone();
    let file = blocking(move || Folder::open(&opening)?.follow(&opening.path)).await;
    beside(file.as_ref().unwrap_or(&call.path), key).display().to_string()
}

/// Says whether the file was there.
pub async fn remove(plan: &Plan, effect: &Effect, staged: PathBuf) -> io::Result<bool> {
    let folder = match plan.grants.get(&effect.grant) {
        Some(Grant::Dir(grant)) if staged == beside(&staged, effect.key) => grant.path.clone(),
        _ => return Ok(false),
    };
    match blocking(move || Dir::open_ambient_dir(folder, ambient_authority())?.remove_file(staged))
        .await
    {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        removed => removed.map(|()| true),
    }
}
