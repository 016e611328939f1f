//! Threads, which the system may refuse.

use std::io;
use std::thread::{Builder, JoinHandle};

use anyhow::{Context, Result};
use stepwell_rules::base::shortage::Shortage;
use tokio::runtime::{Handle, RuntimeFlavor};

/// Starts a thread, or says that the machine has none to spare.
pub fn start(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    Builder::new().name(name.to_owned()).spawn(work).context(Shortage::Threads)
}

/// Runs blocking calls off the runtime's threads. They go on if the future is dropped.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// Makes blocking calls on this thread, once its other tasks have moved to another. A file may be a
/// pipe, or on a server that hangs.
pub fn blocking_here<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}
