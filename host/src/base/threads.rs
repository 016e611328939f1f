//! Threads, which the system may refuse.

use std::thread::{Builder, JoinHandle};

use anyhow::{Context, Result};

use super::shortage::Shortage;

pub fn start(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    Builder::new().name(name.to_owned()).spawn(work).context(Shortage::Threads)
}
