//! Watching the store for a change.

use std::time::Duration;

use tokio::time::Instant;

/// Pollers a loop that watches the store: keenly at first, and less so as the wait grows.
pub struct Poller(Instant);

impl Poller {
    /// Begins a wait.
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.0.elapsed()
    }

    pub(crate) fn nap(&self) -> Duration {
        (self.0.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(100))
    }

    /// Sleeps until the next look.
    pub async fn wait(&self) {
        tokio::time::sleep(self.nap()).await;
    }
}
