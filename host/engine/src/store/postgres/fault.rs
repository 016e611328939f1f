//! What an error means for the work that met it, and for a person.

use std::time::{Duration, Instant};
use std::{fmt, io};

use anyhow::{Error, anyhow};
use rustls::{CertificateError, OtherError};
use stepwell_rules::base::text;
use tokio_postgres::error::{DbError, Severity, SqlState};

use crate::store::address::Address;
use crate::store::sql::{Damaged, OUTAGE_PATIENCE};

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// The server is out of reach, or no longer the primary. It may be back soon.
    Lost,
    /// The server does not let this process in, or is not to be trusted.
    Refused,
    /// Another transaction came first, and this one can simply run again.
    Race,
    /// A lock was not to be had in time.
    Blocked,
    /// The server's disk is full.
    NoRoom,
    Other,
}

/// What stands between a process and a server, where the server reports no error.
#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    #[error("no answer for {}", humantime::format_duration(*.0))]
    Silent(Duration),
    #[error("another host is the primary now")]
    Replaced,
    #[error("the answer is not PostgreSQL's")]
    Garbled,
    #[error("the server takes no writes")]
    ReadOnly,
    #[error("its clients share their sessions")]
    Pooled,
    #[error("none is set")]
    NoPassword,
    #[error("the server offers no TLS")]
    NoTls,
    #[error("TLS cannot be set up")]
    TlsFiles,
}

/// A transaction that began beside others has turned out to need to be the only writer.
#[derive(Debug, thiserror::Error)]
#[error("the transaction must begin again, alone")]
pub struct NotAlone;

/// Each host that was tried, with why it would not do.
#[derive(Debug, thiserror::Error)]
pub struct NoHost(pub Vec<(String, Error)>);

impl fmt::Display for NoHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |(host, error): &(String, Error)| format!("{host}: {}", cause(error));
        let mut lines: Vec<_> = self.0.iter().map(line).collect();
        lines.dedup();
        f.write_str(&lines.join("; "))
    }
}

/// Of the failures of several hosts, one that waiting will not mend, or else the first.
fn foremost(error: &Error) -> &Error {
    let failures = error.downcast_ref().map_or(&[][..], |NoHost(failures)| failures);
    let errors = failures.iter().map(|(_, error)| error);
    errors.min_by_key(|error| Fault::of(error) == Fault::Lost).unwrap_or(error)
}

fn server_error(error: &Error) -> Option<&DbError> {
    error.downcast_ref::<tokio_postgres::Error>()?.as_db_error()
}

pub fn code(error: &Error) -> Option<&SqlState> {
    server_error(error).map(DbError::code)
}

/// A server that shuts down or crashes may say so after it has committed, but not with an `ERROR`.
pub fn has_rolled_back(error: &Error) -> bool {
    server_error(error).and_then(DbError::parsed_severity) == Some(Severity::Error)
}

pub fn tls_error(error: &Error) -> Option<&rustls::Error> {
    error.chain().find_map(|cause| cause.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref())
}

pub fn is_login_refused(error: &Error) -> bool {
    code(error).is_some_and(|code| code.code().starts_with("28") || code.code() == "3D000")
        || matches!(error.downcast_ref(), Some(Obstacle::NoPassword))
}

/// Whether the server is there, but has no connection free.
pub fn is_full(error: &Error) -> bool {
    code(error) == Some(&SqlState::TOO_MANY_CONNECTIONS)
}

impl Fault {
    pub fn of(error: &Error) -> Self {
        if let Some(NoHost(failures)) = error.downcast_ref() {
            let may_return = failures.iter().any(|(_, error)| Self::of(error) == Self::Lost);
            return if may_return { Self::Lost } else { Self::Refused };
        }
        if is_login_refused(error) || tls_error(error).is_some() {
            return Self::Refused;
        }
        if let Some(obstacle) = error.downcast_ref() {
            use Obstacle::*;
            return match obstacle {
                Silent(_) | Replaced | Garbled | ReadOnly => Self::Lost,
                Pooled | NoPassword | NoTls | TlsFiles => Self::Refused,
            };
        }
        if let Some(error) = server_error(error) {
            return match error.code().code() {
                "40001" | "40P01" => Self::Race,
                "23505" if error.constraint() == Some("runs_name_key") => Self::Race,
                "55P03" => Self::Blocked,
                "53100" => Self::NoRoom,
                "25006" | "25P03" | "53300" | "57P01" | "57P02" | "57P03" | "57P05" => Self::Lost,
                code if code.starts_with("08") => Self::Lost,
                _ => Self::Other,
            };
        }
        let is_cut = |cause: &tokio_postgres::Error| {
            cause.is_closed() || error.chain().any(|cause| cause.is::<io::Error>())
        };
        match error.downcast_ref() {
            Some(cause) if is_cut(cause) => Self::Lost,
            _ if error.is::<io::Error>() => Self::Lost,
            _ if error.is::<NotAlone>() => Self::Race,
            _ => Self::Other,
        }
    }
}

/// Paces the tries to get back to a server.
#[derive(Default)]
pub struct Outage {
    since: Option<Instant>,
    is_told: bool,
}

impl Outage {
    /// Says whether to try again. The first try comes at once, since a connection that has lain
    /// idle may be all that is wrong.
    pub fn wait(&mut self, why: &str) -> bool {
        let Some(lasted) = self.since.map(|since| since.elapsed()) else {
            self.since = Some(Instant::now());
            return true;
        };
        if !std::mem::replace(&mut self.is_told, true) {
            tracing::warn!("{}; trying again", text::escape(why));
        }
        std::thread::sleep((lasted / 4).clamp(Duration::from_millis(20), Duration::from_secs(1)));
        lasted < OUTAGE_PATIENCE
    }
}

fn cause(error: &Error) -> String {
    match (server_error(error), tls_error(error)) {
        (Some(error), _) => error.message().to_owned(),
        (_, Some(rustls::Error::InvalidCertificate(flaw))) => certificate_flaw(flaw),
        _ => format!("{error:#}"),
    }
}

fn certificate_flaw(flaw: &CertificateError) -> String {
    let detail = match flaw {
        CertificateError::Other(OtherError(other)) => other.downcast_ref(),
        _ => None,
    };
    match (flaw, detail) {
        (_, Some(webpki::Error::UnsupportedCertVersion)) => {
            "its certificate is X.509 v1, and must be issued anew with a subjectAltName to be verified".to_owned()
        }
        (CertificateError::UnknownIssuer, _) | (_, Some(webpki::Error::CaUsedAsEndEntity)) => {
            "its certificate is from no trusted authority".to_owned()
        }
        _ => format!("its certificate is refused: {flaw}"),
    }
}

/// Says which store an error is about, and what to do about it.
pub fn explain(address: &Address, error: &Error) -> Error {
    let cause = cause(error);
    match diagnose(address, foremost(error)) {
        Some((state, advice)) => anyhow!("the store at {address} {state} ({cause}); {advice}"),
        None => anyhow!("cannot use the store at {address}: {cause}"),
    }
}

/// The state that the store is in, and the advice.
fn diagnose(address: &Address, error: &Error) -> Option<(&'static str, &'static str)> {
    const DAMAGED: (&str, &str) =
        ("is damaged", "restore it from a backup, or use another --store");
    const READ_ONLY: (&str, &str) = ("is read-only", "name the primary server");
    const POOLED: (&str, &str) = (
        "is behind a pooler in transaction or statement mode",
        "connect to the server itself, or set PgBouncer's pool_mode = session",
    );
    const LOGIN: &str =
        "check the user, and the password in the URL, in PGPASSWORD or in ~/.pgpass";
    const OVER_TLS: &str = "cannot be reached over TLS";
    const UNVERIFIED: &str = "cannot be verified";

    let is_default = address.security.mode.is_none();
    if let Some(error) = tls_error(error) {
        return Some(match error {
            rustls::Error::InvalidCertificate(_) if is_default => (
                UNVERIFIED,
                "name its authority's file in sslrootcert and use the host that its certificate names, \
                 or set sslmode=require to accept whoever answers",
            ),
            rustls::Error::InvalidCertificate(_) => (
                UNVERIFIED,
                "check sslrootcert or ~/.postgresql/root.crt, the host's name, and the server's certificate",
            ),
            _ => (OVER_TLS, "check sslcert, and the server's log"),
        });
    }
    Some(match (error.downcast_ref(), code(error).map_or("", SqlState::code)) {
        (Some(Obstacle::NoTls), _) if is_default => (
            UNVERIFIED,
            "give it a certificate, or set sslmode=disable if you trust the whole network in between",
        ),
        (Some(Obstacle::NoTls), _) => (OVER_TLS, "turn on `ssl` at the server, or change sslmode"),
        (Some(Obstacle::TlsFiles), _) => (
            OVER_TLS,
            "check sslrootcert, sslcrl, sslcert and sslkey, or the files in ~/.postgresql",
        ),
        (Some(Obstacle::NoPassword), _) => ("asks for a password", LOGIN),
        (Some(Obstacle::Silent(_)), _) => (
            "does not answer",
            "check the server, its synchronous standby if it has one, and the size of any pool in between",
        ),
        (Some(Obstacle::ReadOnly), _) | (_, "25006") => READ_ONLY,
        // A prepared statement is missing, or is another client's.
        (Some(Obstacle::Pooled), _) | (_, "26000" | "42P05") => POOLED,
        (_, "28P01") => ("refuses the login", LOGIN),
        (_, "28000") => {
            ("refuses the login", "check the user, sslmode, sslcert, and the server's pg_hba.conf")
        }
        (_, "3D000") => ("has no database", "create it with `createdb`, or correct the URL"),
        (_, "42501") => (
            "is closed to this user",
            "use the role that owns the schema stepwell; to make that schema, it needs CREATE on the database",
        ),
        (_, "53100") => {
            ("is on a full disk", "free some space, then try again; what was stored is safe")
        }
        (_, "53300") => ("has no connection free", "raise the server's max_connections"),
        (_, "57P03") => ("is starting or stopping", "try again in a moment"),
        // PgBouncer has this one code for all that it objects to.
        (_, "08P01") => (
            "has turned the connection away",
            "check the URL, and the log of any pooler in between",
        ),
        (_, "55P03") => (
            "is locked by another process",
            "end that process, then try again; what was stored is safe",
        ),
        (_, "XX001" | "XX002") => DAMAGED,
        _ if error.is::<Damaged>() => DAMAGED,
        _ if Fault::of(error) == Fault::Lost => (
            "cannot be reached",
            "check the host and the port, and that PostgreSQL is running there",
        ),
        _ => return None,
    })
}
