//! libpq's keywords, and how far each is supported.

use std::ffi::OsString;

/// Looks up a variable. One that is empty counts as unset.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<OsString>;

#[derive(Clone, Copy)]
pub enum Support {
    Full,
    /// Only the values that ask for what Stepwell does anyway.
    Only(&'static [&'static str]),
}

const NONE: Support = Support::Only(&[]);

/// The keywords of libpq 18, with their variables.
pub const KNOWN: [(&str, Option<&str>, Support); 51] = [
    ("application_name", Some("PGAPPNAME"), Support::Full),
    ("channel_binding", Some("PGCHANNELBINDING"), Support::Full),
    ("client_encoding", Some("PGCLIENTENCODING"), Support::Only(&["UTF8", "UTF-8", "auto"])),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT"), Support::Full),
    ("dbname", Some("PGDATABASE"), Support::Full),
    ("fallback_application_name", None, Support::Full),
    ("gssdelegation", Some("PGGSSDELEGATION"), Support::Only(&["0"])),
    ("gssencmode", Some("PGGSSENCMODE"), Support::Only(&["disable", "prefer"])),
    ("gsslib", Some("PGGSSLIB"), NONE),
    ("host", Some("PGHOST"), Support::Full),
    ("hostaddr", Some("PGHOSTADDR"), Support::Full),
    ("keepalives", None, Support::Full),
    ("keepalives_count", None, Support::Full),
    ("keepalives_idle", None, Support::Full),
    ("keepalives_interval", None, Support::Full),
    ("krbsrvname", Some("PGKRBSRVNAME"), NONE),
    ("load_balance_hosts", Some("PGLOADBALANCEHOSTS"), Support::Only(&["disable"])),
    ("max_protocol_version", Some("PGMAXPROTOCOLVERSION"), Support::Only(&["3.0"])),
    ("min_protocol_version", Some("PGMINPROTOCOLVERSION"), Support::Only(&["3.0"])),
    ("oauth_client_id", None, NONE),
    ("oauth_client_secret", None, NONE),
    ("oauth_issuer", None, NONE),
    ("oauth_scope", None, NONE),
    ("options", Some("PGOPTIONS"), Support::Full),
    ("passfile", Some("PGPASSFILE"), Support::Full),
    ("password", Some("PGPASSWORD"), Support::Full),
    ("port", Some("PGPORT"), Support::Full),
    ("replication", None, Support::Only(&["false", "off", "no", "0"])),
    ("require_auth", Some("PGREQUIREAUTH"), NONE),
    ("requirepeer", Some("PGREQUIREPEER"), NONE),
    ("scram_client_key", None, NONE),
    ("scram_server_key", None, NONE),
    ("service", Some("PGSERVICE"), Support::Full),
    ("ssl_max_protocol_version", Some("PGSSLMAXPROTOCOLVERSION"), Support::Full),
    ("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION"), Support::Full),
    ("sslcert", Some("PGSSLCERT"), Support::Full),
    ("sslcertmode", Some("PGSSLCERTMODE"), Support::Full),
    ("sslcompression", Some("PGSSLCOMPRESSION"), Support::Only(&["0"])),
    ("sslcrl", Some("PGSSLCRL"), Support::Full),
    ("sslcrldir", Some("PGSSLCRLDIR"), NONE),
    ("sslkey", Some("PGSSLKEY"), Support::Full),
    ("sslkeylogfile", None, NONE),
    ("sslmode", Some("PGSSLMODE"), Support::Full),
    // After `sslmode`, which overrides it.
    ("requiressl", Some("PGREQUIRESSL"), Support::Only(&["0", "1"])),
    ("sslnegotiation", Some("PGSSLNEGOTIATION"), Support::Only(&["postgres"])),
    ("sslpassword", None, NONE),
    ("sslrootcert", Some("PGSSLROOTCERT"), Support::Full),
    ("sslsni", Some("PGSSLSNI"), Support::Full),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS"), Support::Full),
    ("tcp_user_timeout", None, Support::Full),
    ("user", Some("PGUSER"), Support::Full),
];

pub fn keywords() -> impl Iterator<Item = &'static str> {
    KNOWN.iter().map(|(keyword, ..)| *keyword)
}
