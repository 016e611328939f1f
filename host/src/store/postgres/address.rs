//! A `postgres://` URL.

use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;

use super::tls::Trust;

/// How long a server may take to let a connection in, or to show that it is still there.
pub const SILENCE: Duration = Duration::from_secs(10);
/// Those that the driver reads, beside the three that are read here.
const PARAMETERS: [&str; 9] = [
    "application_name",
    "channel_binding",
    "connect_timeout",
    "dbname",
    "host",
    "options",
    "port",
    "target_session_attrs",
    "user",
];

pub struct Address {
    pub(super) config: Config,
    pub(super) trust: Trust,
    /// The URL without its password.
    shown: String,
}

impl Address {
    /// Reads what follows `postgres://`. No error quotes it.
    pub fn parse(url: &str) -> Result<Self> {
        let (login, place) = url.rsplit_once('@').unwrap_or(("", url));
        ensure!(
            !login.contains(['@', '/', '?']),
            "the store's URL is ambiguous; in a user's name or a password, write @ as %40, / as %2F \
             and ? as %3F, or put the password in PGPASSWORD"
        );
        let (place, query) = place.split_once('?').unwrap_or((place, ""));
        let (mut passed, mut shown) = (Vec::new(), Vec::new());
        let (mut mode, mut roots) = ("prefer", None);
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=').unwrap_or_default() {
                ("password", _) => {
                    passed.push(pair);
                    continue;
                }
                ("sslmode", value) => mode = value,
                ("sslrootcert", file) => roots = Some(percent_decode_str(file).decode_utf8_lossy()),
                (key, _) if PARAMETERS.contains(&key) => passed.push(pair),
                _ => bail!(
                    "the store's URL has a parameter that is not one of {}, password, sslmode and sslrootcert",
                    PARAMETERS.join(", ")
                ),
            }
            shown.push(pair);
        }

        let Ok(mut config) = assemble(login, place, &passed).parse::<Config>() else {
            bail!(
                "the store's URL is malformed; write it like postgres://USER:PASSWORD@HOST:PORT/DATABASE"
            )
        };
        ensure!(!config.get_hosts().is_empty(), "the store's URL names no host");
        let (mode, trust) = match (mode, roots.as_deref()) {
            ("disable", _) => (SslMode::Disable, Trust::Anyone),
            ("prefer" | "allow", None) => (SslMode::Prefer, Trust::Anyone),
            ("require", None) => (SslMode::Require, Trust::Anyone),
            ("verify-ca" | "verify-full", None) => (SslMode::Require, Trust::System),
            ("prefer" | "require" | "verify-ca" | "verify-full", Some(file)) => {
                let trust =
                    if file == "system" { Trust::System } else { Trust::File(PathBuf::from(file)) };
                (SslMode::Require, trust)
            }
            _ => bail!("the store's sslmode must be disable, prefer, require or verify-full"),
        };
        fill_in(config.ssl_mode(mode));
        let user = login.split(':').next().unwrap_or_default();
        Ok(Self { config, trust, shown: assemble(user, place, &shown) })
    }
}

fn assemble(login: &str, place: &str, pairs: &[&str]) -> String {
    let (at, mark) =
        (if login.is_empty() { "" } else { "@" }, if pairs.is_empty() { "" } else { "?" });
    format!("postgres://{login}{at}{place}{mark}{}", pairs.join("&"))
}

fn fill_in(config: &mut Config) {
    if let (None, Some(password)) = (config.get_password(), std::env::var_os("PGPASSWORD")) {
        config.password(password.as_bytes());
    }
    if config.get_application_name().is_none() {
        config.application_name("stepwell");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(SILENCE);
    }
    config.tcp_user_timeout(SILENCE).keepalives_idle(SILENCE / 2).keepalives_interval(SILENCE / 5);
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}
