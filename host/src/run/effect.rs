//! An entry of the ledger.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::status::words;
use super::{EffectStatus, WorkerId};
use crate::base::{Digest, Timestamp};
use crate::plan::{Grant, Plan};

/// An effect's place in its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EffectId {
    /// The step's number.
    pub step: u32,
    pub round: u32,
    /// Counts the round's effects from 0.
    pub ordinal: u32,
    /// Rises with a restart, and when a retry asks for something else at the same ordinal.
    pub generation: u32,
}

impl EffectId {
    /// The idempotency key of the effect at this place.
    pub fn key(&self, step_key: &Digest) -> Digest {
        let Self { round, ordinal, generation, .. } = self;
        match generation {
            0 => Digest::of(format!("{step_key}/{round}/{ordinal}")),
            _ => Digest::of(format!("{step_key}/{round}/{ordinal}/{generation}")),
        }
    }
}

words! {
    /// What an effect reaches.
    Kind {
        Http = "http",
        File = "file",
        Command = "command",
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

    /// A command that fails may have done part of its work.
    pub fn of_exit(status: i32) -> Self {
        if status == 0 { Self::Certain } else { Self::Possible }
    }
}

/// One granted call to the outside.
#[derive(Clone, Debug, PartialEq)]
pub struct Effect {
    pub id: EffectId,
    /// The step's path.
    pub path: String,
    pub key: Digest,
    pub kind: Kind,
    pub grant: String,
    pub write: bool,
    /// A hash of all that the step asked for.
    pub request: Digest,
    /// The request in one line.
    pub summary: String,
    /// The start of a write's body.
    pub body: Option<Bytes>,
    pub status: EffectStatus,
    pub impact: Impact,
    /// How often it was, or may have been, sent.
    pub sends: u32,
    /// The step's [`take`](super::Step::take) when this was last performed or resolved.
    pub take: u32,
    /// The first send that may have counted. A key's lifetime starts here.
    pub at: Timestamp,
    /// Absent while it is unsettled, and when it is to be sent again.
    pub answer: Option<Answer>,
    /// Why it is in doubt, or that an operator has settled it.
    pub note: Option<String>,
    /// The file that it appends to. All appends to a file are settled in turn, across runs.
    pub target: Option<String>,
    /// What the world looked like before, from which its fate may be proved after a crash.
    pub witness: Option<String>,
    /// The `Retry-After` of a send that has left it in doubt.
    pub not_before: Option<Timestamp>,
    /// The worker that has committed the intent of a write, until it has had its last word on it.
    pub sender: Option<WorkerId>,
    /// The step asked for this write again, and a later entry under the same key took over.
    pub continued: bool,
    /// Its round was restarted or dropped, so it binds the step no more. Its key stays used.
    pub is_aside: bool,
}

impl Effect {
    /// The note on an effect that was in flight when its worker died or was deposed.
    pub const WORKER_LOST: &str = "its worker was lost before the answer";

    /// Whether its fate is unknown.
    pub fn is_unsettled(&self) -> bool {
        matches!(self.status, EffectStatus::Started | EffectStatus::InDoubt)
    }

    /// Whether it is a write that has, or may have, changed the world.
    pub fn may_have_landed(&self) -> bool {
        self.write && self.impact != Impact::None
    }

    /// Whether it is a write that was answered, as with a 5xx, yet may or may not have happened.
    pub fn is_open(&self) -> bool {
        self.write && self.impact == Impact::Possible && self.answer.is_some() && !self.continued
    }

    /// Whether the target has refused it, so that it can go again under any key.
    pub fn is_refused(&self) -> bool {
        let is_error =
            matches!(self.answer, Some(Answer { head: Head::Http { status: 400.., .. }, .. }));
        is_error && !self.may_have_landed()
    }

    /// Whether it is a write whose real answer is unknown: it was unreadable, or an operator gave one.
    pub fn has_stand_in_answer(&self) -> bool {
        let is_unreadable = matches!(
            self.answer,
            Some(Answer { head: Head::Error { code: ErrorCode::Unreadable, .. }, .. })
        );
        self.may_have_landed()
            && self.status == EffectStatus::Done
            && (is_unreadable || self.note.is_some())
    }

    /// Records an answer.
    pub fn settle(&mut self, answer: Answer, impact: Impact) {
        let was_made = match answer.head {
            Head::Error { code, .. } => code == ErrorCode::Unreadable,
            Head::Http { .. } | Head::Exit { .. } | Head::Entries(_) | Head::Done => true,
        };
        self.status = if was_made { EffectStatus::Done } else { EffectStatus::Failed };
        (self.answer, self.impact, self.note) = (Some(answer), impact, None);
        (self.not_before, self.sender) = (None, None);
    }

    /// Records that it is known not to have happened, so that it is sent when next reached.
    pub fn void(&mut self) {
        self.status = EffectStatus::Failed;
        (self.answer, self.impact, self.note) = (None, Impact::None, None);
        (self.not_before, self.sender) = (None, None);
    }

    /// Records that its fate is unknown, and why.
    pub fn doubt(&mut self, why: impl Into<String>) {
        self.status = EffectStatus::InDoubt;
        (self.answer, self.impact, self.note) = (None, Impact::Possible, Some(why.into()));
        self.sender = None;
    }

    /// Settles it on an operator's word, which its step will get in the attempt with this `take`.
    pub fn resolve(&mut self, resolution: Resolution, take: u32, plan: &Plan, now: Timestamp) {
        self.take = take;
        let (head, body, impact) = match (resolution, plan.grants.get(&self.grant)) {
            (Resolution::Resend, _) => return self.void(),
            (Resolution::Answered(answer, impact), _) => return self.settle(answer, impact),
            (Resolution::Fail, _) => {
                let message = "an operator found that this did not happen".to_owned();
                (Head::Error { code: ErrorCode::Failed, message }, Bytes::new(), Impact::None)
            }
            (Resolution::Done { status, body }, Some(Grant::Command(_))) => {
                let status = status.map_or(0, i32::from);
                (Head::Exit { status, stdout_bytes: body.len() }, body, Impact::of_exit(status))
            }
            (Resolution::Done { status, body }, Some(Grant::Http(grant))) => {
                let status = status.unwrap_or(200);
                let impact = Impact::of_status(status, &grant.no_effect);
                (Head::Http { status, headers: Vec::new() }, body, impact)
            }
            (Resolution::Done { .. }, Some(Grant::Dir(_)) | None) => {
                (Head::Done, Bytes::new(), Impact::Certain)
            }
        };
        self.settle(Answer { head, body, at: now }, impact);
        self.note = Some("an operator gave this answer".to_owned());
    }
}

/// An operator's word on an effect in doubt.
#[derive(Clone, Debug)]
pub enum Resolution {
    /// It happened. A request or a command was answered like this, by default with success.
    Done { status: Option<u16>, body: Bytes },
    /// It happened, and all of its answer is known.
    Answered(Answer, Impact),
    /// It did not happen, and should.
    Resend,
    /// It did not happen, and the step should get an error.
    Fail,
}

/// What a step is told about an effect, on every attempt.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub head: Head,
    pub body: Bytes,
    /// The step's clock moves on to this time when it gets the answer.
    pub at: Timestamp,
}

impl Answer {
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

    /// The status or the error code, for people.
    pub fn brief(&self) -> String {
        match self {
            Self::Http { status, .. } => status.to_string(),
            Self::Exit { status, .. } => format!("exit {status}"),
            Self::Done | Self::Entries(_) => "ok".to_owned(),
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
