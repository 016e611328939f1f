//! The runtime that every command runs on.

use std::panic;
use std::time::Duration;

use anyhow::{Result, anyhow};
use stepwell_engine::os::suspension::Suspension;
use stepwell_rules::base::shortage::Shortage;
use tokio::runtime::Builder;

use super::signals;
use crate::heap;

/// A thread for blocking work ends once it has been idle for so long.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

pub fn run<T>(suspension: Suspension, work: impl Future<Output = Result<T>>) -> Result<T> {
    // tokio may panic if the system refuses it its first thread.
    let report_panic = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let built = panic::catch_unwind(|| {
        // Busy guests fill every thread, and timers and sockets are looked at only between their
        // turns.
        let mut builder = Builder::new_multi_thread();
        builder.enable_all().event_interval(7).thread_keep_alive(KEEP_ALIVE).build()
    });
    panic::set_hook(report_panic);
    let runtime = built.map_err(|_| Shortage::Threads)?.map_err(|error| {
        Shortage::behind(&error).map_or_else(|| anyhow!("cannot start: {error}"), Into::into)
    })?;

    // Of any later thread that is refused, tokio says nothing, and its work waits for another. So
    // there must always be one, and if the thread for signals starts after it, so has that.
    // The work that keeps it alive is to trim the heap.
    runtime.spawn_blocking(|| {});
    runtime.spawn(async {
        loop {
            tokio::time::sleep(KEEP_ALIVE / 2).await;
            tokio::task::spawn_blocking(heap::trim).await.ok();
        }
    });
    let done = signals::listen(suspension).and_then(|()| runtime.block_on(work));
    // A compilation or a file call that was cut may still be going, and must not hold up the exit.
    runtime.shutdown_timeout(Duration::from_millis(100));
    done
}
