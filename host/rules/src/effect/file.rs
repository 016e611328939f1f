//! Files: the `dir` grant, and the paths that it allows.

use std::fmt;
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::ErrorCode::{Denied, Invalid};
use super::answer::{Head, Impact, Refusal};
use super::delivery::{Delivery, Recovery};
use super::held::Held;
use super::kind::{CallRules, GrantRules, Kind};
use super::request_head::RequestHead;
use super::secret_text::{SecretText, read_path};
use crate::base::Digest;
use crate::syntax::source::Flaw;
use crate::syntax::table::{Node, Table};
use crate::syntax::vars::Vars;

/// Starts the name of a staged file. Steps can neither see nor use such names.
pub const STAGING_PREFIX: &str = ".stepwell-";

/// Permission to use the files under a folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DirGrant {
    pub path: PathBuf,
    pub write: bool,
}

impl DirGrant {
    pub(crate) const KEYS: [&str; 2] = ["dir", "write"];

    pub(crate) fn read(
        table: &Table<'_>,
        dir: &Node<'_>,
        vars: &Vars,
        folder: &Path,
    ) -> Result<Self, Flaw> {
        let write = table.optional("write", Node::boolean)?.unwrap_or(false);
        Ok(Self { path: read_path(dir, vars, folder)?, write })
    }
}

impl GrantRules for DirGrant {
    fn delivery(&self) -> Option<&Delivery> {
        None
    }

    fn texts(&self) -> Vec<&SecretText> {
        Vec::new()
    }

    fn answer_given(&self, _: Option<u16>, _: Bytes) -> (Head, Bytes, Impact) {
        (Head::Done, Bytes::new(), Impact::Certain)
    }
}

impl fmt::Display for DirGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verbs = if self.write { "read, write and remove" } else { "read" };
        write!(f, "{verbs} under {}", self.path.display())
    }
}

/// Something to do to a file or folder.
#[derive(Clone, Debug)]
pub enum FileOp {
    Read,
    Entries,
    Write(Bytes),
    Append(Bytes),
    Remove,
}

impl FileOp {
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Entries => "list",
            Self::Write(_) => "write",
            Self::Append(_) => "append",
            Self::Remove => "remove",
        }
    }

    pub fn data(&self) -> Bytes {
        match self {
            Self::Write(data) | Self::Append(data) => data.clone(),
            Self::Read | Self::Entries | Self::Remove => Bytes::new(),
        }
    }

    pub fn is_write(&self) -> bool {
        !matches!(self, Self::Read | Self::Entries)
    }
}

#[derive(Clone, Debug)]
pub struct FileCall {
    pub grant: DirGrant,
    /// Relative to the grant's folder, with no `.` or `..` in it.
    pub path: PathBuf,
    pub op: FileOp,
}

impl CallRules for FileCall {
    fn kind(&self) -> Kind {
        Kind::File
    }

    fn recovery(&self) -> Recovery {
        if self.op.is_write() { Recovery::Examine } else { Recovery::Redo }
    }

    fn needs_intent(&self) -> bool {
        self.op.is_write()
    }

    fn body(&self) -> Bytes {
        self.op.data()
    }

    fn fingerprint(&self, grant_name: &[u8]) -> Digest {
        let path = self.path.as_os_str().as_encoded_bytes();
        Digest::of_parts([b"file", grant_name, self.op.verb().as_bytes(), path, &self.op.data()])
    }

    fn head(&self, _: Digest) -> RequestHead {
        RequestHead::new(self.op.verb(), self.grant.path.join(&self.path).display())
    }

    fn summary(&self) -> String {
        format!("{} {}", self.op.verb(), self.grant.path.join(&self.path).display())
    }
}

pub(super) fn permit(
    held: &Held<'_, DirGrant>,
    name: &str,
    path: &str,
    op: FileOp,
) -> Result<FileCall, Refusal> {
    held.caps.request_head.check("the path", name.len() + path.len())?;
    held.caps.request_body.check("the data", op.data().len())?;
    let Some(grant) = held.named(name) else {
        return Err(held.lacks(name, "folder", "dir = \"FOLDER\""));
    };
    if op.is_write() && !grant.write {
        let help = format!("to allow it, add write = true under [grants.{name}]");
        return Err(Refusal::new(Denied, format!("the grant `{name}` is read-only; {help}")));
    }
    let path = relative_path(path)?;
    if path.as_os_str().is_empty() && !matches!(op, FileOp::Entries) {
        return Err(Refusal::new(Invalid, "the path names no file"));
    }
    Ok(FileCall { grant: grant.clone(), path, op })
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
