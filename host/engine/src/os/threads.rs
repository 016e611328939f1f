//! Threads, which the system may refuse.

use std::io;
use std::thread::{Builder, JoinHandle};

use anyhow::{Context, Result};
use stepwell_rules::base::shortage::Shortage;
pub use stepwell_sandbox::blocking::blocking_here;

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
