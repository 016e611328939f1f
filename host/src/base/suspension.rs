//! What a process must not be in the middle of when Ctrl-Z stops it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

/// Effects with an intent, from before they take a lock until their outcome is stored. One that
/// stood still for too long would end in doubt.
pub static EFFECTS: Activity = Activity::new();
/// Reads and writes of the store. One that stood still would keep other processes waiting.
pub static TRANSACTIONS: Activity = Activity::new();

/// How often anyone looks who waits for an activity to end, or to be allowed again.
pub const POLL: Duration = Duration::from_millis(5);
const SUSPENDED: usize = 1 << (usize::BITS - 1);

/// Counts the work of one kind that is under way, and can keep more from beginning.
pub struct Activity(AtomicUsize);

/// One piece of work, until this is dropped. Its holder must not begin another of the same kind.
pub struct UnderWay(&'static Activity);

impl Activity {
    const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    pub fn try_begin(&'static self) -> Option<UnderWay> {
        let count_in = |state| (state & SUSPENDED == 0).then_some(state + 1);
        let counted = self.0.fetch_update(Ordering::SeqCst, Ordering::SeqCst, count_in);
        counted.ok().map(|_| UnderWay(self))
    }

    pub async fn begin(&'static self) -> UnderWay {
        loop {
            match self.try_begin() {
                Some(under_way) => return under_way,
                None => tokio::time::sleep(POLL).await,
            }
        }
    }

    pub fn begin_blocking(&'static self) -> UnderWay {
        loop {
            match self.try_begin() {
                Some(under_way) => return under_way,
                None => std::thread::sleep(POLL),
            }
        }
    }

    /// Lets no more begin, and says how many are still under way.
    pub fn suspend(&self) -> usize {
        self.0.fetch_or(SUSPENDED, Ordering::SeqCst) & !SUSPENDED
    }

    pub fn resume(&self) {
        self.0.fetch_and(!SUSPENDED, Ordering::SeqCst);
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::SeqCst);
    }
}
