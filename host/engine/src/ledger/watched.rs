//! A value that tasks can wait on. Tokio's `watch` wakes them in a random order, so with that a
//! drill or a simulation would not repeat itself.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Clone, Default)]
pub struct Watched<T>(Arc<(Mutex<T>, Notify)>);

impl<T: Copy + PartialEq> Watched<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new((value.into(), Notify::new())))
    }

    pub fn get(&self) -> T {
        *self.0.0.lock()
    }

    pub fn update(&self, change: impl FnOnce(T) -> T) {
        let mut value = self.0.0.lock();
        let new = change(*value);
        if std::mem::replace(&mut *value, new) != new {
            self.0.1.notify_waiters();
        }
    }

    pub async fn wait_for(&self, is_wanted: impl Fn(T) -> bool) {
        loop {
            // It counts from its creation on, so no change is missed.
            let changed = self.0.1.notified();
            if is_wanted(self.get()) {
                return;
            }
            changed.await;
        }
    }
}
