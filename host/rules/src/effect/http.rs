//! HTTP: the `http` grant, and the URLs, methods and headers that it allows.

use std::fmt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::{Host, Position, Url, form_urlencoded};

use super::ErrorCode::{Denied, Invalid};
use super::address::is_public;
use super::answer::{Head, Impact, Refusal};
use super::delivery::Recovery;
use super::held::Held;
use super::kind::{CallRules, GrantRules, Kind};
use super::request_head::RequestHead;
use super::secret_text::SecretText;
use super::{Delivery, OAuth, read_path};
use crate::base::{Digest, names};
use crate::syntax::source::Flaw;
use crate::syntax::table::{Node, Table};
use crate::syntax::vars::Vars;

/// The headers of a grant whose values are shown as they are.
const PLAIN_HEADERS: [&str; 3] = ["accept", "content-type", "user-agent"];
const METHOD_OVERRIDES: [&str; 3] =
    ["x-http-method-override", "x-http-method", "x-method-override"];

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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oauth: Option<Box<OAuth>>,
}

impl HttpGrant {
    pub(crate) const KEYS: [&str; 7] =
        ["http", "methods", "headers", "key-header", "no-effect", "ca-file", "oauth"];

    pub(crate) fn read(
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
        let oauth = table.optional("oauth", |node| match is_any_host {
            true => Err(node
                .flaw("a step could send the token to a host of its own; name the host in `http`")),
            false => OAuth::read(node, vars).map(Box::new),
        })?;
        let header = |node: &Node<'_>| {
            let (name, value) = (header_name(node, node.key)?, SecretText::read(node, vars)?);
            if name == key_header {
                return Err(node.flaw(format!("`{}` carries each write's own key", node.key)));
            }
            if oauth.is_some() && name == "authorization" {
                return Err(
                    node.flaw("this header carries the token of `oauth`; remove one of them")
                );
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
            oauth,
        })
    }

    /// Its URL, unless that holds a secret.
    pub(crate) fn plain_url(&self) -> Option<Url> {
        self.url.plain()?.parse().ok()
    }
}

impl fmt::Display for HttpGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_wild = self.plain_url().is_some_and(|url| wildcard_of(&url).is_some());
        let reach = if is_wild { " (public addresses only)" } else { "" };
        write!(f, "{} under {}{reach}", self.methods.join(", "), self.url)?;
        self.oauth.iter().try_for_each(|oauth| write!(f, ", with tokens from {}", oauth.token_url))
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
fn is_reserved_header(name: &str) -> bool {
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

impl GrantRules for HttpGrant {
    fn delivery(&self) -> Option<&Delivery> {
        Some(&self.delivery)
    }

    fn texts(&self) -> Vec<&SecretText> {
        self.headers.iter().map(|(_, value)| value).chain([&self.url]).collect()
    }

    fn answer_given(&self, status: Option<u16>, body: Bytes) -> (Head, Bytes, Impact) {
        let status = status.unwrap_or(200);
        (
            Head::Http { status, headers: Vec::new() },
            body,
            Impact::of_status(status, &self.no_effect),
        )
    }
}

#[derive(Clone, Debug)]
pub struct HttpCall {
    pub grant: HttpGrant,
    pub method: Method,
    /// As the step gave it, normalised.
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl CallRules for HttpCall {
    fn kind(&self) -> Kind {
        Kind::Http
    }

    fn recovery(&self) -> Recovery {
        if self.carries_key() { self.grant.delivery.recovery() } else { Recovery::Redo }
    }

    fn needs_intent(&self) -> bool {
        self.carries_key()
    }

    fn body(&self) -> Bytes {
        self.body.clone()
    }

    fn fingerprint(&self, grant_name: &[u8]) -> Digest {
        let mut headers: Vec<_> = self.headers.iter().collect();
        headers.sort_by_key(|(name, _)| name.as_str());
        let headers = headers.iter().flat_map(|(k, v)| [k.as_ref(), v.as_bytes()]);
        let (method, url) = (self.method.as_str().as_bytes(), self.url.as_str().as_bytes());
        Digest::of_parts([b"http", grant_name, method, url, &self.body].into_iter().chain(headers))
    }

    fn summary(&self) -> String {
        format!("{} {}", self.method, self.shown_url())
    }

    fn head(&self, key: Digest) -> RequestHead {
        let own = self.headers.iter().map(|(name, value)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
        });
        // A plan or a var may spell a credential out.
        let granted = self.grant.headers.iter().map(|(name, value)| {
            let is_hidden = value.plain().is_some() && !PLAIN_HEADERS.contains(&&**name);
            (
                name.clone(),
                if is_hidden { RequestHead::HIDDEN.to_owned() } else { value.to_string() },
            )
        });
        let key = self.carries_key().then(|| (self.grant.key_header.clone(), key.to_string()));
        RequestHead {
            headers: own.chain(granted).chain(key).collect(),
            ..RequestHead::new(self.method.as_str(), self.shown_url())
        }
    }
}

impl HttpCall {
    /// Under a grant whose URL is a secret, that is the one that the step has given.
    fn shown_url(&self) -> Url {
        self.grant.plain_url().map_or(self.url.clone(), |base| self.destination(&base))
    }

    pub fn carries_key(&self) -> bool {
        !matches!(self.method, Method::GET | Method::HEAD)
    }

    /// Where the call goes, if its grant's URL is `base`. The grant's query always goes with it,
    /// in place of the step's values for the same keys.
    pub fn destination(&self, base: &Url) -> Url {
        let mut url = if wildcard_of(base).is_some() { &self.url } else { base }.clone();
        match (grant_named_by(&self.url), self.url.path()) {
            (Some(_), "/") => {}
            (Some(_), rest) => {
                url.set_path(&format!("{}{rest}", base.path().trim_end_matches('/')))
            }
            (None, path) => url.set_path(path),
        }
        // Servers differ in which of two values for a key they take.
        let is_free = |pair: &&str| {
            form_urlencoded::parse(pair.as_bytes()).all(|(key, _)| {
                base.query_pairs().all(|(pinned, _)| !pinned.eq_ignore_ascii_case(&key))
            })
        };
        let own = self.url.query().into_iter().flat_map(|query| query.split('&')).filter(is_free);
        let queries: Vec<_> = base.query().into_iter().chain(own).collect();
        url.set_query(Some(queries.join("&")).filter(|_| !queries.is_empty()).as_deref());
        url.set_fragment(None);
        url
    }
}

/// The `NAME` of `http://NAME.grant/rest`, in lower case.
fn grant_named_by(url: &Url) -> Option<&str> {
    url.domain()?.strip_suffix(".grant")
}

/// Gives the name of the grant too.
pub(super) fn permit<'a>(
    held: &Held<'a, HttpGrant>,
    method: &str,
    url: &str,
    headers: &[(String, String)],
    body: Bytes,
) -> Result<(&'a str, HttpCall), Refusal> {
    // Each header is charged for its framing too, which bounds how many there can be.
    let head: usize = headers.iter().map(|(name, value)| name.len() + value.len() + 32).sum();
    held.caps.request_head.check("the URL with the headers", head + method.len() + url.len())?;
    held.caps.request_body.check("the request's body", body.len())?;
    let method = Method::from_bytes(method.to_ascii_uppercase().as_bytes())
        .map_err(|_| Refusal::new(Invalid, format!("`{method}` is not an HTTP method")))?;
    let url = parse_url(url)?;
    let (name, grant) = grant_for(held, &method, &url)?;
    let headers = check_headers(headers, grant)?;
    Ok((name, HttpCall { grant: grant.clone(), method, url, headers, body }))
}

/// The narrowest grant that covers the URL and allows the method.
fn grant_for<'a>(
    held: &Held<'a, HttpGrant>,
    method: &Method,
    url: &Url,
) -> Result<(&'a str, &'a HttpGrant), Refusal> {
    let denied =
        |why: String| Refusal::new(Denied, format!("{method} {url} is not granted; {why}"));
    let covering = |&(name, grant): &(&'a str, &'a HttpGrant)| {
        let narrowness = match grant_named_by(url) {
            Some(named) => named.eq_ignore_ascii_case(name).then_some((0, 0))?,
            // A secret URL is reached by name only, or matching would let a step guess it.
            None => covers(&grant.plain_url()?, url)?,
        };
        Some((
            grant.methods.iter().any(|allowed| allowed == method.as_str()),
            narrowness,
            name,
            grant,
        ))
    };
    let best = held
        .grants
        .iter()
        .filter_map(covering)
        .max_by_key(|&(allows, narrowness, ..)| (allows, narrowness));
    let own_grant = || {
        let place = &url[..Position::AfterPath];
        format!(
            "to allow it, give the step a grant with http = \"{place}\" and methods = [\"{method}\"]"
        )
    };
    let (name, grant) = match (best, grant_named_by(url)) {
        (Some((true, _, name, grant)), _) => (name, grant),
        (Some((false, _, name, _)), _) => {
            return Err(denied(format!(
                "to allow it, add \"{method}\" to `methods` under [grants.{name}]"
            )));
        }
        (None, Some(named)) => return Err(held.lacks(named, "HTTP", "http = \"URL\"")),
        (None, None) => return Err(denied(own_grant())),
    };

    // A name is judged once it is resolved, which the ledger has to record.
    let is_near = match url.host() {
        Some(Host::Ipv4(address)) => !is_public(address.into()),
        Some(Host::Ipv6(address)) => !is_public(address.into()),
        Some(Host::Domain(_)) | None => false,
    };
    match grant.plain_url().is_some_and(|base| wildcard_of(&base).is_some()) {
        true if grant_named_by(url).is_some() => {
            Err(denied(format!("`{name}` has a wildcard host, so give the URL in full")))
        }
        true if is_near => {
            Err(denied(format!("a wildcard reaches public addresses only; {}", own_grant())))
        }
        _ => Ok((name, grant)),
    }
}

/// If the grant's `base` covers a URL, how narrowly: by the host, and then by the path.
fn covers(base: &Url, url: &Url) -> Option<(usize, usize)> {
    let host = url.host_str()?;
    let by_host = match wildcard_of(base) {
        Some(suffix) => {
            host.strip_suffix(suffix).filter(|labels| !labels.is_empty()).map(|_| suffix.len())?
        }
        None => (base.host_str() == Some(host)).then_some(usize::MAX)?,
    };
    let prefix = base.path().trim_end_matches('/');
    let rest = url.path().strip_prefix(prefix)?;
    let is_same_service = (base.scheme(), base.port_or_known_default())
        == (url.scheme(), url.port_or_known_default());
    (is_same_service && (rest.is_empty() || rest.starts_with('/')))
        .then_some((by_host, prefix.len()))
}

fn parse_url(text: &str) -> Result<Url, Refusal> {
    let invalid = |why: &str| Refusal::new(Invalid, format!("the URL `{text}` {why}"));
    let mut url = Url::parse(text).map_err(|why| invalid(&format!("cannot be read: {why}")))?;
    url.set_fragment(None);
    if !matches!(url.scheme(), "http" | "https") {
        return Err(invalid("is neither http nor https"));
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(invalid("has a user name or password; use a header"));
    }
    // Parsing has removed plain `..` segments, but some servers decode `%2F` or drop `;…` first.
    let path = percent_decode_str(url.path()).decode_utf8_lossy();
    if path.split(['/', '\\']).any(|segment| segment.split(';').next() == Some("..")) {
        return Err(Refusal::new(Denied, format!("the URL `{text}` has a disguised `..`")));
    }
    Ok(url)
}

fn check_headers(headers: &[(String, String)], grant: &HttpGrant) -> Result<HeaderMap, Refusal> {
    let check = |(name, value): &(String, String)| {
        let (Ok(header), Ok(value)) =
            (HeaderName::try_from(name), HeaderValue::from_bytes(value.as_bytes()))
        else {
            return Err(Refusal::new(Invalid, format!("the header `{name}` is not valid HTTP")));
        };
        // Some servers take `_` for `-`.
        let lower = header.as_str().replace('_', "-");
        if METHOD_OVERRIDES.contains(&&*lower) {
            return Err(Refusal::new(
                Denied,
                format!("the header `{name}` would change the method; use that method itself"),
            ));
        }
        let mut granted = grant.headers.iter().map(|(name, _)| name).chain([&grant.key_header]);
        let carries_token = grant.oauth.is_some() && lower == "authorization";
        if granted.any(|granted| granted.replace('_', "-") == lower)
            || carries_token
            || is_reserved_header(&lower)
        {
            let message =
                format!("the header `{name}` is set by the host, and a step cannot set it");
            return Err(Refusal::new(Denied, message));
        }
        Ok((header, value))
    };
    headers.iter().map(check).collect()
}
