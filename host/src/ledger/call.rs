//! What a step asks for, and what that is once a grant allows it.

use std::error::Error;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use reqwest::Method;
use reqwest::header::HeaderMap;
use url::{Url, form_urlencoded};

use crate::base::caps::Cap;
use crate::base::shortage::Shortage;
use crate::base::{Digest, Timestamp, text};
use crate::plan::{self, CommandGrant, Delivery, DirGrant, HttpGrant, Repeat};
use crate::run::{Answer, ErrorCode, Head, Kind};

/// Bytes of a request that its summary shows.
const SUMMARY_BYTES: usize = 500;

/// An effect as a step asks for it. Nothing in it has been checked.
#[derive(Clone, Debug)]
pub enum Request {
    Http { method: String, url: String, headers: Vec<(String, String)>, body: Bytes },
    File { grant: String, path: String, op: FileOp },
    Command { grant: String, args: Vec<String>, stdin: Bytes },
}

/// Something to do to a file or folder.
#[derive(Clone, Debug)]
pub enum FileOp {
    Read,
    Entries,
    Write(Bytes),
    Append(Bytes),
    Remove,
}

impl FileOp {
    pub(super) fn verb(&self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Entries => "list",
            Self::Write(_) => "write",
            Self::Append(_) => "append",
            Self::Remove => "remove",
        }
    }

    pub(super) fn data(&self) -> Bytes {
        match self {
            Self::Write(data) | Self::Append(data) => data.clone(),
            Self::Read | Self::Entries | Self::Remove => Bytes::new(),
        }
    }

    pub(super) fn is_write(&self) -> bool {
        !matches!(self, Self::Read | Self::Entries)
    }
}

/// An error that the step gets in place of an answer.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub code: ErrorCode,
    pub message: String,
    /// Set if this machine is to blame, in which case the step is not told.
    pub shortage: Option<Shortage>,
}

impl Refusal {
    pub fn new(code: ErrorCode, message: impl AsRef<str>) -> Self {
        Self {
            code,
            message: text::clip(message.as_ref(), 2 * SUMMARY_BYTES).into_owned(),
            shortage: None,
        }
    }

    pub fn caused_by(self, error: &(dyn Error + 'static)) -> Self {
        Self { shortage: Shortage::behind(error), ..self }
    }

    pub fn into_head(self) -> Head {
        Head::Error { code: self.code, message: self.message }
    }

    pub fn answer(self, at: Timestamp) -> Answer {
        Answer { head: self.into_head(), body: Bytes::new(), at }
    }
}

/// A request that a grant allows. It holds no secret.
#[derive(Clone, Debug)]
pub struct Call {
    /// The grant's name.
    pub grant: String,
    pub action: Action,
    /// The names of all secrets of the plan, none of which the answer may hold.
    pub secrets: Vec<String>,
    /// On the answer's body.
    pub cap: Cap,
}

#[derive(Clone, Debug)]
pub enum Action {
    Http(Box<HttpCall>),
    File(FileCall),
    Command(Box<CommandCall>),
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

#[derive(Clone, Debug)]
pub struct CommandCall {
    pub grant: CommandGrant,
    pub args: Vec<String>,
    pub stdin: Bytes,
}

#[derive(Clone, Debug)]
pub struct FileCall {
    pub grant: DirGrant,
    /// Relative to the grant's folder, with no `.` or `..` in it.
    pub path: PathBuf,
    pub op: FileOp,
}

/// What may be done about a call whose fate is unknown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remedy {
    /// It is harmless, so do it again.
    Redo,
    /// Send it again under its key, for this long after the first send.
    Resend(Duration),
    /// Look at the file.
    Examine,
    Ask,
}

impl Call {
    pub fn kind(&self) -> Kind {
        match self.action {
            Action::Http(_) => Kind::Http,
            Action::File(_) => Kind::File,
            Action::Command(_) => Kind::Command,
        }
    }

    pub fn remedy(&self) -> Remedy {
        let chosen = |delivery: &Delivery| match delivery.repeat {
            Repeat::Ask => Remedy::Ask,
            Repeat::Keyed => Remedy::Resend(delivery.key_lifetime),
            Repeat::Safe => Remedy::Redo,
        };
        match &self.action {
            Action::File(call) if call.op.is_write() => Remedy::Examine,
            Action::Http(call) if call.carries_key() => chosen(&call.grant.delivery),
            Action::Command(call) => chosen(&call.grant.delivery),
            Action::File(_) | Action::Http(_) => Remedy::Redo,
        }
    }

    /// Whether doing it twice would be a duplicate.
    pub fn is_write(&self) -> bool {
        self.remedy() != Remedy::Redo
    }

    /// Whether it is committed before and after it is made. Besides writes, that is a POST or a
    /// command under `repeat = "safe"`: it may cost money, and its key must never go out with other bytes.
    pub fn needs_intent(&self) -> bool {
        match &self.action {
            Action::Http(call) => call.carries_key(),
            Action::File(call) => call.op.is_write(),
            Action::Command(_) => true,
        }
    }

    pub fn body(&self) -> Bytes {
        match &self.action {
            Action::Http(call) => call.body.clone(),
            Action::File(call) => call.op.data(),
            Action::Command(call) => call.stdin.clone(),
        }
    }

    /// Equal for two calls exactly if the step asked for the same thing. It is stored, so what
    /// goes into it is part of the store's format.
    pub fn fingerprint(&self) -> Digest {
        let grant = self.grant.as_bytes();
        match &self.action {
            Action::Http(call) => {
                let mut headers: Vec<_> = call.headers.iter().collect();
                headers.sort_by_key(|(name, _)| name.as_str());
                let headers = headers.iter().flat_map(|(k, v)| [k.as_ref(), v.as_bytes()]);
                let (method, url) = (call.method.as_str().as_bytes(), call.url.as_str().as_bytes());
                Digest::of_parts(
                    [b"http", grant, method, url, &call.body].into_iter().chain(headers),
                )
            }
            Action::File(FileCall { path, op, .. }) => {
                let path = path.as_os_str().as_encoded_bytes();
                Digest::of_parts([b"file", grant, op.verb().as_bytes(), path, &op.data()])
            }
            Action::Command(call) => Digest::of_parts(
                [b"command", grant, &call.stdin]
                    .into_iter()
                    .chain(call.args.iter().map(String::as_bytes)),
            ),
        }
    }

    /// The call in one line, with no secret in it.
    pub fn summary(&self) -> String {
        let summary = match &self.action {
            Action::Http(call) => {
                let url =
                    call.grant.plain_url().map_or(call.url.clone(), |base| call.destination(&base));
                format!("{} {url}", call.method)
            }
            Action::File(FileCall { grant, path, op }) => {
                format!("{} {}", op.verb(), grant.path.join(path).display())
            }
            Action::Command(call) => call.grant.line(&call.args),
        };
        text::clip(&summary, SUMMARY_BYTES).into_owned()
    }
}

impl HttpCall {
    pub fn carries_key(&self) -> bool {
        !matches!(self.method, Method::GET | Method::HEAD)
    }

    /// Where the call goes, if its grant's URL is `base`. The grant's query always goes with it,
    /// in place of the step's values for the same keys.
    pub fn destination(&self, base: &Url) -> Url {
        let mut url = if plan::wildcard_of(base).is_some() { &self.url } else { base }.clone();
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
pub fn grant_named_by(url: &Url) -> Option<&str> {
    url.domain()?.strip_suffix(".grant")
}
