//! Takes the write lock from a worker that is frozen with it. The only way is to kill it.

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::path::Path;

use rustix::process::{self, Flock, FlockType, Pid, Signal};

use super::connect::FILE_NAME;
use crate::store::roster::Roster;

/// The byte of the `-shm` file that SQLite locks to write, as its WAL format defines.
const WRITE_LOCK_BYTE: u64 = 120;

/// Kills the process that holds the write lock, if it is a worker of this store.
pub fn evict(folder: &Path, roster: &Roster) -> io::Result<()> {
    let is_worker = |pid| roster.living().any(|worker| worker.0.starts_with(&format!("{pid}-")));
    match lock_holder(folder)? {
        Some(pid) if is_worker(pid) => {
            tracing::warn!(
                "killing worker process {pid}, which does not let go of the store's lock"
            );
            Ok(process::kill_process(pid, Signal::KILL)?)
        }
        _ => Ok(()),
    }
}

/// The kernel never names the asking process itself.
fn lock_holder(folder: &Path) -> io::Result<Option<Pid>> {
    // Never closed: closing any descriptor of a file drops all of this process's locks on it.
    let index = ManuallyDrop::new(File::open(folder.join(format!("{FILE_NAME}-shm")))?);
    let wanted = Flock { start: WRITE_LOCK_BYTE, length: 1, ..FlockType::WriteLock.into() };
    Ok(process::fcntl_getlk(&*index, &wanted)?.and_then(|held| held.pid))
}
