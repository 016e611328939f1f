//! Blocking calls in the midst of async code.

use tokio::runtime::{Handle, RuntimeFlavor};

/// Whether the other tasks of this thread could move to another.
pub fn can_block_here() -> bool {
    Handle::try_current()
        .is_ok_and(|runtime| runtime.runtime_flavor() == RuntimeFlavor::MultiThread)
}

/// Makes blocking calls on this thread, once its other tasks have moved to another. A file may be a
/// pipe, or on a server that hangs.
pub fn blocking_here<T>(work: impl FnOnce() -> T) -> T {
    if can_block_here() { tokio::task::block_in_place(work) } else { work() }
}
