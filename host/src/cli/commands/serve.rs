//! `stepwell serve`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use clap::Args;
use stepwell_engine::os::clock;
use stepwell_rules::base::text;
use stepwell_rules::run::Goal;
use tokio::net::TcpListener;

use super::mcp::{Pending, drain};
use super::worker::{Capacity, start, work};
use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::out;
use crate::cli::signals::{self, Interrupts};
use crate::environment;
use crate::mcp::{Calls, Execution};
use crate::server::{
    App, Metrics, Oidc, OidcArgs, Plans, Server, Tokens, keep_token, tls_acceptor,
};

#[derive(Args)]
pub struct ServeArgs {
    /// The address and port to listen on; port 0 takes any that is free
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7411")]
    listen: String,
    /// The folder whose plans the API may start and /mcp/NAME serves: NAME.toml as NAME [default: none]
    #[arg(long, value_name = "DIR")]
    plans: Option<PathBuf>,
    /// Serve HTTPS with this certificate, and any that vouch for it, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// For a program that starts its own server: print the URL on stdout, and drain when stdin closes
    #[arg(long)]
    private: bool,
    #[command(flatten)]
    pending: Pending,
    #[command(flatten)]
    pub capacity: Capacity,
    #[command(flatten)]
    oidc: OidcArgs,
}

impl ServeArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let mut interrupts = Interrupts::catch()?;
        let ((tokens, made_up), plans) = (Tokens::from_env()?, Plans::open(self.plans)?);
        let oidc = Oidc::start(self.oidc)?;
        let files = self.tls_cert.zip(self.tls_key);
        let tls = files.map(|(certificate, key)| tls_acceptor(&certificate, &key)).transpose()?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let listener = TcpListener::bind(&self.listen).await.with_context(|| {
            format!("cannot listen on `{}`; give --listen a free HOST:PORT", self.listen)
        })?;
        let address = listener.local_addr()?;
        if tls.is_none() && !address.ip().is_loopback() {
            tracing::warn!(
                "other machines can reach {address} without TLS; give --tls-cert, or put a proxy in front"
            );
        }

        let metrics = Arc::new(Metrics::new());
        let observed = metrics.clone();
        let stepwell =
            context.open_or_create(None).await?.observing(move |commit| observed.observe(&commit));
        let stepwell = stepwell
            .linking_to(&environment::console_url().unwrap_or(format!("{scheme}://{address}")));
        let keep = |token| keep_token(token, &stepwell, address);
        let token_file = made_up.as_deref().map(keep).transpose()?;
        let worker = start(&stepwell).await?;
        let calls = Calls::new(
            stepwell.clone(),
            worker.clone(),
            Execution::Serves,
            self.pending.pending_after,
        );
        let app = App {
            calls: calls.clone(),
            stepwell,
            worker: worker.clone(),
            plans,
            tokens,
            oidc,
            metrics,
        };
        let server = Server::start(listener, tls, app);
        if let Some(file) = &token_file {
            tracing::info!("the token is in {}", text::escape(&file.to_string_lossy()));
        }
        let shown = made_up.filter(|_| io::stderr().is_terminal());
        let fragment = shown.map(|token| format!("#token={token}")).unwrap_or_default();
        tracing::info!("console: {scheme}://{address}/{fragment}");

        if self.private {
            signals::interrupt_when_stdin_closes()?;
            out::result(format_args!("{scheme}://{address}"))?;
        }

        // The API stays up during the drain, which is when an operator may need it most.
        let worked = work(&worker, &mut interrupts, false).await;
        let worked = match worked {
            Ok(()) => drain(&calls, &worker, &mut interrupts).await,
            failed => failed,
        };
        // While the address is still ours, since the next server on it takes the same file.
        drop(token_file);
        let deadline = worker.leaving().map(|request| request.depose_at).unwrap_or_default();
        tokio::select! {
            () = server.close() => {}
            () = clock::sleep_until_steady(deadline) => {}
            _ = interrupts.next(Goal::HandBack) => {}
        }
        worked.map(|()| Exit::Ok)
    }
}
