//! Paths.

use std::path::{Component, Path, PathBuf};

use super::Permits;
use crate::ledger::call::{Action, FileCall, FileOp, Refusal};
use crate::ledger::outside::STAGING_PREFIX;
use crate::plan::Grant;
use crate::run::ErrorCode::{Denied, Invalid};

impl Permits<'_> {
    pub(super) fn file(self, name: &str, path: &str, op: FileOp) -> Result<Action, Refusal> {
        self.plan.caps.request_head.check("the path", name.len() + path.len())?;
        self.plan.caps.request_body.check("the data", op.data().len())?;
        let Some(Grant::Dir(grant)) = self.named(name) else {
            return Err(self.not_held(name, "folder", "dir = \"FOLDER\""));
        };
        if op.is_write() && !grant.write {
            let help = format!("to allow it, add write = true under [grants.{name}]");
            return Err(Refusal::new(Denied, format!("the grant `{name}` is read-only; {help}")));
        }
        let path = relative_path(path)?;
        if path.as_os_str().is_empty() && !matches!(op, FileOp::Entries) {
            return Err(Refusal::new(Invalid, "the path names no file"));
        }
        Ok(Action::File(FileCall { grant: grant.clone(), path, op }))
    }
}

/// Judges a path by its text. Links are judged when it is opened.
fn relative_path(text: &str) -> Result<PathBuf, Refusal> {
    let refuse = |code, why: &str| Err(Refusal::new(code, format!("the path `{text}` {why}")));
    if text.contains('\0') {
        return refuse(Invalid, "holds a NUL");
    }
    let mut path = PathBuf::new();
    for component in Path::new(text).components() {
        match component {
            Component::CurDir => {}
            Component::Normal(name)
                if name.as_encoded_bytes().starts_with(STAGING_PREFIX.as_bytes()) =>
            {
                return refuse(Denied, "uses a name that the host keeps for itself");
            }
            Component::Normal(name) => path.push(name),
            Component::ParentDir | Component::RootDir | Component::Prefix(_) => {
                return refuse(Denied, "must be relative to the granted folder, with no `..`");
            }
        }
    }
    Ok(path)
}
