//! `build`: from a project in Rust, Python or JavaScript to a plugin.

mod rust;
mod script;

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;

pub use self::script::WIT;
use crate::base::Digest;
use crate::plan::Catalogue;
use crate::sandbox::{LoadError, Sandbox};

/// A plugin on disk.
pub struct Built {
    pub path: PathBuf,
    pub bytes: usize,
    pub catalogue: Arc<Catalogue>,
}

/// What a toolchain has made.
pub struct Product {
    pub component: Vec<u8>,
    /// The name of its file, unless another is asked for.
    name: PathBuf,
}

/// Runs the toolchain of the project in `folder`.
pub fn make(folder: &Path) -> Result<Product> {
    let project = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    match ["Cargo.toml", "app.py", "package.json"].map(|file| project.join(file).is_file()) {
        [true, ..] => rust::build(&project),
        [_, true, _] => script::build_python(&project),
        [.., true] => script::build_javascript(&project),
        _ => bail!(
            "there is no Cargo.toml, app.py or package.json in {}; name a plugin's folder",
            folder.display()
        ),
    }
}

/// Builds the project in `folder`. The plugin goes to `out`, or else into that folder.
pub async fn build(sandbox: &Sandbox, folder: &Path, out: Option<PathBuf>) -> Result<Built> {
    let project = folder.to_owned();
    let Product { component, name } = tokio::task::spawn_blocking(move || make(&project)).await??;
    let component = Bytes::from(component);
    let plugin = sandbox.load(Digest::of(&component), async { Ok(component.clone()) }).await;
    let is_flawed = matches!(plugin, Err(LoadError::Invalid(_)));
    let hint = if is_flawed && folder.join("Cargo.toml").is_file() {
        "; is `stepwell_sdk::export!` missing?"
    } else {
        ""
    };
    let plugin = plugin.map_err(|why| anyhow!("what was built {why}{hint}"))?;

    let path = out.unwrap_or_else(|| folder.join(name));
    replace(&path, &component).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(Built { path, bytes: component.len(), catalogue: plugin.catalogue.clone() })
}

/// A run that starts meanwhile sees the old plugin or the new one, never half of one.
fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let path = std::path::absolute(path)?;
    let mut file = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(&path))?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}
