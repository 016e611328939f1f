//! Bounds how many helpers of one kind run at once, without letting slow jobs hold up quick ones.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::Semaphore;

pub struct Queue {
    /// A job keeps one of these for as long as it takes.
    long: Semaphore,
    /// A job that finds no long turn tries one of these, and is stopped if it needs more time.
    brief: Semaphore,
    brief_time: Duration,
}

impl Queue {
    pub const fn new(long: usize, brief: usize, brief_time: Duration) -> Self {
        Self { long: Semaphore::const_new(long), brief: Semaphore::const_new(brief), brief_time }
    }

    /// Runs a job in its turn. It may be dropped once, and started again.
    pub async fn run<F: Future>(&self, start: impl Fn() -> F) -> F::Output {
        let mut long = pin!(self.long.acquire());
        let brief = tokio::select! {
            biased;
            _turn = &mut long => return start().await,
            brief = self.brief.acquire() => brief,
        };
        let mut job = Box::pin(start());
        tokio::select! {
            biased;
            done = &mut job => return done,
            _turn = &mut long => {
                drop(brief);
                return job.await;
            }
            () = tokio::time::sleep(self.brief_time) => drop((job, brief)),
        }
        let _turn = long.await;
        start().await
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_quick_job_passes_slow_ones_and_those_all_end() {
        let (queue, began) = (Queue::new(1, 1, Duration::from_secs(2)), Instant::now());
        let job = async |seconds| {
            queue.run(|| sleep(Duration::from_secs(seconds))).await;
            began.elapsed().as_secs()
        };
        assert_eq!(join_all([100, 100, 1].map(job)).await, [100, 200, 3]);
    }
}
