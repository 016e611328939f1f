//! Runs reads on a few threads of the blocking pool, each of which goes on while any are queued.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// How many connections a process reads through, each on a thread of its own.
pub const READERS: usize = 4;

#[derive(Clone, Default)]
pub struct Readers(Arc<Mutex<Queue>>);

#[derive(Default)]
struct Queue {
    reads: VecDeque<Box<dyn FnOnce() + Send>>,
    threads: usize,
}

impl Readers {
    /// A read whose future is dropped before its turn is left out.
    pub async fn run<T: Send + 'static>(
        &self,
        read: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.add(Box::new(move || {
            if !reply.is_closed() {
                reply.send(read()).ok();
            }
        }));
        answer.await.context("a read of the store has crashed")?
    }

    fn add(&self, read: Box<dyn FnOnce() + Send>) {
        let mut queue = self.0.lock();
        queue.reads.push_back(read);
        if queue.threads < READERS {
            queue.threads += 1;
            drop(queue);
            let readers = self.clone();
            tokio::task::spawn_blocking(move || {
                while let Some(read) = readers.next() {
                    catch_unwind(AssertUnwindSafe(read)).ok();
                }
            });
        }
    }

    /// If there is none, the calling thread is counted out.
    fn next(&self) -> Option<Box<dyn FnOnce() + Send>> {
        let mut queue = self.0.lock();
        let next = queue.reads.pop_front();
        queue.threads -= usize::from(next.is_none());
        next
    }
}
