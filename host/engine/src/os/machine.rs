//! This machine, as others know it.

use std::io::Write;
use std::path::Path;
use std::sync::LazyLock;

use super::folders;

/// The host's name, fit to be part of a file's.
pub fn name() -> &'static str {
    static NAME: LazyLock<String> = LazyLock::new(|| {
        let is_odd = |c: char| !(c.is_ascii_alphanumeric() || "-.".contains(c));
        rustix::system::uname().nodename().to_string_lossy().replace(is_odd, "_")
    });
    &NAME
}

/// Tells this machine from others of the same name. It lives in the cache, so it can be lost.
pub(crate) fn id(cache: Option<&Path>) -> String {
    let fresh = uuid::Uuid::now_v7().simple().to_string();
    format!("{}.{}", name(), cache.and_then(|cache| kept(cache, &fresh)).unwrap_or(fresh))
}

/// The id that was kept first, which may be this one.
fn kept(folder: &Path, fresh: &str) -> Option<String> {
    let path = folder.join("machine");
    if !path.exists() {
        folders::create_private(folder).ok()?;
        let mut file = tempfile::NamedTempFile::new_in(folder).ok()?;
        file.write_all(fresh.as_bytes()).and_then(|()| file.as_file().sync_all()).ok()?;
        file.persist_noclobber(&path).ok();
    }
    std::fs::read_to_string(path).ok().filter(|kept| uuid::Uuid::try_parse(kept).is_ok())
}
