//! Makes processes take turns at SQLite's write lock.
//!
//! That lock has no queue: a busy worker would take it back at once, every time, and an
//! operator's `pause` would starve. So a writer holds a lock on the file `turnstile`
//! while it waits for the lock,
//! and whoever has the lock now cannot come round again first. Only fairness rests on this.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

pub struct WriteQueue(File);

/// A place at the front of the queue.
pub struct FirstInQueue<'a>(&'a File);

impl WriteQueue {
    pub fn open(folder: &Path) -> io::Result<Self> {
        File::options().append(true).create(true).open(folder.join("turnstile")).map(Self)
    }

    /// Waits for a turn, but no longer than `patience`, since its holder may be frozen.
    pub fn enter(&self, patience: Duration) -> Option<FirstInQueue<'_>> {
        let since = Instant::now();
        loop {
            match self.0.try_lock() {
                Ok(()) => return Some(FirstInQueue(&self.0)),
                Err(TryLockError::WouldBlock) if since.elapsed() < patience => {
                    std::thread::sleep(nap_after(since.elapsed()));
                }
                Err(_) => return None,
            }
        }
    }
}

impl Drop for FirstInQueue<'_> {
    fn drop(&mut self) {
        self.0.unlock().ok();
    }
}

/// How long to sleep before trying a lock again: briefly at first, and longer if it stays taken.
pub fn nap_after(waited: Duration) -> Duration {
    (waited / 8).clamp(Duration::from_micros(50), Duration::from_millis(10))
}
