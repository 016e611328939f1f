//! Where Stepwell keeps things on this machine.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// The store that is used when none is named.
pub fn default_store() -> Option<PathBuf> {
    dirs::data_dir().map(|data| data.join("stepwell"))
}

/// The folder for things that can be made again.
pub fn cache() -> Option<PathBuf> {
    let chosen = std::env::var_os("STEPWELL_CACHE_DIR").filter(|path| !path.is_empty());
    chosen.map(PathBuf::from).or_else(|| dirs::cache_dir().map(|cache| cache.join("stepwell")))
}

/// The folder with a file for each secret, if there is one.
pub fn secrets() -> Option<PathBuf> {
    std::env::var_os("STEPWELL_SECRETS_DIR").filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Creates a folder and those above it, for this user's eyes only.
pub fn create_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}
