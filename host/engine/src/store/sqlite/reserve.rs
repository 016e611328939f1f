//! Disk space that is set aside, so that a store on a full disk can still be read, stopped and
//! pruned.
//!
//! All of this is done as far as it can be. A file system that cannot set space aside has no
//! reserve.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{FallocateFlags, fallocate, statvfs};
use rustix::process::{Resource, getrlimit};

const FILE_NAME: &str = "reserve";
/// Folding in the WAL of a store that has filled its disk can take half of this, and a prune needs
/// room after that.
const FULL: u64 = 8 << 20;
/// What is released at a time. It is also enough for the files that SQLite makes on opening.
const PORTION: u64 = 256 << 10;

/// Fills the reserve up, unless the disk is nearly full.
pub fn refill(folder: &Path) -> io::Result<()> {
    let file =
        File::options().write(true).create(true).truncate(false).open(folder.join(FILE_NAME))?;
    let (length, free) = (held_bytes(&file)?, free_bytes(folder)?);
    let wanted =
        FULL.min(length + free / 4).min(getrlimit(Resource::Fsize).current.unwrap_or(FULL));
    if wanted > length && free > FULL / 4 {
        fallocate(&file, FallocateFlags::empty(), 0, wanted)?;
    }
    Ok(())
}

/// Releases a portion, and says whether there was one.
pub fn release(folder: &Path) -> io::Result<bool> {
    let file = File::options().write(true).open(folder.join(FILE_NAME))?;
    let length = held_bytes(&file)?;
    file.set_len(length.saturating_sub(PORTION)).map(|()| length > 0)
}

/// Releases a portion if the database could not be opened otherwise.
pub fn make_room_to_open(folder: &Path) -> io::Result<()> {
    if free_bytes(folder)? < PORTION / 2 { release(folder).map(drop) } else { Ok(()) }
}

/// Of two that release at once, the slower may make the file longer again, and that part holds nothing.
fn held_bytes(file: &File) -> io::Result<u64> {
    file.metadata().map(|file| file.len().min(file.blocks() * 512))
}

fn free_bytes(folder: &Path) -> io::Result<u64> {
    let disk = statvfs(folder)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_frees_space_also_if_the_file_ends_in_a_hole() {
        let folder = tempfile::tempdir().unwrap();
        let file = File::create(folder.path().join(FILE_NAME)).unwrap();
        fallocate(&file, FallocateFlags::empty(), 0, 2 * PORTION).unwrap();
        file.set_len(FULL).unwrap();
        assert!(release(folder.path()).unwrap());
        assert_eq!(file.metadata().unwrap().len(), PORTION);
    }
}
