//! Which workers are alive on this machine.
//!
//! Each worker locks `ID.lock` for as long as it lives, so the kernel knows at once when it dies.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stepwell_rules::run::WorkerId;
use stepwell_sandbox::blocking::blocking_here;
use stepwell_sandbox::folders;

const LOCK: &str = "lock";
/// Beside its lock, a worker may listen on a pipe.
pub const BELL: &str = "bell";

/// The folder of workers' locks.
#[derive(Clone)]
pub struct WorkerLocks(Arc<Path>);

/// A worker's lock, which goes when this is dropped.
pub struct WorkerLock {
    id: WorkerId,
    locks: WorkerLocks,
    _lock: File,
}

/// The end of a new worker's id: its process, and something to tell it from others with that
/// number.
pub fn new_name() -> io::Result<String> {
    let random = getrandom::u32().map_err(io::Error::other)?;
    Ok(format!("{}-{random:08x}", std::process::id()))
}

impl WorkerLocks {
    pub fn new(parent: &Path) -> Self {
        Self(parent.join("workers").into())
    }

    pub fn join(&self, id: &WorkerId) -> io::Result<WorkerLock> {
        folders::create_private(&self.0)?;
        // Locked before it gets its name, or another worker might strike it off as dead.
        let lock = tempfile::NamedTempFile::new_in(&self.0)?;
        lock.as_file().lock()?;
        Ok(WorkerLock {
            id: id.clone(),
            locks: self.clone(),
            _lock: lock.persist(self.path(id, LOCK))?,
        })
    }

    /// `None` for a worker that is not on the list of locks.
    pub fn is_alive(&self, worker: &WorkerId) -> io::Result<Option<bool>> {
        match File::open(self.path(worker, LOCK)).map(|file| file.try_lock_shared()) {
            Ok(Ok(())) => Ok(Some(false)),
            Ok(Err(TryLockError::WouldBlock)) => Ok(Some(true)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) | Ok(Err(TryLockError::Error(error))) => Err(error),
        }
    }

    pub fn listed(&self) -> impl Iterator<Item = WorkerId> {
        fs::read_dir(&self.0).into_iter().flatten().flatten().filter_map(|entry| {
            let id = entry.file_name().to_str()?.strip_suffix(LOCK)?.strip_suffix('.')?.to_owned();
            Some(WorkerId(id))
        })
    }

    pub fn living(&self) -> impl Iterator<Item = WorkerId> {
        self.listed().filter(|worker| matches!(self.is_alive(worker), Ok(Some(true))))
    }

    pub fn dead(&self) -> impl Iterator<Item = WorkerId> {
        self.listed().filter(|worker| matches!(self.is_alive(worker), Ok(Some(false))))
    }

    /// How long ago a worker joined.
    pub fn age(&self, worker: &WorkerId) -> Option<std::time::Duration> {
        self.path(worker, LOCK).metadata().ok()?.modified().ok()?.elapsed().ok()
    }

    pub fn remove(&self, worker: &WorkerId) {
        for extension in [BELL, LOCK] {
            fs::remove_file(self.path(worker, extension)).ok();
        }
    }

    pub fn path(&self, worker: &WorkerId, extension: &str) -> PathBuf {
        self.0.join(format!("{}.{extension}", worker.0))
    }
}

impl Drop for WorkerLock {
    fn drop(&mut self) {
        blocking_here(|| self.locks.remove(&self.id));
    }
}
