//! The HTTP front: the API, its event stream, metrics and the console. It parses, calls `control`
//! and renders, and has no rules of its own.

mod access;
mod acts;
mod api;
mod connection;
mod console;
mod events;
mod extract;
mod failure;
mod fields;
mod metrics;
mod openapi;
mod page;
mod plans;
mod routes;
mod token_file;

use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::watch;

pub use self::access::Tokens;
use self::acts::Acts;
use self::events::Feed;
pub use self::metrics::Metrics;
pub use self::plans::Plans;
pub use self::token_file::keep_token;
use crate::control::Control;
use crate::worker::Worker;

/// How long a server that closes gives its clients to take their last answers.
const LAST_CALL: Duration = Duration::from_secs(1);

/// What a server is made of.
pub struct App {
    /// For looking. An act has its own, with the caller as the actor.
    pub control: Control,
    pub worker: Arc<Worker>,
    pub plans: Plans,
    pub tokens: Tokens,
    pub metrics: Arc<Metrics>,
}

/// What all requests have in common.
#[derive(Clone)]
struct Shared {
    app: Arc<App>,
    acts: Acts,
    feed: Feed,
}

pub struct Server {
    shared: Shared,
    /// Each connection holds a receiver, so the channel closes with the last of them.
    closing: watch::Sender<()>,
}

impl Server {
    pub fn start(listener: TcpListener, app: App) -> Self {
        let shared = Shared { app: Arc::new(app), acts: Acts::new(), feed: Feed::default() };
        let (closing, notice) = watch::channel(());
        tokio::spawn(connection::accept(listener, routes::router(shared.clone()), notice));
        Self { shared, closing }
    }

    /// Takes no more requests, and waits for the acts that have begun.
    pub async fn close(self) {
        self.closing.send_replace(());
        self.shared.feed.close().await;
        self.shared.acts.finish().await;
        tokio::time::timeout(LAST_CALL, self.closing.closed()).await.ok();
    }
}
