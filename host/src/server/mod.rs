//! The HTTP front: the API, its event stream, the MCP gateway, metrics and the console. It parses,
//! calls the engine and renders, and has no rules of its own.

mod access;
mod acts;
mod api;
mod app;
mod connection;
mod console;

mod describe;
mod error;
mod events;
mod extract;
mod fields;
mod gateway;
mod metrics;
mod oidc;
mod page;
mod permission;
mod plans;
mod routes;
#[cfg(test)]
mod shapes;
mod tls;
mod token_file;

use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

pub use self::access::Tokens;
use self::acts::Acts;
pub use self::app::App;
use self::app::Shared;
use self::events::Feed;
pub use self::metrics::Metrics;
pub use self::oidc::{Oidc, OidcArgs};
pub use self::plans::Plans;
pub use self::tls::tls_acceptor;
pub use self::token_file::keep_token;

/// How long a server that closes gives its clients to take their last answers.
const LAST_CALL: Duration = Duration::from_secs(1);

pub struct Server {
    shared: Shared,
    /// Each connection holds a receiver, so the channel closes with the last of them.
    closing: watch::Sender<()>,
}

impl Server {
    pub fn start(listener: TcpListener, tls: Option<TlsAcceptor>, app: App) -> Self {
        let caps = app.stepwell.loader().settings().caps;
        let shared = Shared {
            acts: Acts::new(caps),
            feed: Feed::default(),
            gateway: gateway::Gateway::new(app.calls.clone()).into(),
            app: Arc::new(app),
        };
        let (closing, notice) = watch::channel(());
        tokio::spawn(connection::accept(
            listener,
            tls,
            routes::router(shared.clone()),
            caps,
            notice,
        ));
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
