//! A worker of a folder: a place on its list of locks, and a pipe that gets the worker's attention.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use async_trait::async_trait;
use rustix::fs::OFlags;
use stepwell_rules::run::WorkerId;
use tokio::net::unix::pipe;

use crate::store::Registration;
use crate::store::worker_locks::{self, BELL, WorkerLock, WorkerLocks};

pub struct Registered {
    id: WorkerId,
    _place: WorkerLock,
    bell: Option<(pipe::Receiver, pipe::Sender)>,
}

impl Registered {
    pub fn register(locks: &WorkerLocks) -> io::Result<Self> {
        locks.dead().for_each(|worker| locks.remove(&worker));
        let id = WorkerId(worker_locks::new_name()?);
        let place = locks.join(&id)?;
        // Some file systems have no pipes, and there polling must do.
        let bell = open_bell(&locks.path(&id, BELL)).ok();
        Ok(Self { id, _place: place, bell })
    }
}

/// Rings every worker's bell. A full pipe is ringing already, and a closed one is nobody's.
pub fn notify_all(locks: &WorkerLocks) {
    let mut options = File::options();
    options.write(true).custom_flags(OFlags::NONBLOCK.bits() as i32);
    for worker in locks.listed() {
        options.open(locks.path(&worker, BELL)).and_then(|mut bell| bell.write(&[0])).ok();
    }
}

/// Holds the writing end open too, or the pipe would read as closed between rings.
fn open_bell(path: &Path) -> io::Result<(pipe::Receiver, pipe::Sender)> {
    #[cfg(not(target_vendor = "apple"))]
    rustix::fs::mkfifoat(rustix::fs::CWD, path, 0o600.into())?;
    let options = pipe::OpenOptions::new();
    Ok((options.open_receiver(path)?, options.open_sender(path)?))
}

#[async_trait]
impl Registration for Registered {
    fn id(&self) -> &WorkerId {
        &self.id
    }

    async fn notified(&self) {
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
