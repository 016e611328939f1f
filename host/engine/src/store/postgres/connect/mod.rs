//! Finding the primary among a URL's hosts.

mod link;
mod passfile;
mod socket;
mod tls;
mod verifier;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Error, Result, bail, ensure};
use parking_lot::Mutex;

use self::link::Login;
pub use self::link::{Link, Listener};
use self::socket::Endpoint;
use super::fault::{self, NoHost, Obstacle};
use crate::store::address::Address;

/// Time is counted in these, so that a process that was suspended does not blame the server.
pub const TICK: Duration = Duration::from_millis(250);
/// A pooler that is busy may hand out the same sessions twice by chance.
const POOLER_TRIES: usize = 4;

/// What a process has learned about its hosts. All of its connections go to the same one.
pub struct Hosts {
    address: Arc<Address>,
    known: Mutex<Known>,
}

#[derive(Clone, Copy, Default)]
struct Known {
    /// The host to try first.
    first: usize,
    /// The host that last took writes.
    primary: Option<usize>,
}

/// The server's process for a session.
pub struct Backend {
    host: usize,
    endpoint: Endpoint,
    pid: i32,
}

impl Hosts {
    pub fn new(address: Arc<Address>) -> Self {
        Self { address, known: Mutex::default() }
    }

    /// Tries each address of each host in turn. As in libpq, a refused login ends the search.
    pub async fn connect(&self, listener: &Listener) -> Result<(Link, Backend)> {
        let Address { hosts, connect_timeout, .. } = &*self.address;
        let (first, mut failures) = (self.known.lock().first, Vec::new());
        for host in (first..hosts.len()).chain(0..first) {
            let lookup = async { Ok(Endpoint::all_of(&hosts[host]).await?) };
            let endpoints = within(*connect_timeout, lookup).await.unwrap_or_else(|error| {
                failures.push((hosts[host].to_string(), error));
                Vec::new()
            });
            for endpoint in endpoints {
                match within(*connect_timeout, self.enter(host, endpoint, listener)).await {
                    Ok(entered) => return Ok(entered),
                    Err(error) if fault::is_login_refused(&error) => return Err(error),
                    Err(error) => failures.push((hosts[host].to_string(), error)),
                }
            }
        }
        Err(NoHost(failures).into())
    }

    async fn enter(
        &self,
        host: usize,
        endpoint: Endpoint,
        listener: &Listener,
    ) -> Result<(Link, Backend)> {
        let login = self.login(host, &endpoint);
        let link = login.open(listener).await?;
        let sql =
            "SELECT pg_backend_pid(), current_setting('transaction_read_only'), inet_client_port()";
        let [pid, read_only, client_port] = link.ask(sql).await?;
        let (is_primary, last_primary) = (read_only == "off", self.known.lock().primary);
        // A standby may lag behind what this process has seen or written.
        let needs_primary = self.address.needs_primary || last_primary.is_some();
        ensure!(is_primary || !needs_primary, Obstacle::ReadOnly);
        let is_direct = link.local_port.is_some_and(|port| port.to_string() == client_port);
        if !is_direct && last_primary != Some(host) {
            check_pooler(&login, &link, &pid).await?;
        }
        if is_primary {
            *self.known.lock() = Known { first: host, primary: Some(host) };
        }
        let pid = pid.parse()?;
        Ok((link, Backend { host, endpoint, pid }))
    }

    fn login<'a>(&'a self, host: usize, endpoint: &'a Endpoint) -> Login<'a> {
        Login { address: &self.address, host: &self.address.hosts[host], endpoint }
    }

    /// Has the other hosts tried before this one, which still lets clients in, as far as is known.
    pub fn suspect(&self, backend: &Backend) {
        if !self.is_replaced(backend) {
            self.known.lock().first = (backend.host + 1) % self.address.hosts.len();
        }
    }

    /// Whether another host has turned out to be the primary.
    pub fn is_replaced(&self, backend: &Backend) -> bool {
        self.known.lock().primary.is_some_and(|primary| primary != backend.host)
    }

    /// Asks over a new connection whether a backend that has long been silent is still at work.
    pub async fn is_at_work(&self, Backend { host, endpoint, pid }: &Backend) -> bool {
        let sql = format!(
            "SELECT count(*) FROM pg_stat_activity
             WHERE pid = {pid} AND wait_event_type IS DISTINCT FROM 'Client'"
        );
        let asking = async { self.login(*host, endpoint).open(&None).await?.ask(&sql).await };
        match within(Some(self.address.patience()), asking).await {
            Ok([count]) => count != "0",
            Err(error) => fault::is_full(&error),
        }
    }
}

/// Behind a pooler in transaction mode, a client's session changes, or another client gets it.
async fn check_pooler(login: &Login<'_>, link: &Link, pid: &str) -> Result<()> {
    const SQL: &str = "SELECT pg_backend_pid()";
    let other = login.open(&None).await?;
    for _ in 0..POOLER_TRIES {
        if link.ask(SQL).await? != [pid] || other.ask(SQL).await? == [pid] {
            bail!(Obstacle::Pooled);
        }
    }
    Ok(())
}

async fn within<T>(limit: Option<Duration>, work: impl Future<Output = Result<T>>) -> Result<T> {
    let Some(limit) = limit else { return work.await };
    let expiry = async {
        for _ in 0..limit.div_duration_f64(TICK) as u64 {
            tokio::time::sleep(TICK).await;
        }
    };
    tokio::select! {
        biased;
        done = work => done,
        () = expiry => Err(Error::new(Obstacle::Silent(limit))),
    }
}
