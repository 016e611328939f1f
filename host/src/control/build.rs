//! `build`: from a Rust crate to a plugin.

use std::env;
use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use serde::Deserialize;
use wit_component::ComponentEncoder;

use crate::base::{Digest, caps, folders, text};
use crate::plan::Catalogue;
use crate::sandbox::Sandbox;

const TARGET: &str = "wasm32-unknown-unknown";

/// A plugin on disk.
pub struct Built {
    pub path: PathBuf,
    pub bytes: usize,
    pub catalogue: Arc<Catalogue>,
}

/// Builds the crate in `folder`. The plugin goes to `out`, or else beside the crate's manifest.
pub async fn build(sandbox: &Sandbox, folder: &Path, out: Option<PathBuf>) -> Result<Built> {
    let manifest = folder.join("Cargo.toml").canonicalize();
    let manifest = manifest.map_err(|_| {
        anyhow!("there is no Cargo.toml in {}; name a plugin's folder", folder.display())
    })?;
    let module = tokio::task::spawn_blocking(move || compile(&manifest)).await??;

    let core = text::read_bytes(&module, caps::COMPONENT)?;
    let encode = || ComponentEncoder::default().validate(true).module(&core)?.encode();
    let component = Bytes::from(encode().context("the crate cannot be made a component")?);
    let plugin = sandbox.load(Digest::of(&component), async { Ok(component.clone()) }).await;
    let plugin =
        plugin.map_err(|why| anyhow!("the crate {why}; is `stepwell_sdk::export!` missing?"))?;

    let path = out.unwrap_or_else(|| folder.join(module.file_name().unwrap_or_default()));
    replace(&path, &component).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(Built { path, bytes: component.len(), catalogue: plugin.catalogue.clone() })
}

/// The part of cargo's messages that tells where a crate's files went.
#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
}

/// Runs cargo, whose diagnostics go straight to stderr, and gives the core module.
fn compile(manifest: &Path) -> Result<PathBuf> {
    let mut cargo = Command::new("cargo")
        .args(["build", "--release", "--lib", "--target", TARGET])
        .args(["--message-format", "json-render-diagnostics", "--manifest-path"])
        .arg(manifest)
        .current_dir(manifest.parent().unwrap_or(manifest))
        .env("PATH", toolchain_path(manifest)?)
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot run cargo")?;
    let lines = cargo
        .stdout
        .take()
        .into_iter()
        .flat_map(|out| BufReader::new(out).lines().map_while(Result::ok));
    let module = lines
        .filter_map(|line| serde_json::from_str::<Artifact>(&line).ok())
        .filter(|artifact| artifact.manifest_path == manifest)
        .flat_map(|artifact| artifact.filenames)
        .filter(|file| file.extension().is_some_and(|extension| extension == "wasm"))
        .last();
    ensure!(cargo.wait()?.success(), "cargo could not build {}", manifest.display());
    module.context(
        "cargo made no .wasm file; add crate-type = [\"cdylib\"] under [lib] in Cargo.toml",
    )
}

/// A `PATH` on which Rust has the wasm target: the user's own, or else with the toolchain in the
/// cache folder first.
fn toolchain_path(manifest: &Path) -> Result<OsString> {
    let own = env::var_os("PATH").unwrap_or_default();
    let spare = folders::cache().map(|cache| cache.join("guest-rust"));
    let with_spare = spare.iter().map(|spare| spare.join("bin")).chain(env::split_paths(&own));
    let has_target = |path: &OsString| {
        let mut rustc = Command::new("rustc");
        rustc.args(["--print", "target-libdir", "--target", TARGET]).env("PATH", path);
        let answer = rustc.current_dir(manifest.parent().unwrap_or(manifest)).output();
        answer
            .is_ok_and(|answer| Path::new(String::from_utf8_lossy(&answer.stdout).trim()).is_dir())
    };
    if let Some(path) = [own.clone(), env::join_paths(with_spare)?].into_iter().find(has_target) {
        return Ok(path);
    }
    bail!(
        "building a plugin takes Rust with the target {TARGET}; install it with one of\n\
         rustup target add {TARGET}\n\
         micromamba create -y -p {} -c conda-forge rust=1.96.0 rust-std-{TARGET}=1.96.0",
        spare.unwrap_or_default().display()
    )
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
