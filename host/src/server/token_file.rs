//! Where a token that the server has made up is kept.

use std::io::Write;
use std::net::SocketAddr;

use anyhow::{Context, Result};
use stepwell_engine::os::{folders, machine};
use stepwell_engine::{Location, Stepwell};
use tempfile::{NamedTempFile, TempPath};

/// Writes the token to a file for its owner alone, in a folder that no grant reaches. The file is
/// removed when its path is dropped.
pub fn keep_token(token: &str, stepwell: &Stepwell, address: SocketAddr) -> Result<TempPath> {
    const ADVICE: &str = "set STEPWELL_TOKEN to one of your own";
    let (folder, name) = match stepwell.location() {
        Location::Folder(folder) => (Some(folder.clone()), format!("token-{address}")),
        // Several machines may share a cache.
        Location::Postgres(_) => (
            stepwell.loader().settings().cache.clone(),
            format!("token-{}-{address}", machine::name()),
        ),
    };
    let folder =
        folder.with_context(|| format!("there is no cache to keep a token in; {ADVICE}"))?;
    let path = folder.join(name);
    let write = || {
        folders::create_private(&folder)?;
        let mut file = NamedTempFile::new_in(&folder)?;
        writeln!(file, "{token}")?;
        file.persist(&path)?;
        TempPath::try_from_path(&path)
    };
    write().with_context(|| format!("cannot keep a token in {}; {ADVICE}", path.display()))
}
