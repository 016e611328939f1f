//! What an error means for the work that met it, and for a person.

use std::time::{Duration, Instant};

use anyhow::{Error, anyhow};
use tokio::time::error::Elapsed;
use tokio_postgres::error::DbError;

use super::Address;
use super::session::NotAlone;
use crate::base::text;
use crate::store::OUTAGE_PATIENCE;
use crate::store::sql::Damaged;

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// The server is out of reach, or no longer the primary. It may be back soon.
    Lost,
    /// The server does not let this process in.
    Refused,
    /// Another transaction came first, and this one can simply run again.
    Race,
    /// A lock was not to be had in time.
    Blocked,
    Other,
}

fn server_error(error: &Error) -> Option<&DbError> {
    error.downcast_ref::<tokio_postgres::Error>()?.as_db_error()
}

impl Fault {
    pub fn of(error: &Error) -> Self {
        if let Some(error) = server_error(error) {
            return match error.code().code() {
                "40001" | "40P01" => Self::Race,
                "23505" if error.constraint() == Some("runs_name_key") => Self::Race,
                "55P03" => Self::Blocked,
                "25006" | "25P03" | "53300" | "57P01" | "57P02" | "57P03" | "57P05" => Self::Lost,
                code if code.starts_with("08") => Self::Lost,
                code if code.starts_with("28") || code == "3D000" => Self::Refused,
                _ => Self::Other,
            };
        }
        let is_cut = |cause: &tokio_postgres::Error| {
            cause.is_closed() || error.chain().any(|cause| cause.is::<std::io::Error>())
        };
        match error.downcast_ref() {
            Some(cause) if is_cut(cause) => Self::Lost,
            _ if error.is::<Elapsed>() => Self::Lost,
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

/// Says which store an error is about, and what to do about it.
pub fn explain(address: &Address, error: &Error) -> Error {
    const DAMAGED: (&str, &str) =
        ("is damaged", "restore it from a backup, or use another --store");
    const LOGIN: &str = "check the user, and the password in the URL or in PGPASSWORD";

    let cause = server_error(error)
        .map_or_else(|| format!("{error:#}"), |error| error.message().to_owned());
    let code = server_error(error).map(|error| error.code().code()).unwrap_or_default();
    let (state, remedy) = match code {
        "28P01" => ("refuses the login", LOGIN),
        "28000" => ("refuses the login", "check the user, sslmode, and the server's pg_hba.conf"),
        "3D000" => ("has no database", "create it with `createdb`, or correct the URL"),
        "42501" => (
            "is closed to this user",
            "use the role that owns the schema stepwell; to make that schema, it needs CREATE on the database",
        ),
        "53100" => {
            ("is on a full disk", "free some space, then try again; what was stored is safe")
        }
        "53300" => ("has no connection free", "raise the server's max_connections"),
        "57P03" => ("is starting or stopping", "try again in a moment"),
        "25006" => ("is read-only", "name the primary server"),
        "55P03" => (
            "is locked by another process",
            "end that process, then try again; what was stored is safe",
        ),
        "XX001" | "XX002" => DAMAGED,
        _ if error.is::<Damaged>() => DAMAGED,
        _ if cause.contains("password missing") => ("asks for a password", LOGIN),
        _ if cause.contains("TLS") => (
            "cannot be reached over TLS",
            "check sslmode, sslrootcert and the server's certificate",
        ),
        _ if Fault::of(error) == Fault::Lost => (
            "cannot be reached",
            "check the host and the port, and that PostgreSQL is running there",
        ),
        _ => return anyhow!("cannot use the store at {address}: {cause}"),
    };
    anyhow!("the store at {address} {state} ({cause}); {remedy}")
}
