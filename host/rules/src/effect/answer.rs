//! What comes back from an effect.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::base::caps::OverCap;
use crate::base::shortage::Shortage;
use crate::base::{Timestamp, text};
use crate::words;

const REFUSAL_BYTES: usize = 1000;

/// What a step is told about an effect, on every attempt.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub head: Head,
    pub body: Bytes,
    /// The step's clock moves on to this time when it gets the answer.
    pub at: Timestamp,
}

impl Answer {
    /// The part in which a target may say what the call has cost, and whether the call succeeded.
    pub fn metered_part(&self) -> Option<(&[u8], bool)> {
        match self.head {
            Head::Http { status, .. } => Some((&self.body, (200..300).contains(&status))),
            Head::Exit { status, stdout_bytes } => {
                Some((&self.body[..stdout_bytes.min(self.body.len())], status == 0))
            }
            Head::Tool { is_error } => Some((&self.body, !is_error)),
            Head::Done | Head::Entries(_) | Head::Rpc { .. } | Head::Error { .. } => None,
        }
    }

    /// About how much memory it takes.
    pub fn weight(&self) -> usize {
        let head = match &self.head {
            Head::Http { headers, .. } => headers.iter().map(|(k, v)| k.len() + v.len()).sum(),
            Head::Entries(entries) => entries.iter().map(|e| e.name.len() + size_of_val(e)).sum(),
            Head::Done
            | Head::Exit { .. }
            | Head::Tool { .. }
            | Head::Rpc { .. }
            | Head::Error { .. } => 0,
        };
        head + self.body.len()
    }

    /// When a target that has refused a request wants to see it again.
    pub fn retry_after(&self) -> Option<Timestamp> {
        /// A target cannot put a run to sleep for longer than this.
        const LONGEST: Duration = Duration::from_secs(24 * 3600);

        let Self { head: head @ Head::Http { status: 400.., .. }, at, .. } = self else {
            return None;
        };
        let after = |name, units_per_second: f64| {
            let seconds = head.header(name)?.parse::<f64>().ok().filter(|amount| *amount >= 0.0)?
                / units_per_second;
            Some(*at + Duration::from_secs_f64(seconds.min(LONGEST.as_secs_f64())))
        };
        let date = || Some(httpdate::parse_http_date(head.header("retry-after")?).ok()?.into());
        let time =
            after("retry-after-ms", 1000.0).or_else(|| after("retry-after", 1.0)).or_else(date)?;
        // Timestamps are rounded down, and this one must not come early.
        Some(time.min(*at + LONGEST) + Duration::from_millis(2))
    }
}

/// An answer, but for its body.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Head {
    Http {
        status: u16,
        headers: Vec<(String, String)>,
    },
    /// A command has ended. The body is its stdout, and then its stderr.
    Exit {
        status: i32,
        stdout_bytes: usize,
    },
    /// A server's tool has ended. The body is its result, as JSON.
    Tool {
        is_error: bool,
    },
    /// A server has answered with an error of JSON-RPC. The body is its message.
    Rpc {
        code: i32,
    },
    /// A file was read into the body, or changed.
    Done,
    Entries(Vec<FolderEntry>),
    Error {
        code: ErrorCode,
        message: String,
    },
}

impl Head {
    /// The first header with a name in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        let Self::Http { headers, .. } = self else { return None };
        headers.iter().find(|(own, _)| own == name).map(|(_, value)| value.trim())
    }

    /// Whether the target says that it has saved this answer under the key, from an earlier send.
    pub fn is_replayed(&self) -> bool {
        let said = ["idempotent-replayed", "idempotency-replayed"].map(|name| self.header(name));
        said.into_iter().flatten().any(|value| value.eq_ignore_ascii_case("true"))
    }

    /// Whether it says that the call has gone wrong.
    pub fn is_error(&self) -> bool {
        match *self {
            Self::Http { status, .. } => status >= 400,
            Self::Exit { status, .. } => status != 0,
            Self::Tool { is_error } => is_error,
            Self::Rpc { .. } | Self::Error { .. } => true,
            Self::Done | Self::Entries(_) => false,
        }
    }

    /// The status or the error code, for people.
    pub fn brief(&self) -> String {
        match self {
            Self::Http { status, .. } => status.to_string(),
            Self::Exit { status, .. } => format!("exit {status}"),
            Self::Done | Self::Entries(_) | Self::Tool { is_error: false } => "ok".to_owned(),
            Self::Tool { is_error: true } => "tool error".to_owned(),
            Self::Rpc { code } => format!("error {code}"),
            Self::Error { code, .. } => code.to_string(),
        }
    }
}

/// A name in a folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FolderEntry {
    pub name: String,
    pub is_dir: bool,
    pub size: u64,
}

words! {
    /// The `code` of an `effect-error`. All but `unreadable` mean that the call took no effect.
    ErrorCode {
        Denied = "denied",
        Invalid = "invalid",
        NotFound = "not-found",
        Unreachable = "unreachable",
        Limit = "limit",
        Failed = "failed",
        Unreadable = "unreadable",
    }
}

words! {
    /// Whether a write changed the world, over all of its sends.
    Impact {
        None = "none",
        Possible = "possible",
        Certain = "certain",
    }
}

impl Impact {
    /// What an HTTP status says about one send, under a grant with this `no-effect` list.
    pub fn of_status(status: u16, no_effect: &[u16]) -> Self {
        match status {
            _ if no_effect.contains(&status) => Self::None,
            ..400 => Self::Certain,
            // A proxy may answer 408 after it has passed the request on.
            408 | 500.. => Self::Possible,
            400..500 => Self::None,
        }
    }

    /// A tool that reports an error has refused the call, as a target does with a 4xx.
    pub fn of_tool(is_error: bool) -> Self {
        if is_error { Self::None } else { Self::Certain }
    }

    /// Some errors of JSON-RPC say that the request was not taken up. The others are like a 5xx.
    pub fn of_rpc_error(code: i32) -> Self {
        match code {
            -32700 | -32602..=-32600 | -32022..=-32020 | -32042 => Self::None,
            _ => Self::Possible,
        }
    }

    /// A command that fails may have done part of its work.
    pub fn of_exit(status: i32) -> Self {
        if status == 0 { Self::Certain } else { Self::Possible }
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
            message: text::clip(message.as_ref(), REFUSAL_BYTES).into_owned(),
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

impl From<OverCap> for Refusal {
    fn from(over: OverCap) -> Self {
        Self::new(ErrorCode::Limit, over.to_string())
    }
}
