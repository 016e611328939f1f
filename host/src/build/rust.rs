//! A crate, built by cargo.

use std::env;
use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use stepwell_rules::base::caps::Cap;
use wit_component::ComponentEncoder;

const TARGET: &str = "wasm32-unknown-unknown";

/// Gives the component, and a name for its file. `cache` may hold a spare toolchain.
pub fn build(project: &Path, cache: Option<&Path>, cap: Cap) -> Result<(Vec<u8>, PathBuf)> {
    let module = compile(&project.join("Cargo.toml"), cache)?;
    let core =
        std::fs::read(&module).with_context(|| format!("cannot read {}", module.display()))?;
    cap.check("what was built", core.len())?;
    let encode = || ComponentEncoder::default().validate(true).module(&core)?.encode();
    let component = encode().context("the crate cannot be made a component")?;
    Ok((component, module.file_name().unwrap_or_default().into()))
}

/// The part of cargo's messages that tells where a crate's files went.
#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
}

/// Runs cargo, whose diagnostics go straight to stderr, and gives the core module.
fn compile(manifest: &Path, cache: Option<&Path>) -> Result<PathBuf> {
    let mut cargo = Command::new("cargo")
        .args(["build", "--release", "--lib", "--target", TARGET])
        .args(["--message-format", "json-render-diagnostics", "--manifest-path"])
        .arg(manifest)
        .current_dir(manifest.parent().unwrap_or(manifest))
        .env("PATH", toolchain_path(manifest, cache)?)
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
fn toolchain_path(manifest: &Path, cache: Option<&Path>) -> Result<OsString> {
    let own = env::var_os("PATH").unwrap_or_default();
    let spare = cache.map(|cache| cache.join("guest-rust"));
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
