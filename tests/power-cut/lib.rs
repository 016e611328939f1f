//! Stands in for `fsync` under `LD_PRELOAD`, and keeps what a disk would surely have.
//!
//! Each file of the database is copied to the folder `POWER_DISK` when it is synced. With
//! `POWER_CUT="stepwell.db-wal 7"`, the process is killed in place of the seventh sync of that file.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{OsStr, c_int};
use std::fs::{self, File};
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Mutex;
use std::{env, io};

const SIGKILL: c_int = 9;

unsafe extern "C" {
    safe fn raise(signal: c_int) -> c_int;
}

/// Replaces the C library's.
#[unsafe(no_mangle)]
pub extern "C" fn fsync(descriptor: c_int) -> c_int {
    keep(descriptor).map_or(-1, |()| 0)
}

/// Replaces the C library's.
#[unsafe(no_mangle)]
pub extern "C" fn fdatasync(descriptor: c_int) -> c_int {
    fsync(descriptor)
}

fn keep(descriptor: c_int) -> io::Result<()> {
    static SYNCS: Mutex<BTreeMap<String, u32>> = Mutex::new(BTreeMap::new());

    let path = fs::read_link(format!("/proc/self/fd/{descriptor}"))?;
    let name =
        path.file_name().and_then(OsStr::to_str).filter(|name| name.starts_with("stepwell.db"));
    let (Some(name), Some(disk)) = (name, env::var_os("POWER_DISK")) else { return Ok(()) };
    let mut syncs = SYNCS.lock().map_err(|_| io::ErrorKind::Other)?;
    let count = syncs.entry(name.to_owned()).or_default();
    *count += 1;
    if env::var("POWER_CUT") == Ok(format!("{name} {count}")) {
        raise(SIGKILL);
    }
    // SAFETY: the caller keeps it open. To open and close the file anew would drop SQLite's locks.
    let file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
    let mut bytes = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut bytes, 0)?;
    fs::write(Path::new(&disk).join(name), bytes)
}
