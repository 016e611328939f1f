//! Blocking calls in the midst of async code.

use std::ops::Deref;

use tokio::runtime::{Handle, RuntimeFlavor};

/// Whether the other tasks of this thread could move to another.
pub fn can_block_here() -> bool {
    Handle::try_current()
        .is_ok_and(|runtime| runtime.runtime_flavor() == RuntimeFlavor::MultiThread)
}

/// Whether this is the future that a runtime blocks on, whose thread runs nothing else.
pub fn is_outside_tasks() -> bool {
    tokio::task::try_id().is_none() && can_block_here()
}

/// Makes blocking calls on this thread, once its other tasks have moved to another. A file may be a
/// pipe, or on a server that hangs.
pub fn blocking_here<T>(work: impl FnOnce() -> T) -> T {
    if can_block_here() { tokio::task::block_in_place(work) } else { work() }
}

/// A value whose drop makes blocking calls, as that of a database does.
pub struct BlockingDrop<T>(Option<T>);

impl<T> BlockingDrop<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T> Deref for BlockingDrop<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is taken only on drop")
    }
}

impl<T> Drop for BlockingDrop<T> {
    fn drop(&mut self) {
        blocking_here(|| self.0 = None);
    }
}
