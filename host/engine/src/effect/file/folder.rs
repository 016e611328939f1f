//! A granted folder, which no path or link can leave.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;
use stepwell_rules::effect::file::FileCall;
use stepwell_rules::effect::{ErrorCode, Refusal};

use crate::effect::channel::Finding;
use crate::os::threads::blocking;

pub struct Folder(pub Dir);

impl Folder {
    pub fn open(call: &FileCall) -> io::Result<Self> {
        Dir::open_ambient_dir(&call.grant.path, ambient_authority()).map(Self)
    }

    /// Opens the folder, and durably creates it and all that lead to the call's file.
    pub fn create(call: &FileCall) -> io::Result<Self> {
        let root = &call.grant.path;
        if !root.exists() {
            std::fs::create_dir_all(root)?;
            for above in root.ancestors().skip(1).filter_map(|above| File::open(above).ok()) {
                above.sync_all().ok();
            }
        }
        let folder = Self::open(call)?;
        let parent = parent_of(&call.path);
        if !folder.0.try_exists(parent)? {
            folder.0.create_dir_all(parent)?;
            parent.ancestors().try_for_each(|created| folder.sync_entry(created))?;
        }
        Ok(folder)
    }

    /// Opens a regular file. Anything else, such as a pipe, might block for ever.
    pub fn open_file(&self, path: &Path, options: &mut OpenOptions) -> io::Result<File> {
        let options = options.custom_flags(OFlags::NONBLOCK.bits() as i32);
        let file = self.0.open_with(path, options)?.into_std();
        if !file.metadata()?.is_file() {
            return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file"));
        }
        Ok(file)
    }

    /// Where a path leads through links, or the path itself if there is nothing there yet.
    pub fn follow(&self, path: &Path) -> io::Result<PathBuf> {
        match self.0.canonicalize(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(path.to_owned()),
            followed => followed,
        }
    }

    /// Makes it durable that `path` exists, or that it does not.
    pub fn sync_entry(&self, path: &Path) -> io::Result<()> {
        self.0.open(parent_of(path))?.sync_all()
    }
}

/// Refuses a call that leads into one of the host's own folders, where a grant happens to cover it.
pub async fn keep_out(call: &FileCall, own_folders: Arc<[PathBuf]>) -> Result<(), Refusal> {
    let (granted, file) = (call.grant.path.clone(), call.grant.path.join(&call.path));
    let leads_in = blocking(move || {
        let (granted, file) = (real_path(&granted), real_path(&file));
        let mut own = own_folders.iter().map(|own| real_path(own));
        Ok(own.any(|own| own.starts_with(&granted) && file.starts_with(&own)))
    });
    if leads_in.await.map_err(|error| refusal(call, &error))? {
        let (verb, path) = (call.op.verb(), call.path.display());
        let why = "it is in the store, the cache or the folder of secrets, which no step reaches";
        return Err(Refusal::new(ErrorCode::Denied, format!("cannot {verb} `{path}`: {why}")));
    }
    Ok(())
}

/// A path with no links in as much of it as exists.
fn real_path(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolve =
        |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    path.ancestors().find_map(resolve).unwrap_or(path)
}

fn parent_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// What the step is told about an error. It learns nothing of where the folder is.
pub fn refusal(call: &FileCall, error: &io::Error) -> Refusal {
    let (verb, path) = (call.op.verb(), call.path.display());
    let (code, why) = match error.kind() {
        // cap-std's own refusal, as opposed to the system's.
        ErrorKind::PermissionDenied if error.raw_os_error().is_none() => {
            (ErrorCode::Denied, "a link leads out of the granted folder".to_owned())
        }
        ErrorKind::NotFound => (ErrorCode::NotFound, "there is no such file or folder".to_owned()),
        _ => (ErrorCode::Failed, error.to_string()),
    };
    Refusal::new(code, format!("cannot {verb} `{path}`: {why}")).caused_by(error)
}

/// A finding, or the error that stood in its way.
pub fn finding(result: io::Result<Finding>) -> Finding {
    result.unwrap_or_else(|error| Finding::Unknown(format!("the file cannot be examined: {error}")))
}
