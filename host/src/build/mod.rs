//! `build`: from a project in Rust, Python or JavaScript to a plugin.

mod rust;
mod script;

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use stepwell_engine::{Loader, Settings};
use stepwell_rules::plan::Catalogue;
use stepwell_rules::run::Objection;

pub use self::script::WIT;

/// A plugin on disk.
pub struct Built {
    pub path: PathBuf,
    pub bytes: usize,
    pub catalogue: Arc<Catalogue>,
}

/// Runs the toolchain of the project in `folder`. Gives the component, and a name for its file.
fn make(folder: &Path, settings: &Settings) -> Result<(Vec<u8>, PathBuf)> {
    let cap = settings.caps.component;
    let project = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    match ["Cargo.toml", "app.py", "package.json"].map(|file| project.join(file).is_file()) {
        [true, ..] => rust::build(&project, settings.cache.as_deref(), cap),
        [_, true, _] => script::build_python(&project, cap),
        [.., true] => script::build_javascript(&project, cap),
        _ => bail!(
            "there is no Cargo.toml, app.py or package.json in {}; name a plugin's folder, and note that a .ts or .js script needs no build",
            folder.display()
        ),
    }
}

/// Builds the project in `folder`. The plugin goes to `out`, or else into that folder.
pub async fn build(loader: &Loader, folder: &Path, out: Option<PathBuf>) -> Result<Built> {
    let (project, settings) = (folder.to_owned(), loader.settings().clone());
    let (component, name) =
        tokio::task::spawn_blocking(move || make(&project, &settings)).await??;
    let component = Bytes::from(component);
    let catalogue = loader.catalogue(component.clone()).await;
    let is_flawed = catalogue.as_ref().is_err_and(|error| error.is::<Objection>());
    let hint = if is_flawed && folder.join("Cargo.toml").is_file() {
        "; is `stepwell_sdk::export!` missing?"
    } else {
        ""
    };
    let catalogue = catalogue.map_err(|why| anyhow!("what was built {why}{hint}"))?;

    let path = out.unwrap_or_else(|| folder.join(name));
    replace(&path, &component).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(Built { path, bytes: component.len(), catalogue })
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
