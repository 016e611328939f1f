//! Which workers are alive on this machine, and how to get their attention.
//!
//! Each worker locks `workers/ID.lock` for as long as it lives, so the kernel knows at once when
//! it dies. It also listens on the pipe `workers/ID.bell`.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use rustix::fs::OFlags;
use rustix::process::Pid;
use tokio::net::unix::pipe;

use crate::base::folders;
use crate::run::WorkerId;
use crate::store::Presence;

const LOCK: &str = "lock";
const BELL: &str = "bell";

/// The folder of workers' locks and bells.
#[derive(Clone)]
pub struct Roster(Arc<Path>);

impl Roster {
    pub fn new(store: &Path) -> Self {
        Self(store.join("workers").into())
    }

    pub fn enlist(&self) -> Result<Box<dyn Presence>> {
        folders::create_private(&self.0)?;
        self.sweep();
        let id = WorkerId(format!("{}-{:08x}", std::process::id(), getrandom::u32()?));
        // Locked before it gets its name, or another worker might sweep it away as dead.
        let lock = tempfile::NamedTempFile::new_in(&self.0)?;
        lock.as_file().lock()?;
        let lock = lock.persist(self.path(&id, LOCK))?;
        // Some file systems have no pipes, and there polling must do.
        let bell = open_bell(&self.path(&id, BELL)).ok();
        Ok(Box::new(Member { id, roster: self.clone(), _lock: lock, bell }))
    }

    pub fn is_alive(&self, worker: &WorkerId) -> io::Result<bool> {
        match File::open(self.path(worker, LOCK)).map(|file| file.try_lock_shared()) {
            Ok(Ok(())) => Ok(false),
            Ok(Err(TryLockError::WouldBlock)) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(error) | Ok(Err(TryLockError::Error(error))) => Err(error),
        }
    }

    /// Whether a process is a live worker.
    pub fn has_process(&self, pid: Pid) -> bool {
        let prefix = format!("{pid}-");
        self.listed().any(|worker| {
            worker.0.starts_with(&prefix) && matches!(self.is_alive(&worker), Ok(true))
        })
    }

    /// Rings every worker's bell. A full pipe is ringing already, and a closed one is nobody's.
    pub fn summon_all(&self) {
        let mut options = File::options();
        options.write(true).custom_flags(OFlags::NONBLOCK.bits() as i32);
        for worker in self.listed() {
            options.open(self.path(&worker, BELL)).and_then(|mut bell| bell.write(&[0])).ok();
        }
    }

    fn listed(&self) -> impl Iterator<Item = WorkerId> {
        fs::read_dir(&self.0).into_iter().flatten().flatten().filter_map(|entry| {
            let id = entry.file_name().to_str()?.strip_suffix(LOCK)?.strip_suffix('.')?.to_owned();
            Some(WorkerId(id))
        })
    }

    fn sweep(&self) {
        let dead = self.listed().filter(|worker| matches!(self.is_alive(worker), Ok(false)));
        dead.for_each(|worker| self.strike(&worker));
    }

    fn strike(&self, worker: &WorkerId) {
        for extension in [BELL, LOCK] {
            fs::remove_file(self.path(worker, extension)).ok();
        }
    }

    fn path(&self, worker: &WorkerId, extension: &str) -> PathBuf {
        self.0.join(format!("{}.{extension}", worker.0))
    }
}

/// Holds the writing end open too, or the pipe would read as closed between rings.
fn open_bell(path: &Path) -> io::Result<(pipe::Receiver, pipe::Sender)> {
    #[cfg(not(target_vendor = "apple"))]
    rustix::fs::mkfifoat(rustix::fs::CWD, path, 0o600.into())?;
    let options = pipe::OpenOptions::new();
    Ok((options.open_receiver(path)?, options.open_sender(path)?))
}

struct Member {
    id: WorkerId,
    roster: Roster,
    _lock: File,
    bell: Option<(pipe::Receiver, pipe::Sender)>,
}

#[async_trait]
impl Presence for Member {
    fn id(&self) -> &WorkerId {
        &self.id
    }

    async fn summoned(&self) {
        while let Some((bell, _)) = &self.bell
            && bell.readable().await.is_ok()
        {
            if bell.try_read(&mut [0; 4096]).is_ok() {
                return;
            }
        }
        std::future::pending().await
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.roster.strike(&self.id);
    }
}
