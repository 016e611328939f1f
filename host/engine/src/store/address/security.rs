//! What the parameters ask of TLS.

use std::fs::File;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustls::SupportedProtocolVersion;
use rustls::version::{TLS12, TLS13};

use super::parameters::Parameters;

/// libpq's `sslmode`.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

const MODES: [(&str, Mode); 6] = [
    ("disable", Mode::Disable),
    ("allow", Mode::Allow),
    ("prefer", Mode::Prefer),
    ("require", Mode::Require),
    ("verify-ca", Mode::VerifyCa),
    ("verify-full", Mode::VerifyFull),
];
const VERSIONS: [(&str, u8); 4] = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];

/// The files are read for each connection, so that they can be renewed under a running worker.
pub struct Security {
    /// `None` if the user has left it open.
    pub mode: Option<Mode>,
    /// The authorities to trust, in place of the system's.
    pub roots: Option<PathBuf>,
    pub revocations: Option<PathBuf>,
    /// The client's certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    pub versions: Vec<&'static SupportedProtocolVersion>,
    pub sends_name: bool,
}

impl Security {
    pub fn read(given: &Parameters) -> Result<Self> {
        let named_roots = given.path("sslrootcert");
        let trusts_system = named_roots.as_deref() == Some(Path::new("system"));
        let mode = match given.choice("sslmode", &MODES)? {
            Some(Mode::Disable) => Some(Mode::Disable),
            _ if trusts_system => Some(Mode::VerifyFull),
            // libpq would go on unverified and in the clear, which is not why one names
            // authorities.
            None | Some(Mode::Allow | Mode::Prefer) if named_roots.is_some() => {
                Some(Mode::VerifyFull)
            }
            mode => mode,
        };
        let file = |keyword: &str, default: &str| -> Result<_> {
            if mode == Some(Mode::Disable) {
                return Ok(None);
            }
            let Some(named) = given.path(keyword) else {
                return Ok(given.in_home(&format!(".postgresql/{default}")));
            };
            let source = given.source(keyword);
            File::open(&named)
                .with_context(|| format!("cannot read {source}, {}", named.display()))?;
            Ok(Some(named))
        };

        let roots = if trusts_system { None } else { file("sslrootcert", "root.crt")? };
        // As in libpq, the default list goes only with a file of authorities.
        let is_listed = roots.is_some() || given.raw("sslcrl").is_some();
        let revocations = if is_listed { file("sslcrl", "root.crl")? } else { None };
        ensure!(
            roots.is_some() || revocations.is_none(),
            "{} needs the file of its authorities; name that in sslrootcert",
            given.source("sslcrl")
        );
        let certificate =
            match given.choice("sslcertmode", &[("allow", true), ("disable", false)])? {
                Some(false) => None,
                _ => file("sslcert", "postgresql.crt")?,
            };
        let with_key = |certificate: PathBuf| -> Result<_> {
            let key = file("sslkey", "postgresql.key")?.with_context(|| {
                format!(
                    "the client certificate {} has no key; name one in sslkey",
                    certificate.display()
                )
            })?;
            Ok((certificate, key))
        };
        Ok(Self {
            mode,
            roots,
            revocations,
            identity: certificate.map(with_key).transpose()?,
            versions: versions(given)?,
            sends_name: given.choice("sslsni", &[("0", false), ("1", true)])? != Some(false),
        })
    }

    /// The mode for a server at an address, or else at a Unix socket. Whoever poses as the server
    /// can run commands on every worker, so one on the network must prove itself by default.
    pub fn mode_at(&self, ip: Option<IpAddr>) -> Mode {
        match (ip, self.mode) {
            (None, _) => Mode::Disable,
            (_, Some(mode)) => mode,
            (Some(ip), None) if ip.to_canonical().is_loopback() => Mode::Prefer,
            (Some(_), None) => Mode::VerifyFull,
        }
    }
}

fn versions(given: &Parameters) -> Result<Vec<&'static SupportedProtocolVersion>> {
    let oldest = given.choice("ssl_min_protocol_version", &VERSIONS)?.unwrap_or(0);
    let newest = given.choice("ssl_max_protocol_version", &VERSIONS[2..])?.unwrap_or(u8::MAX);
    if newest < oldest {
        return Err(given.must_be("ssl_max_protocol_version", "no less than the minimum"));
    }
    let spoken = [(2, &TLS12), (3, &TLS13)].into_iter();
    Ok(spoken.filter(|(minor, _)| (oldest..=newest).contains(minor)).map(|(_, one)| one).collect())
}
