//! What the end-to-end tests and the benchmark share: the real binary, real plugins and loopback
//! servers.

mod api;
mod contract;
pub mod mcp;
pub mod model;
mod plugins;
pub mod postgres;
mod process;
mod relay;
mod server;
mod site;
pub mod strict_model;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use api::{Answer, Api};
pub use plugins::{cache_of, plugin};
pub use process::{Job, Outcome, Signal};
pub use relay::{Loss, Relay};
pub use server::{Latch, Reply, Request, Server};
pub use site::Site;

/// How long any event may take before a test gives up on it. Nothing should come near this.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// A path in the repository.
pub fn repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}

/// Waits for something that sends no notice.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let since = Instant::now();
    while !holds() {
        assert!(since.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(
            (since.elapsed() / 10).clamp(Duration::from_micros(200), Duration::from_millis(50)),
        );
    }
}
