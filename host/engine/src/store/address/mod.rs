//! Where a database is and how to get in, read as libpq reads it.

mod keywords;
mod parameters;
mod security;
mod service;
mod url;

use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use socket2::TcpKeepalive;
use tokio_postgres::Config;
use tokio_postgres::config::ChannelBinding;

pub use self::keywords::Environment;
use self::parameters::Parameters;
pub use self::security::{Mode, Security};
use self::url::Url;

/// How long a server may take to let a connection in, or to show that it is still there.
const PATIENCE: Duration = Duration::from_secs(10);
const SHORTEST_CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const DEFAULT_PORT: u16 = 5432;
/// Variables that stand for settings of the session.
const SETTINGS: [(&str, &str); 3] =
    [("PGDATESTYLE", "datestyle"), ("PGGEQO", "geqo"), ("PGTZ", "timezone")];

pub struct Address {
    /// At least one.
    pub(crate) hosts: Vec<Host>,
    /// What the driver tells the server. It has a user and a database.
    pub(crate) login: Config,
    pub(crate) passfile: Option<PathBuf>,
    pub(crate) security: Security,
    /// For each address of each host. `None` waits for ever.
    pub(crate) connect_timeout: Option<Duration>,
    pub(crate) keepalive: Option<TcpKeepalive>,
    pub(crate) tcp_user_timeout: Duration,
    /// Whether a server that takes no writes is turned down even for a look.
    pub(crate) needs_primary: bool,
    pub(crate) settings: Vec<(&'static str, String)>,
    /// The URL without its password.
    shown: String,
}

pub struct Host {
    /// A name, an IP address, or the folder of a Unix socket.
    pub name: String,
    /// Stands in for a look-up of the name.
    pub ip: Option<IpAddr>,
    pub port: u16,
}

impl Address {
    /// Reads what follows `postgres://`, and takes what that leaves open from the environment. No
    /// error quotes the URL.
    pub fn parse(url: &str, environment: Environment<'_>) -> Result<Self> {
        let Url { pairs, shown } = Url::parse(url)?;
        let given = Parameters::gather(pairs, environment)?;
        let hosts = hosts(&given)?;
        let attributes = [("any", false), ("read-write", true), ("primary", true)];
        let wants_primary = given.choice("target_session_attrs", &attributes)? == Some(true);
        let connect_timeout = match given.number("connect_timeout")? {
            None => Some(PATIENCE),
            seconds => {
                positive(seconds).map(|s| Duration::from_secs(s).max(SHORTEST_CONNECT_TIMEOUT))
            }
        };
        let setting =
            |(variable, name)| Some((name, environment(variable)?.to_string_lossy().into()));
        Ok(Self {
            needs_primary: wants_primary || hosts.len() > 1,
            hosts,
            login: login(&given)?,
            passfile: given.path("passfile").or_else(|| given.in_home(".pgpass")),
            security: Security::read(&given)?,
            connect_timeout,
            keepalive: keepalive(&given)?,
            tcp_user_timeout: given
                .number("tcp_user_timeout")?
                .map_or(PATIENCE, |ms| Duration::from_millis(ms.try_into().unwrap_or(0))),
            settings: SETTINGS.into_iter().filter_map(setting).collect(),
            shown,
        })
    }

    /// How long the server may be silent while an answer is due.
    pub(crate) fn patience(&self) -> Duration {
        self.connect_timeout.unwrap_or(PATIENCE)
    }

    /// How long a process may take to reach a new primary: it waits for an answer, then for a sign
    /// of life, and then for each other host.
    pub(crate) fn time_to_return(&self) -> Duration {
        self.patience().saturating_mul(self.hosts.len() as u32 + 1)
    }
}

fn positive(number: Option<i32>) -> Option<u64> {
    number.and_then(|number| number.try_into().ok()).filter(|&number| number > 0)
}

/// libpq has this built in: the first by Debian and Red Hat, and the second by everyone else.
fn default_socket_folder() -> &'static str {
    const PACKAGED: &str = "/var/run/postgresql";
    if Path::new(PACKAGED).is_dir() { PACKAGED } else { "/tmp" }
}

fn hosts(given: &Parameters) -> Result<Vec<Host>> {
    let names = given.list::<String>("host", "a list of hosts")?;
    let ips = given.list::<IpAddr>("hostaddr", "a list of IP addresses")?;
    let ports = given.list::<NonZeroU16>("port", "a list of numbers from 1 to 65535")?;
    let count = names.len().max(ips.len()).max(1);
    for (keyword, length, fits) in [
        ("host", names.len(), names.is_empty()),
        ("hostaddr", ips.len(), ips.is_empty()),
        ("port", ports.len(), ports.len() <= 1),
    ] {
        let source = given.source(keyword);
        ensure!(
            fits || length == count,
            "{source} must have an item for each host, which makes {count}"
        );
    }
    if names.iter().flatten().any(|name| name.starts_with('@')) {
        return Err(
            given.must_be("host", "a name, an address or a folder, and no abstract socket,")
        );
    }
    let host = |index: usize| {
        let ip = ips.get(index).copied().flatten();
        let name = names.get(index).cloned().flatten().or_else(|| Some(ip?.to_string()));
        let port = ports.get(index).or(ports.first()).copied().flatten();
        Host {
            name: name.unwrap_or_else(|| default_socket_folder().to_owned()),
            ip,
            port: port.map_or(DEFAULT_PORT, NonZeroU16::get),
        }
    };
    Ok((0..count).map(host).collect())
}

fn login(given: &Parameters) -> Result<Config> {
    let user = match given.text("user")? {
        Some(user) => user.to_owned(),
        None => {
            whoami::username().context("the store's URL names no user; add one, or set PGUSER")?
        }
    };
    let name = given.text("application_name")?.or(given.text("fallback_application_name")?);
    let bindings = [
        ("disable", ChannelBinding::Disable),
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
    ];
    let mut login = Config::new();
    login
        .dbname(given.text("dbname")?.unwrap_or(&user))
        .user(&user)
        .application_name(name.unwrap_or("stepwell"))
        .channel_binding(
            given.choice("channel_binding", &bindings)?.unwrap_or(ChannelBinding::Prefer),
        );
    if let Some(password) = given.raw("password") {
        login.password(password.as_bytes());
    }
    if let Some(options) = given.text("options")? {
        login.options(options);
    }
    Ok(login)
}

/// As in libpq, a zero leaves the matter to the system.
fn keepalive(given: &Parameters) -> Result<Option<TcpKeepalive>> {
    let mut keepalive = TcpKeepalive::new();
    if let Some(seconds) = positive(given.number("keepalives_idle")?.or(Some(5))) {
        keepalive = keepalive.with_time(Duration::from_secs(seconds));
    }
    if let Some(seconds) = positive(given.number("keepalives_interval")?.or(Some(2))) {
        keepalive = keepalive.with_interval(Duration::from_secs(seconds));
    }
    if let Some(count) = positive(given.number("keepalives_count")?) {
        keepalive = keepalive.with_retries(count.try_into()?);
    }
    Ok((given.number("keepalives")? != Some(0)).then_some(keepalive))
}

impl Host {
    /// The path of its Unix socket, if that is how it is reached.
    pub fn socket(&self) -> Option<PathBuf> {
        (self.ip.is_none() && self.name.starts_with('/'))
            .then(|| Path::new(&self.name).join(format!(".s.PGSQL.{}", self.port)))
    }

    pub fn name_in_passfile(&self) -> &str {
        if self.name == default_socket_folder() { "localhost" } else { &self.name }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.socket() {
            Some(socket) => socket.display().fmt(f),
            None if self.name.contains(':') => write!(f, "[{}]:{}", self.name, self.port),
            None => write!(f, "{}:{}", self.name, self.port),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The user, the hosts and the database, where the environment has a user and a port.
    fn read(url: &str) -> String {
        let environment = |name: &str| match name {
            "PGUSER" => Some("me".into()),
            "PGPORT" => Some("7".into()),
            _ => None,
        };
        let Address { login, hosts, .. } = Address::parse(url, &environment).unwrap();
        let hosts: Vec<_> = hosts.iter().map(Host::to_string).collect();
        format!("{} {} {}", login.get_user().unwrap(), hosts.join(","), login.get_dbname().unwrap())
    }

    #[test]
    fn each_part_of_a_url_is_optional_and_can_be_a_parameter() {
        assert_eq!(read(""), format!("me {}/.s.PGSQL.7 me", default_socket_folder()));
        for (url, meaning) in [
            ("a", "me a:7 me"),
            ("u:p@a:1/d", "u a:1 d"),
            ("a:1,b/d?target_session_attrs=any", "me a:1,b:5432 d"),
            ("/d?host=a,b&port=1", "me a:1,b:1 d"),
            ("u@a:1/d?host=b&port=2&user=v@w&dbname=e", "v@w b:2 e"),
            ("[2001:db8::1234]/d", "me [2001:db8::1234]:7 d"),
            ("[::1]:1,[::2]:2", "me [::1]:1,[::2]:2 me"),
            ("/d?host=/run/db", "me /run/db/.s.PGSQL.7 d"),
            ("%2Frun%2Fdb:1/d%2Fe", "me /run/db/.s.PGSQL.1 d/e"),
            ("?hostaddr=192.0.2.1", "me 192.0.2.1:7 me"),
        ] {
            assert_eq!(read(url), meaning);
        }
    }

    #[test]
    fn a_password_is_not_shown_wherever_it_stands() {
        let shown = |url| Url::parse(url).unwrap().shown;
        assert_eq!(shown("u:p@a/d?pass%77ord=p&port=1&password=p"), "postgres://u@a/d?port=1");
        assert_eq!(shown(":p@/d?ssl=true&host=a"), "postgres:///d?ssl=true&host=a");
    }
}
