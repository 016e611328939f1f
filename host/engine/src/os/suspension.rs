//! What a process must not be in the middle of when Ctrl-Z stops it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

/// The work that an engine has under way.
#[derive(Clone, Default)]
pub struct Suspension {
    /// Effects with an intent, from before they take a lock until their outcome is stored. One that
    /// stood still for too long would end in doubt.
    pub effects: Activity,
    /// Reads and writes of the store. One that stood still would keep other processes waiting.
    pub transactions: Activity,
}

/// How often anyone looks who waits for an activity to end, or to be allowed again.
pub const POLL: Duration = Duration::from_millis(5);
const SUSPENDED: usize = 1 << (usize::BITS - 1);

/// Counts the work of one kind that is under way, and can keep more from beginning.
#[derive(Clone, Default)]
pub struct Activity(Arc<AtomicUsize>);

/// One piece of work, until this is dropped. Its holder must not begin another of the same kind.
pub(crate) struct UnderWay(Activity);

impl Activity {
    pub(crate) fn try_begin(&self) -> Option<UnderWay> {
        let count_in = |state| (state & SUSPENDED == 0).then_some(state + 1);
        let counted = self.0.fetch_update(Ordering::SeqCst, Ordering::SeqCst, count_in);
        counted.ok().map(|_| UnderWay(self.clone()))
    }

    pub(crate) async fn begin(&self) -> UnderWay {
        loop {
            match self.try_begin() {
                Some(under_way) => return under_way,
                None => tokio::time::sleep(POLL).await,
            }
        }
    }

    pub(crate) fn begin_blocking(&self) -> UnderWay {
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

    /// Lets work begin again.
    pub fn resume(&self) {
        self.0.fetch_and(!SUSPENDED, Ordering::SeqCst);
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::SeqCst);
    }
}
