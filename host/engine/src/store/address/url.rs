//! The syntax of a `postgres://` URL. No error quotes it, since any part may be a stray password.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;
use stepwell_rules::base::names;

use super::keywords::keywords;

const MALFORMED: &str =
    "the store's URL is malformed; write it like postgres://USER:PASSWORD@HOST:PORT/DATABASE";
const AMBIGUOUS: &str = "the store's URL is ambiguous; in a name or a password, write @ as %40, \
                         / as %2F and ? as %3F, or put the password in PGPASSWORD";

pub struct Url {
    /// Under libpq's keywords. Of two with one keyword, the later counts.
    pub pairs: Vec<(&'static str, OsString)>,
    /// The URL without its password.
    pub shown: String,
}

impl Url {
    /// Reads what follows `postgres://`.
    pub fn parse(url: &str) -> Result<Self> {
        let (place, query) = url.split_once('?').unwrap_or((url, ""));
        let (authority, database) = place.split_once('/').unwrap_or((place, ""));
        let (login, servers) = authority.split_once('@').unwrap_or(("", authority));
        ensure!(!servers.contains('@') && !database.contains('@'), AMBIGUOUS);
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let named = query.split('&').filter(|pair| !pair.is_empty());
        let named = match named.map(parameter).collect::<Result<Vec<_>>>() {
            Err(_) if login.is_empty() && query.contains('@') => bail!(AMBIGUOUS),
            named => named?,
        };
        let (hosts, ports): (Vec<_>, Vec<_>) =
            servers.split(',').map(host_and_port).collect::<Option<_>>().context(MALFORMED)?;
        let (hosts, ports) = (hosts.join(","), ports.join(","));

        let mut pairs = Vec::new();
        for (keyword, value) in [
            ("user", user),
            ("password", password),
            ("host", &hosts),
            ("port", &ports),
            ("dbname", database),
        ] {
            if !value.is_empty() {
                pairs.push((keyword, decode(value)?));
            }
        }
        let (mut shown, mut mark) = ("postgres://".to_owned(), '?');
        if !user.is_empty() {
            shown += &format!("{user}@");
        }
        shown += &place[authority.len() - servers.len()..];
        for Parameter { keyword, value, typed } in named {
            if !keyword.ends_with("password") {
                shown += &format!("{}{typed}", std::mem::replace(&mut mark, '&'));
            }
            pairs.push((keyword, value));
        }
        Ok(Self { pairs, shown })
    }
}

struct Parameter<'a> {
    keyword: &'static str,
    value: OsString,
    typed: &'a str,
}

fn parameter(typed: &str) -> Result<Parameter<'_>> {
    // libpq takes this one from JDBC.
    let pair = if typed == "ssl=true" { "sslmode=require" } else { typed };
    let (name, value) =
        pair.split_once('=').context("the store's URL has a parameter that lacks `=`")?;
    let name = percent_decode_str(name).decode_utf8_lossy();
    let Some(keyword) = keywords().find(|keyword| *keyword == name) else {
        let nearest = names::nearest(&name, keywords());
        let advice =
            nearest.map_or("remove it".to_owned(), |name| format!("did you mean `{name}`?"));
        bail!("the store's URL has a parameter that is not one of libpq's; {advice}")
    };
    Ok(Parameter { keyword, value: decode(value)?, typed })
}

fn host_and_port(server: &str) -> Option<(&str, &str)> {
    let (host, port) = match server.strip_prefix('[') {
        Some(bracketed) => match bracketed.split_once(']')? {
            (host, "") => (host, ""),
            (host, rest) => (host, rest.strip_prefix(':')?),
        },
        None => server.split_once(':').unwrap_or((server, "")),
    };
    (port.is_empty() || port.parse::<u16>().is_ok()).then_some((host, port))
}

fn decode(text: &str) -> Result<OsString> {
    let bytes: Vec<u8> = percent_decode_str(text).collect();
    ensure!(!bytes.contains(&0), "the store's URL holds %00, which PostgreSQL cannot take");
    Ok(OsString::from_vec(bytes))
}
