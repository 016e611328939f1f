//! Plugins, built from source by `stepwell build`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use super::repo;

/// The component of the crate in a folder of the repository.
pub fn plugin(folder: &'static str) -> PathBuf {
    static BUILT: Mutex<BTreeMap<&str, PathBuf>> = Mutex::new(BTreeMap::new());
    BUILT.lock().unwrap().entry(folder).or_insert_with(|| build(folder)).clone()
}

fn build(folder: &str) -> PathBuf {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let component = scratch.join(Path::new(folder).file_name().unwrap()).with_extension("wasm");
    let built = Command::new(env!("CARGO_BIN_EXE_stepwell"))
        .arg("build")
        .arg(repo(folder))
        .arg("--out")
        .arg(&component)
        .env("CARGO_TARGET_DIR", scratch.join("guest"))
        .output()
        .unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    component
}
