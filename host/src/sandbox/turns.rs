//! Lets a guest that computes keep its thread for a whole turn.
//!
//! wasmtime yields after an amount of fuel, which takes a millisecond in the slowest code and a
//! twentieth of that in the fastest. Each trip through the scheduler wakes another thread.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use futures_util::task::AtomicWaker;

const TURN: Duration = Duration::from_micros(500);

/// Polls `guest` again at once when it has woken itself, until its turn is over.
pub async fn in_turns<T>(guest: impl Future<Output = T>) -> T {
    let (mut guest, alarm) = (pin!(guest), Arc::new(Alarm::default()));
    let waker = Waker::from(alarm.clone());
    poll_fn(|task| {
        let began = Instant::now();
        alarm.task.take();
        alarm.has_rung.store(false, Ordering::SeqCst);
        loop {
            if let Poll::Ready(exit) = guest.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Poll::Ready(exit);
            }
            if began.elapsed() >= TURN || !alarm.has_rung.swap(false, Ordering::SeqCst) {
                break;
            }
        }
        alarm.task.register(task.waker());
        if alarm.has_rung.load(Ordering::SeqCst) {
            task.waker().wake_by_ref();
        }
        Poll::Pending
    })
    .await
}

#[derive(Default)]
struct Alarm {
    has_rung: AtomicBool,
    /// Empty during a turn.
    task: AtomicWaker,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.has_rung.store(true, Ordering::SeqCst);
        self.task.wake();
    }
}
