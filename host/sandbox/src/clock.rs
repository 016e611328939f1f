//! The wall clock, a steady clock for deadlines, and virtual time in place of both.

use std::cell::Cell;
use std::io;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use stepwell_rules::base::Timestamp;
use tokio::time::Instant;

thread_local! {
    /// While this thread is in virtual time: one moment on the wall's clock and on the runtime's.
    static ORIGIN: Cell<Option<(Timestamp, Instant)>> = const { Cell::new(None) };
}

/// Runs work on this thread alone, under a clock that starts at `start` and stands still, but for
/// a jump to the next timer whenever all tasks wait.
pub fn in_virtual_time<T>(start: Timestamp, work: impl Future<Output = T>) -> io::Result<T> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build()?;
    let done = runtime.block_on(async {
        ORIGIN.set(Some((start, Instant::now())));
        work.await
    });
    ORIGIN.set(None);
    Ok(done)
}

/// Gives `work` the caller's clock, on whichever thread it runs.
pub fn with_this_clock<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let (origin, runtime) = (ORIGIN.get(), tokio::runtime::Handle::current());
    move || {
        let (_entered, own) = (runtime.enter(), ORIGIN.replace(origin));
        let done = work();
        ORIGIN.set(own);
        done
    }
}

/// Reads the system clock, or this thread's virtual one.
pub fn now() -> Timestamp {
    ORIGIN
        .get()
        .map_or_else(|| SystemTime::now().into(), |(start, origin)| start + origin.elapsed())
}

/// Reads a clock that was set by the system's once, and never steps. Only this process has it.
pub fn steady() -> Timestamp {
    static SET: LazyLock<(SystemTime, std::time::Instant)> =
        LazyLock::new(|| (SystemTime::now(), std::time::Instant::now()));
    if ORIGIN.get().is_some() { now() } else { (SET.0 + SET.1.elapsed()).into() }
}

/// Sleeps until a time on the wall clock.
pub async fn sleep_until(time: Timestamp) {
    // Timers ignore suspend and clock changes, so a long sleep looks at the clock again.
    const LONGEST: Duration = Duration::from_secs(60);
    while let left = time - now()
        && !left.is_zero()
    {
        tokio::time::sleep(left.min(LONGEST)).await;
    }
}

/// Sleeps until a time on the [`steady`] clock.
pub async fn sleep_until_steady(time: Timestamp) {
    while let left = time - steady()
        && !left.is_zero()
    {
        tokio::time::sleep(left).await;
    }
}
