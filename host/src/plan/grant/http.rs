//! HTTP grants.

use std::fmt;
use std::path::{Path, PathBuf};

use reqwest::Method;
use reqwest::header::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use url::Url;

use super::text::SecretText;
use super::{Delivery, read_path};
use crate::base::names;
use crate::plan::source::Flaw;
use crate::plan::table::{Node, Table};
use crate::plan::vars::Vars;

/// Permission to call URLs under a prefix.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HttpGrant {
    pub url: SecretText,
    pub methods: Vec<String>,
    pub headers: Vec<(String, SecretText)>,
    pub key_header: String,
    /// Statuses besides 4xx which promise that a write took no effect.
    pub no_effect: Vec<u16>,
    /// The certificates to trust, in place of the system's.
    pub ca_file: Option<PathBuf>,
    pub delivery: Delivery,
}

impl HttpGrant {
    pub(super) const KEYS: [&str; 6] =
        ["http", "methods", "headers", "key-header", "no-effect", "ca-file"];

    pub(super) fn read(
        table: &Table<'_>,
        url_node: &Node<'_>,
        vars: &Vars,
        folder: &Path,
    ) -> Result<Self, Flaw> {
        let url = SecretText::read(url_node, vars)?;
        let parse = |text: String| {
            parse_grant_url(&text).map_err(|why| url_node.flaw(format!("`{text}` {why}")))
        };
        let is_any_host =
            url.plain().map(parse).transpose()?.is_some_and(|url| wildcard_of(&url) == Some(""));
        let outline = url.fill(|_| Ok::<_, Flaw>("secret".to_owned()))?;
        if url.plain().is_none()
            && Url::parse(&outline).is_ok_and(|url| wildcard_of(&url).is_some())
        {
            return Err(
                url_node.flaw("a URL with a wildcard host cannot hold a secret; name the host")
            );
        }
        let key_header = table.optional("key-header", |node| header_name(node, node.string()?))?;
        let key_header = key_header.unwrap_or_else(|| "idempotency-key".to_owned());
        let header = |node: &Node<'_>| {
            let (name, value) = (header_name(node, node.key)?, SecretText::read(node, vars)?);
            if name == key_header {
                return Err(node.flaw(format!("`{}` carries each write's own key", node.key)));
            }
            if is_any_host && value.plain().is_none() {
                return Err(node.flaw(
                    "a step could send this secret to a host of its own; name the host in `http`",
                ));
            }
            match value
                .fill(|_| Ok(String::new()))
                .and_then(|text| HeaderValue::from_bytes(text.as_bytes()))
            {
                Ok(_) => Ok((name, value)),
                Err(_) => Err(node.flaw("a header cannot hold a line break or control character")),
            }
        };
        let status = |node: &Node<'_>| node.count(300, 599).map(|status| status as u16);
        let methods = table.optional("methods", |node| node.list(method))?;
        Ok(Self {
            url,
            methods: methods.unwrap_or_else(|| vec!["GET".to_owned(), "HEAD".to_owned()]),
            headers: table.section("headers")?.iter().map(header).collect::<Result<_, _>>()?,
            no_effect: table.optional("no-effect", |node| node.list(status))?.unwrap_or_default(),
            ca_file: table.optional("ca-file", |node| read_path(node, vars, folder))?,
            delivery: Delivery::read(table, vars)?,
            key_header,
        })
    }

    /// Its URL, unless that holds a secret.
    pub fn plain_url(&self) -> Option<Url> {
        self.url.plain()?.parse().ok()
    }
}

impl fmt::Display for HttpGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_wild = self.plain_url().is_some_and(|url| wildcard_of(&url).is_some());
        let reach = if is_wild { " (public addresses only)" } else { "" };
        write!(f, "{} under {}{reach}", self.methods.join(", "), self.url)
    }
}

/// What a host must end with to fit a wildcard: `.example.com`, or nothing for `*` alone.
pub fn wildcard_of(url: &Url) -> Option<&str> {
    url.domain()?
        .strip_prefix('*')
        .filter(|suffix| suffix.is_empty() || (suffix.starts_with('.') && suffix.len() > 1))
}

/// Parses a grant's URL. The error follows the URL in a sentence, and never quotes it.
pub fn parse_grant_url(text: &str) -> Result<Url, String> {
    let example = "write it like https://api.example/v1/";
    let url = Url::parse(text).map_err(|why| format!("is not a URL ({why}); {example}"))?;
    if !matches!(url.scheme(), "http" | "https") {
        Err(format!("is not an HTTP URL; {example}"))
    } else if wildcard_of(&url).or(url.host_str()).is_some_and(|rest| rest.contains('*')) {
        Err("has a misplaced `*`; write it like https://*.example.com or https://*".to_owned())
    } else if !url.username().is_empty() || url.password().is_some() {
        Err("has a user name or password; put them in an Authorization header".to_owned())
    } else {
        Ok(url)
    }
}

/// Whether a lower-case header name is the host's to set, because it routes or frames a request.
pub fn is_reserved_header(name: &str) -> bool {
    ["host", "content-length", "transfer-encoding", "connection", "upgrade"].contains(&name)
}

fn header_name(node: &Node<'_>, name: &str) -> Result<String, Flaw> {
    match HeaderName::try_from(name) {
        Ok(valid) if !is_reserved_header(valid.as_str()) => Ok(valid.as_str().to_owned()),
        Ok(_) => Err(node.flaw(format!("the header `{name}` is set by stepwell; remove it"))),
        Err(_) => Err(node.flaw(format!("`{name}` is not a valid header name"))),
    }
}

fn method(node: &Node<'_>) -> Result<String, Flaw> {
    const USUAL: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
    let method = node.string()?.to_ascii_uppercase();
    // Other methods exist, but one that is a slip away from a usual one is a typo.
    let is_typo = names::nearest(&method, USUAL).is_some_and(|usual| usual != method);
    if is_typo || method == "CONNECT" || Method::from_bytes(method.as_bytes()).is_err() {
        let help = names::suggest(&method, USUAL);
        return Err(node.flaw(format!("`{method}` is not a method that can be granted; {help}")));
    }
    Ok(method)
}
