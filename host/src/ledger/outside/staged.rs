//! Staged files: what they are called, and removing those that no run will rename.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;

use super::folder::{Folder, blocking};
use super::stamp::from_here;
use crate::base::Digest;
use crate::ledger::call::FileCall;
use crate::plan::{Grant, Plan};
use crate::run::Effect;
use crate::store::Location;

/// Starts the name of a staged file. Steps can neither see nor use such names.
pub const STAGING_PREFIX: &str = ".stepwell-";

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

/// Removes an effect's staged file, and says whether it was there, which proves that the write did
/// not happen. `None` if it is on another machine.
pub async fn remove_staged(
    plan: &Plan,
    effect: &Effect,
    store: &Location,
) -> io::Result<Option<bool>> {
    let witness = effect.witness.as_deref().unwrap_or_default();
    let Some(staged) =
        from_here(witness, matches!(store, Location::Postgres(_))).map(PathBuf::from)
    else {
        return Ok(None);
    };
    let folder = match plan.grants.get(&effect.grant) {
        Some(Grant::Dir(grant)) if staged == beside(&staged, effect.key) => grant.path.clone(),
        _ => return Ok(Some(false)),
    };
    match blocking(move || Dir::open_ambient_dir(folder, ambient_authority())?.remove_file(staged))
        .await
    {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Some(false)),
        removed => removed.map(|()| Some(true)),
    }
}
