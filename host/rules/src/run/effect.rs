//! An entry of the ledger.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{EffectStatus, WorkerId};
use crate::base::{Digest, Timestamp};
use crate::effect::{Answer, ErrorCode, Head, Impact, Kind, RequestHead};
use crate::plan::Plan;

/// An effect's place in its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    /// Lists leave it out, and format 1 did not keep it.
    pub head: Option<Box<RequestHead>>,
    /// The start of its body, or all of one that has been held.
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

    /// The notes on one that an operator has settled.
    const GIVEN_ANSWER: &str = "an operator gave this answer";
    const TO_RESEND: &str = "an operator found that it did not happen";

    /// Whether it stands as an operator has settled it.
    pub fn has_verdict(&self) -> bool {
        matches!(self.note.as_deref(), Some(Self::GIVEN_ANSWER | Self::TO_RESEND))
    }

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
        let is_error = matches!(
            self.answer,
            Some(Answer {
                head: Head::Http { status: 400.., .. } | Head::Tool { .. } | Head::Rpc { .. },
                ..
            })
        );
        is_error && !self.may_have_landed()
    }

    /// Whether it is a write whose real answer is unknown: it was unreadable, or an operator gave
    /// one.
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
            Head::Http { .. }
            | Head::Exit { .. }
            | Head::Tool { .. }
            | Head::Rpc { .. }
            | Head::Entries(_)
            | Head::Done => true,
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
        // Its worker may still send it, which matters if this verdict is corrected.
        let sender = self.sender.clone();
        let (head, body, impact) = match (resolution, plan.grants.get(&self.grant)) {
            (Resolution::Resend, _) => {
                self.void();
                self.note = Some(Self::TO_RESEND.to_owned());
                return;
            }
            (Resolution::Answered(answer, impact), _) => return self.settle(answer, impact),
            (Resolution::Fail, _) => {
                let message = "an operator found that this did not happen".to_owned();
                (Head::Error { code: ErrorCode::Failed, message }, Bytes::new(), Impact::None)
            }
            (Resolution::Done { status, body }, Some(grant)) => grant.answer_given(status, body),
            (Resolution::Done { .. }, None) => (Head::Done, Bytes::new(), Impact::Certain),
        };
        self.settle(Answer { head, body, at: now }, impact);
        (self.note, self.sender) = (Some(Self::GIVEN_ANSWER.to_owned()), sender);
    }

    /// Settles it as a `confirm` has found it: with this answer, or else as not made.
    pub fn confirm(&mut self, found: Option<(Answer, Impact)>, take: u32) {
        self.take = take;
        let Some((answer, impact)) = found else { return self.void() };
        self.settle(answer, impact);
        self.note = Some("its `confirm` found that it happened".to_owned());
    }
}

/// A write in doubt, as the store finds it.
#[derive(Clone, Debug, PartialEq)]
pub struct Doubt {
    pub write: Box<Effect>,
    /// Whether the worker that has lost it may be frozen, and not dead.
    pub may_still_be_sent: bool,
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

impl Resolution {
    /// What operators call it.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Done { .. } | Self::Answered(..) => "done",
            Self::Resend => "resend",
            Self::Fail => "fail",
        }
    }
}
