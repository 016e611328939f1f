//! Takes the write lock from a worker that is frozen with it. The only way is to kill it.

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::path::Path;

use rustix::process::{self, Flock, FlockType, Pid, Signal};

use super::connect::FILE_NAME;
use crate::store::worker_locks::WorkerLocks;

/// The byte of the `-shm` file that SQLite locks to write, as its WAL format defines.
const WRITE_LOCK_BYTE: u64 = 120;

/// Kills the process that holds the write lock, if it is a worker of this store and stopped. One
/// that is only slow will let go by itself.
pub fn evict(folder: &Path, locks: &WorkerLocks) -> io::Result<()> {
    let is_worker = |pid| locks.living().any(|worker| worker.0.starts_with(&format!("{pid}-")));
    match lock_holder(folder)? {
        Some(pid) if is_worker(pid) && is_stopped(pid)? => {
            tracing::warn!("killing worker process {pid}, which is frozen with the store's lock");
            Ok(process::kill_process(pid, Signal::KILL)?)
        }
        _ => Ok(()),
    }
}

/// By a signal or by a debugger.
#[cfg(target_os = "linux")]
fn is_stopped(pid: Pid) -> io::Result<bool> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"))?;
    Ok(stat.rsplit_once(") ").is_some_and(|(_, state)| state.starts_with(['T', 't'])))
}

#[cfg(not(target_os = "linux"))]
fn is_stopped(pid: Pid) -> io::Result<bool> {
    let ps =
        std::process::Command::new("ps").args(["-o", "state=", "-p", &pid.to_string()]).output()?;
    Ok(ps.stdout.trim_ascii().starts_with(b"T"))
}

/// The kernel never names the asking process itself.
fn lock_holder(folder: &Path) -> io::Result<Option<Pid>> {
    // Never closed: closing any descriptor of a file drops all of this process's locks on it.
    let index = ManuallyDrop::new(File::open(folder.join(format!("{FILE_NAME}-shm")))?);
    let wanted = Flock { start: WRITE_LOCK_BYTE, length: 1, ..FlockType::WriteLock.into() };
    Ok(process::fcntl_getlk(&*index, &wanted)?.and_then(|held| held.pid))
}
