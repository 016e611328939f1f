//! HTTP clients: whom they trust, whether they use a proxy, and where a wildcard may lead.
//!
//! None retries or redirects by itself, so one send is one request.

use std::collections::HashMap;
use std::error::Error;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use hyper_util::client::proxy::matcher::Matcher;
use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Certificate, Client, redirect, retry};
use stepwell_rules::base::Digest;
use stepwell_rules::base::caps::Cap;
use stepwell_rules::effect::ErrorCode::{Denied, Unreachable};
use stepwell_rules::effect::{Refusal, is_public};
use stepwell_rules::run::Effect;
use url::{Host, Url};

use crate::Settings;
use crate::os::files;
use crate::os::threads::blocking_here;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Shorter than any usual server's keep-alive.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

/// Made on first use. Each has its own connections, so a wildcard never gets one that another
/// grant has opened.
pub struct Clients {
    made: Mutex<HashMap<(Route, Trust, Connections), Client>>,
    guard: Guard,
    /// The same reading of the proxy variables as a client's own, if they count.
    proxies: Option<Matcher>,
    /// On a grant's `ca-file`.
    file_cap: Cap,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Connections {
    Pooled,
    /// One for each request.
    Fresh,
}

impl Connections {
    /// A target may close an idle connection at any moment. A write into it would be in doubt, and a
    /// read that was lost once should not be lost that way again.
    pub fn of(effect: &Effect) -> Self {
        if effect.write || effect.sends > 0 { Self::Fresh } else { Self::Pooled }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Route {
    Direct,
    /// Direct, to addresses that have passed the address rule.
    Guarded,
    Proxied,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Trust {
    /// For plain HTTP. Loading the system's certificates is slow, and fails where there are none.
    Nobody,
    System,
    /// The authorities in a file with this hash.
    File(Digest),
}

impl Clients {
    pub fn new(settings: &Settings) -> Self {
        Self {
            made: Mutex::default(),
            guard: Guard(Arc::new(SystemLookup)),
            proxies: settings.uses_proxy_variables.then(Matcher::from_env),
            file_cap: settings.caps.plan,
        }
    }

    /// The client for a URL, which a wildcard has led to if `is_wild`.
    pub async fn get(
        &self,
        url: &Url,
        is_wild: bool,
        ca_file: Option<&Path>,
        connections: Connections,
    ) -> Result<Client, Refusal> {
        let origin = url.origin().ascii_serialization().parse().ok().filter(|_| !is_loopback(url));
        let proxy = origin.and_then(|origin| self.proxies.as_ref()?.intercept(&origin));
        let has_proxy = proxy.is_some();
        let route = match (has_proxy, is_wild) {
            (true, _) => Route::Proxied,
            (false, true) => Route::Guarded,
            (false, false) => Route::Direct,
        };
        // The proxy resolves the name again, so this is the most that can be done here.
        if let (true, Some(name)) = (has_proxy && is_wild, url.domain()) {
            self.guard.addresses(name).await?;
        }

        let own = ca_file
            .map(|file| read_authorities(file, self.file_cap))
            .transpose()
            .map_err(|why| Refusal::new(Unreachable, why))?;
        let trust = match &own {
            Some((hash, _)) => Trust::File(*hash),
            None if url.scheme() == "https"
                || proxy.is_some_and(|proxy| proxy.uri().scheme_str() == Some("https")) =>
            {
                Trust::System
            }
            None => Trust::Nobody,
        };
        if let Some(client) = self.made.lock().get(&(route, trust, connections)) {
            return Ok(client.clone());
        }
        let builder = Client::builder()
            .user_agent(concat!("stepwell/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(if connections == Connections::Pooled {
                usize::MAX
            } else {
                0
            });
        let builder = match route {
            Route::Direct => builder.no_proxy(),
            Route::Guarded => builder.no_proxy().dns_resolver(self.guard.clone()),
            Route::Proxied => builder,
        };
        let builder = match trust {
            Trust::System => builder,
            Trust::Nobody | Trust::File(_) => {
                builder.tls_certs_only(own.into_iter().flat_map(|(_, own)| own))
            }
        };
        let unusable = |error| {
            Refusal::new(Unreachable, format!("cannot set up HTTPS: {}", root_cause(&error)))
        };
        let client = blocking_here(|| builder.build()).map_err(unusable)?;
        Ok(self.made.lock().entry((route, trust, connections)).or_insert(client).clone())
    }
}

pub fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(Some(error as &dyn Error), |&error| error.source())
}

/// The innermost cause. The layers above it only say that a request failed.
pub fn root_cause(error: &reqwest::Error) -> String {
    causes(error).last().map(ToString::to_string).unwrap_or_default()
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        Some(Host::Domain(name)) => {
            name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
        }
        None => false,
    }
}

/// The certificates in a grant's `ca-file`, with a hash of them.
pub fn read_authorities(file: &Path, cap: Cap) -> Result<(Digest, Vec<Certificate>), String> {
    let pem = files::read_text(file, cap).map_err(|error| format!("{error:#}"))?;
    let certificates =
        Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|found| !found.is_empty());
    let certificates = certificates
        .ok_or_else(|| format!("{} holds no certificate in PEM form", file.display()))?;
    Ok((Digest::of(pem), certificates))
}

#[async_trait]
trait Lookup: Send + Sync {
    async fn lookup(&self, name: &str) -> io::Result<Vec<IpAddr>>;
}

struct SystemLookup;

#[async_trait]
impl Lookup for SystemLookup {
    async fn lookup(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        Ok(tokio::net::lookup_host((name, 0)).await?.map(|socket| socket.ip()).collect())
    }
}

/// A resolver that applies the address rule. The client connects to the very addresses that were
/// judged, so a name cannot answer one way for the rule and another for the connection.
#[derive(Clone)]
struct Guard(Arc<dyn Lookup>);

impl Guard {
    async fn addresses(&self, name: &str) -> Result<Vec<IpAddr>, Refusal> {
        let found = self.0.lookup(name).await;
        let found = found.map_err(|error| {
            Refusal::new(Unreachable, format!("cannot resolve {name}: {error}")).caused_by(&error)
        })?;
        if found.iter().all(|address| is_public(*address)) {
            return Ok(found);
        }
        // The address is left out, or a step could map the network by asking for names.
        let help = "to allow it, give the step a grant that names this host";
        Err(Refusal::new(
            Denied,
            format!("{name} has an address that is not public, which no wildcard reaches; {help}"),
        ))
    }
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move {
            let addresses = guard.addresses(name.as_str()).await?;
            Ok(Box::new(addresses.into_iter().map(|address| SocketAddr::new(address, 0))) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;
    use stepwell_sandbox::helper::Helper;

    use super::*;

    /// Gives each list of addresses in turn.
    struct Script(Mutex<Vec<&'static str>>);

    #[async_trait]
    impl Lookup for Script {
        async fn lookup(&self, _: &str) -> io::Result<Vec<IpAddr>> {
            Ok(self.0.lock().remove(0).split(' ').map(|address| address.parse().unwrap()).collect())
        }
    }

    fn guard(answers: &[&'static str]) -> Guard {
        Guard(Arc::new(Script(answers.to_vec().into())))
    }

    #[tokio::test]
    async fn a_name_is_judged_anew_each_time_and_by_all_of_its_addresses() {
        let guard = guard(&["11.0.0.1 2a00::1", "11.0.0.1 10.0.0.1", "::ffff:169.254.0.1"]);
        assert_eq!(guard.addresses("a.test").await.unwrap().len(), 2);
        for _ in 0..2 {
            assert_eq!(guard.addresses("a.test").await.unwrap_err().code, Denied);
        }
    }

    #[tokio::test]
    async fn a_wildcards_client_does_not_connect_to_what_the_rule_refuses() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let clients = Clients {
            guard: guard(&["127.0.0.1"]),
            ..Clients::new(&Settings::new(Helper::at("")))
        };
        let url: Url = format!("http://a.localhost:{}/", listener.local_addr().unwrap().port())
            .parse()
            .unwrap();
        let error = clients
            .get(&url, true, None, Connections::Pooled)
            .await
            .unwrap()
            .get(url)
            .send()
            .await
            .unwrap_err();
        assert!(super::root_cause(&error).contains("not public"));
        assert_eq!(listener.accept().unwrap_err().kind(), io::ErrorKind::WouldBlock);
    }
}
