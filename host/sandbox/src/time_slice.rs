//! Lets a guest that computes keep its thread for a whole time slice.
//!
//! wasmtime yields after an amount of fuel, which takes a millisecond in the slowest code and a
//! twentieth of that in the fastest. Each trip through the scheduler wakes another thread.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures_util::task::AtomicWaker;
use tokio::sync::Semaphore;
use tokio::task::yield_now;
use tokio::time::Instant;

const TIME_SLICE: Duration = Duration::from_micros(500);

/// Polls `guest` again at once when it has woken itself, until its time slice is over.
///
/// After a whole time slice it needs one of its run's `threads` for the next. So the scheduler's
/// queue holds few guests of any one run, however many of them compute.
pub async fn in_time_slices<F: Future>(mut guest: Pin<&mut F>, threads: &Semaphore) -> F::Output {
    let alarm = Arc::new(Alarm::default());
    let (waker, mut thread) = (Waker::from(alarm.clone()), None);
    loop {
        let began = Instant::now();
        alarm.task.take();
        alarm.has_rung.store(false, Ordering::SeqCst);
        let is_spent = loop {
            if let Poll::Ready(exit) = guest.as_mut().poll(&mut Context::from_waker(&waker)) {
                return exit;
            }
            let is_spent = began.elapsed() >= TIME_SLICE;
            if is_spent || !alarm.has_rung.swap(false, Ordering::SeqCst) {
                break is_spent;
            }
        };
        drop(thread.take());
        poll_fn(|task| alarm.poll(task)).await;
        if is_spent {
            thread = threads.acquire().await.ok();
            yield_now().await;
        }
    }
}

#[derive(Default)]
struct Alarm {
    has_rung: AtomicBool,
    /// Empty during a time slice.
    task: AtomicWaker,
}

impl Alarm {
    fn poll(&self, task: &Context<'_>) -> Poll<()> {
        self.task.register(task.waker());
        if self.has_rung.load(Ordering::SeqCst) { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.has_rung.store(true, Ordering::SeqCst);
        self.task.wake();
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::sync::atomic::AtomicUsize;

    use super::*;

    /// Uses up so many turns, and counts them.
    async fn compute(turns: usize, count: &AtomicUsize, threads: &Semaphore) {
        let guest = pin!(async {
            for _ in 0..turns {
                std::thread::sleep(TIME_SLICE);
                count.fetch_add(1, Ordering::Relaxed);
                yield_now().await;
            }
        });
        in_time_slices(guest, threads).await;
    }

    #[tokio::test]
    async fn a_run_gets_no_more_turns_for_having_many_guests() {
        static CROWD_TURNS: AtomicUsize = AtomicUsize::new(0);
        static CROWD_THREADS: Semaphore = Semaphore::const_new(1);
        for _ in 0..32 {
            tokio::spawn(compute(usize::MAX, &CROWD_TURNS, &CROWD_THREADS));
        }
        let lone = async { compute(50, &AtomicUsize::new(0), &Semaphore::new(1)).await };
        tokio::spawn(lone).await.unwrap();
        let crowd_turns = CROWD_TURNS.load(Ordering::Relaxed);
        assert!(crowd_turns <= 32 + 3 * 50, "{crowd_turns}");
    }
}
