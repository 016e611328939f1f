//! URLs, methods and headers.

use bytes::Bytes;
use percent_encoding::percent_decode_str;
use reqwest::Method;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::{Host, Position, Url};

use super::Permits;
use crate::ledger::address::is_public;
use crate::ledger::call::{Action, HttpCall, Refusal, grant_named_by};
use crate::plan::{self, Grant, HttpGrant, wildcard_of};
use crate::run::ErrorCode::{Denied, Invalid};

const METHOD_OVERRIDES: [&str; 3] =
    ["x-http-method-override", "x-http-method", "x-method-override"];

impl<'a> Permits<'a> {
    /// Gives the name of the grant too.
    pub(super) fn http(
        self,
        method: &str,
        url: &str,
        headers: &[(String, String)],
        body: Bytes,
    ) -> Result<(String, Action), Refusal> {
        // Each header is charged for its framing too, which bounds how many there can be.
        let head: usize = headers.iter().map(|(name, value)| name.len() + value.len() + 32).sum();
        self.plan
            .caps
            .request_head
            .check("the URL with the headers", head + method.len() + url.len())?;
        self.plan.caps.request_body.check("the request's body", body.len())?;
        let method = Method::from_bytes(method.to_ascii_uppercase().as_bytes())
            .map_err(|_| Refusal::new(Invalid, format!("`{method}` is not an HTTP method")))?;
        let url = parse_url(url)?;
        let (name, grant) = self.grant_for(&method, &url)?;
        let headers = check_headers(headers, grant)?;
        Ok((
            name.to_owned(),
            Action::Http(Box::new(HttpCall { grant: grant.clone(), method, url, headers, body })),
        ))
    }

    /// The narrowest grant that covers the URL and allows the method.
    fn grant_for(self, method: &Method, url: &Url) -> Result<(&'a str, &'a HttpGrant), Refusal> {
        let denied =
            |why: String| Refusal::new(Denied, format!("{method} {url} is not granted; {why}"));
        let covering = |(name, grant): (&'a str, &'a Grant)| {
            let Grant::Http(grant) = grant else { return None };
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
        let best = self
            .held()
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
            (None, Some(named)) => return Err(self.not_held(named, "HTTP", "http = \"URL\"")),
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
        if granted.any(|granted| granted.replace('_', "-") == lower)
            || plan::is_reserved_header(&lower)
        {
            let message =
                format!("the header `{name}` is set by the host, and a step cannot set it");
            return Err(Refusal::new(Denied, message));
        }
        Ok((header, value))
    };
    headers.iter().map(check).collect()
}
