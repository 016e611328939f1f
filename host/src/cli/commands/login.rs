//! `stepwell login`.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use axum::Router;
use clap::Args;
use http::Uri;
use serde_json::json;
use stepwell_engine::operator::Login;
use stepwell_engine::os::threads;
use stepwell_rules::base::text;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use url::Url;

use super::check::VarArgs;
use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::out;

#[derive(Args)]
pub struct LoginArgs {
    /// The plan's TOML file
    plan: PathBuf,
    /// The name of a grant or a server whose `oauth` has an `auth-url`
    name: String,
    /// The browser comes back to http://127.0.0.1:PORT/callback; 0 takes any free port
    #[arg(long, default_value_t = 8976)]
    port: u16,
    #[command(flatten)]
    vars: VarArgs,
}

impl LoginArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let grants = context.loader.read_grants(&self.plan, self.vars.given())?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port)).await;
        let listener = listener.with_context(|| {
            format!("cannot listen on port {}; choose another with --port", self.port)
        })?;
        let redirect: Url = format!("http://{}/callback", listener.local_addr()?).parse()?;
        let login = Login::begin(&grants, &self.name, redirect.clone(), context.loader.settings())?;
        out::note(format_args!(
            "Open this in a browser, and give your consent:\n  {}\n\
             If the browser is on another machine, paste the address that it ends at.",
            login.url
        ));

        let mut addresses = incoming_addresses(listener, redirect)?;
        let address = loop {
            match addresses.recv().await {
                Some(address) if login.is_answered_by(&address) => break address,
                Some(address) if address.query().is_some() => {
                    out::warning("that is not the answer to this login; still waiting")
                }
                Some(_) => {}
                None => bail!("the port has closed before the browser came back"),
            }
        };
        let secret = login.secret.clone();
        let file = login.finish(&address).await?;
        let said = format!("saved the secret {secret} in {}", file.display());
        context
            .print(text::escape(&said).into_owned(), &json!({ "secret": secret, "file": file }))?;
        Ok(Exit::Ok)
    }
}

/// The addresses that a browser asks for, and those that the person pastes.
fn incoming_addresses(listener: TcpListener, base: Url) -> Result<mpsc::UnboundedReceiver<Url>> {
    let (asked, addresses) = mpsc::unbounded_channel();
    let pasted = asked.clone();
    threads::start("stdin", move || {
        let lines = std::io::stdin().lines().map_while(Result::ok);
        lines.flat_map(|line| line.trim().parse()).for_each(|address| _ = pasted.send(address));
    })?;
    let answer = move |uri: Uri| async move {
        base.join(&uri.to_string()).map(|address| asked.send(address)).ok();
        "You can close this page. The terminal says how the login has ended."
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
    Ok(addresses)
}
