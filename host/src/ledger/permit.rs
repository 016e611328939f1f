//! Checks a request against its step's grants. The verdict depends on the plan alone, so a refusal
//! is the same on every attempt and needs no place in the ledger.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use percent_encoding::percent_decode_str;
use reqwest::Method;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::call::{Action, Call, FileCall, FileOp, HttpCall, Refusal, Request, grant_named_by};
use super::outside::STAGING_PREFIX;
use crate::base::caps::{self, OverCap};
use crate::base::names;
use crate::plan::{self, Grant, HttpGrant};
use crate::run::ErrorCode::{Denied, Invalid, Limit};

/// The grants of one step.
#[derive(Clone, Copy)]
pub struct Permits<'a> {
    /// All grants of the plan.
    pub grants: &'a BTreeMap<String, Grant>,
    /// Those that the step lists.
    pub held: &'a [String],
}

impl From<OverCap> for Refusal {
    fn from(over: OverCap) -> Self {
        Self::new(Limit, over.to_string())
    }
}

impl<'a> Permits<'a> {
    pub fn permit(self, request: Request) -> Result<Call, Refusal> {
        match request {
            Request::Http { method, url, headers, body } => {
                self.http(&method, &url, &headers, body)
            }
            Request::File { grant, path, op } => self.file(grant, &path, op),
            Request::Command { grant } => {
                Err(Refusal::new(Denied, format!("this step has no command grant `{grant}`")))
            }
        }
    }

    fn held(self) -> impl Iterator<Item = (&'a str, &'a Grant)> {
        self.held.iter().filter_map(|name| Some((name.as_str(), self.grants.get(name)?)))
    }

    fn not_held(self, name: &str, kind: &str) -> Refusal {
        let listed = self.held.iter().any(|held| held.eq_ignore_ascii_case(name));
        let help = match self.grants.keys().find(|known| known.eq_ignore_ascii_case(name)) {
            Some(_) if listed => "it is of another kind".to_owned(),
            Some(known) => format!("to allow it, add \"{known}\" to the step's `grants`"),
            None => names::suggest(name, self.held.iter().map(String::as_str)),
        };
        Refusal::new(Denied, format!("this step has no {kind} grant `{name}`; {help}"))
    }

    fn file(self, name: String, path: &str, op: FileOp) -> Result<Call, Refusal> {
        caps::REQUEST_HEAD.check("the path", name.len() + path.len())?;
        caps::BODY.check("the data", op.data().len())?;
        let Some((_, Grant::Dir(grant))) = self.held().find(|(held, _)| *held == name) else {
            return Err(self.not_held(&name, "folder"));
        };
        if op.is_write() && !grant.write {
            let help = format!("to allow it, add write = true under [grants.{name}]");
            return Err(Refusal::new(Denied, format!("the grant `{name}` is read-only; {help}")));
        }
        let path = relative_path(path)?;
        if path.as_os_str().is_empty() && !matches!(op, FileOp::Entries) {
            return Err(Refusal::new(Invalid, "the path names no file"));
        }
        Ok(Call { grant: name, action: Action::File(FileCall { grant: grant.clone(), path, op }) })
    }

    fn http(
        self,
        method: &str,
        url: &str,
        headers: &[(String, String)],
        body: Bytes,
    ) -> Result<Call, Refusal> {
        // Each header is charged for its framing too, which bounds how many there can be.
        let head: usize = headers.iter().map(|(name, value)| name.len() + value.len() + 32).sum();
        caps::REQUEST_HEAD.check("the URL with the headers", head + method.len() + url.len())?;
        caps::BODY.check("the request's body", body.len())?;
        let method = Method::from_bytes(method.to_ascii_uppercase().as_bytes())
            .map_err(|_| Refusal::new(Invalid, format!("`{method}` is not an HTTP method")))?;
        let url = parse_url(url)?;
        let (name, grant) = self.grant_for(&method, &url)?;
        let headers = check_headers(headers, grant)?;
        let secrets = self.grants.values().flat_map(Grant::secrets).map(str::to_owned).collect();
        let call = HttpCall { grant: grant.clone(), method, url, headers, body, secrets };
        Ok(Call { grant: name.to_owned(), action: Action::Http(Box::new(call)) })
    }

    /// The narrowest grant that covers the URL and allows the method.
    fn grant_for(self, method: &Method, url: &Url) -> Result<(&'a str, &'a HttpGrant), Refusal> {
        let named = grant_named_by(url);
        let covering = self.held().filter_map(|(name, grant)| {
            let Grant::Http(grant) = grant else { return None };
            let narrowness = match named {
                Some(named) => named.eq_ignore_ascii_case(name).then_some(0)?,
                // A secret URL is reached by name only, or matching would let a step guess it.
                None => covers(&grant.url.plain()?.parse().ok()?, url)?,
            };
            let allows = grant.methods.iter().any(|allowed| allowed == method.as_str());
            Some((allows, narrowness, name, grant))
        });
        let help =
            match (covering.max_by_key(|&(allows, narrowness, ..)| (allows, narrowness)), named) {
                (Some((true, _, name, grant)), _) => return Ok((name, grant)),
                (Some((false, _, name, _)), _) => {
                    format!("add \"{method}\" to `methods` under [grants.{name}]")
                }
                (None, Some(named)) => return Err(self.not_held(named, "HTTP")),
                (None, None) => format!(
                    "give the step a grant with http = \"{}/\" and methods = [\"{method}\"]",
                    url.origin().ascii_serialization()
                ),
            };
        Err(Refusal::new(Denied, format!("{method} {url} is not granted; to allow it, {help}")))
    }
}

/// How long a prefix of `url` the grant's `base` is, if it is one by whole segments.
fn covers(base: &Url, url: &Url) -> Option<usize> {
    let prefix = base.path().trim_end_matches('/');
    let rest = url.path().strip_prefix(prefix)?;
    let is_below = rest.is_empty() || rest.starts_with('/');
    (base.origin() == url.origin() && is_below).then_some(prefix.len())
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
        let (Ok(header), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value))
        else {
            return Err(Refusal::new(Invalid, format!("the header `{name}` is not valid HTTP")));
        };
        let lower = header.as_str();
        let is_granted = grant.headers.iter().any(|(granted, _)| granted == lower);
        if is_granted || lower == grant.key_header || plan::is_reserved_header(lower) {
            let message =
                format!("the header `{name}` is set by the host, and a step cannot set it");
            return Err(Refusal::new(Denied, message));
        }
        Ok((header, value))
    };
    headers.iter().map(check).collect()
}

/// Judges a path by its text. Links are judged when it is opened.
fn relative_path(text: &str) -> Result<PathBuf, Refusal> {
    let refuse = |code, why: &str| Err(Refusal::new(code, format!("the path `{text}` {why}")));
    if text.contains('\0') {
        return refuse(Invalid, "holds a NUL");
    }
    let mut path = PathBuf::new();
    for component in Path::new(text).components() {
        match component {
            Component::CurDir => {}
            Component::Normal(name)
                if name.as_encoded_bytes().starts_with(STAGING_PREFIX.as_bytes()) =>
            {
                return refuse(Denied, "uses a name that the host keeps for itself");
            }
            Component::Normal(name) => path.push(name),
            Component::ParentDir | Component::RootDir | Component::Prefix(_) => {
                return refuse(Denied, "must be relative to the granted folder, with no `..`");
            }
        }
    }
    Ok(path)
}

#[cfg(test)]
mod tests;
