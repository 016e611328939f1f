//! Files in a folder that the plan grants. Paths are relative to that folder.

use crate::bindings::stepwell::plugin::files;
use crate::{EffectError, host};

/// A name in a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The name, without the folder.
    pub name: String,
    /// Whether it is a folder itself.
    pub is_dir: bool,
    /// A file's size in bytes.
    pub size: u64,
}

/// Reads a whole file.
pub fn read(grant: &str, path: &str) -> Result<Vec<u8>, EffectError> {
    host::read(grant, path).map_err(EffectError::from_wit)
}

/// Lists a folder, sorted by name. The granted folder itself is `"."`.
pub fn entries(grant: &str, path: &str) -> Result<Vec<Entry>, EffectError> {
    let entries = host::entries(grant, path).map_err(EffectError::from_wit)?;
    let entry = |files::Entry { name, is_dir, size }| Entry { name, is_dir, size };
    Ok(entries.into_iter().map(entry).collect())
}

/// Replaces a file in one atomic, synced move, and creates the folders above it.
pub fn write(grant: &str, path: &str, data: impl AsRef<[u8]>) -> Result<(), EffectError> {
    host::write(grant, path, data.as_ref()).map_err(EffectError::from_wit)
}

/// Adds to the end of a file exactly once, and creates it if need be.
pub fn append(grant: &str, path: &str, data: impl AsRef<[u8]>) -> Result<(), EffectError> {
    host::append(grant, path, data.as_ref()).map_err(EffectError::from_wit)
}

/// Removes a file.
pub fn remove(grant: &str, path: &str) -> Result<(), EffectError> {
    host::remove(grant, path).map_err(EffectError::from_wit)
}
