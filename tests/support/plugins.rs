//! Plugins, built from source by `stepwell build`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};

use super::repo;

/// Where the code of a Python or JavaScript plugin is cached, since building it compiles it.
pub fn cache_of(folder: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("caches").join(folder)
}

/// The component of the project in a folder of the repository.
pub fn plugin(folder: &'static str) -> PathBuf {
    static BUILT: Mutex<BTreeMap<&str, Arc<OnceLock<PathBuf>>>> = Mutex::new(BTreeMap::new());
    let slot = BUILT.lock().unwrap().entry(folder).or_default().clone();
    slot.get_or_init(|| build(folder)).clone()
}

fn build(folder: &str) -> PathBuf {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let component = scratch.join(Path::new(folder).file_name().unwrap()).with_extension("wasm");
    // These builds are not reproducible, so earlier code would only pile up.
    let cache = (!repo(folder).join("Cargo.toml").exists()).then(|| cache_of(folder));
    cache.iter().for_each(|cache| drop(std::fs::remove_dir_all(cache)));
    let built = Command::new(env!("CARGO_BIN_EXE_stepwell"))
        .arg("build")
        .arg(repo(folder))
        .arg("--out")
        .arg(&component)
        .env("CARGO_TARGET_DIR", scratch.join("guest"))
        .envs(cache.map(|cache| ("STEPWELL_CACHE_DIR", cache)))
        .output()
        .unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    component
}
