//! Keeps the WAL's file ahead of its commits.
//!
//! A commit that makes the file longer has to sync its metadata too, and takes over twice as long.
//! SQLite deletes the file with its last connection, so each process would pay that for its first
//! megabytes. Zeros at the end are no frames to SQLite, and `fallocate` would not help.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;

use super::connect::{FILE_NAME, PAGE_BYTES};

/// A command that writes less than this is not worth the zeros.
const FROM: u64 = 128 << 10;
/// SQLite folds the WAL in after 1,000 frames, and then starts it over.
const FULL: u64 = 1050 * PAGE_BYTES as u64;

pub struct Wal {
    file: File,
    /// How long the file is known to be.
    length: u64,
}

impl Wal {
    /// The file is there, and stays, once a connection has read the database. It holds no locks
    /// that closing this handle could drop.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let mut file = File::options().write(true).open(folder.join(format!("{FILE_NAME}-wal")))?;
        Ok(Self { length: file.seek(SeekFrom::End(0))?.max(FROM), file })
    }

    /// Adds zeros if commits have reached the end. The caller must hold the write lock, and must
    /// not have written yet.
    pub fn make_room(&mut self) -> io::Result<()> {
        if self.length >= FULL {
            return Ok(());
        }
        // After a `stat`, Linux would stamp the next write more finely, and so sync metadata again.
        let end = self.file.seek(SeekFrom::End(0))?;
        if end > self.length {
            self.length = (3 * end).min(FULL);
            static ZEROS: [u8; 64 << 10] = [0; _];
            (end..self.length)
                .step_by(ZEROS.len())
                .try_for_each(|_| self.file.write_all(&ZEROS))?;
            self.length = self.file.stream_position()?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::connect::connect;
    use super::*;

    #[test]
    fn commits_before_and_after_the_zeros_survive_a_crash() {
        let [folder, crashed] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let database = connect(folder.path(), false).unwrap();
        database.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE rows (value)").unwrap();
        let mut wal = Wal::open(folder.path()).unwrap();
        for _ in 0..100 {
            database.execute_batch("BEGIN IMMEDIATE").unwrap();
            wal.make_room().unwrap();
            database.execute_batch("INSERT INTO rows VALUES (randomblob(1000)); COMMIT").unwrap();
        }
        for name in ["stepwell.db", "stepwell.db-wal"] {
            std::fs::copy(folder.path().join(name), crashed.path().join(name)).unwrap();
        }
        assert!(
            std::fs::read(crashed.path().join("stepwell.db-wal")).unwrap().ends_with(&[0; 9000])
        );
        let recovered = connect(crashed.path(), false).unwrap();
        assert_eq!(recovered.query_row("SELECT count(*) FROM rows", [], |row| row.get(0)), Ok(100));
    }
}
