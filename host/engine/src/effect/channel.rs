//! What the ledger needs of the world. All that touches it is behind [`Outside`], so it can be
//! replaced.

use std::fmt::Display;

use anyhow::Result;
use async_trait::async_trait;
use bytes::Bytes;
use stepwell_rules::base::{Digest, Timestamp};
use stepwell_rules::effect::{Call, ErrorCode, Head, Impact, Refusal};
use stepwell_rules::run::{Effect, Ending, Launch, Step};

/// Something that calls can be made to.
#[async_trait]
pub trait Outside: Send + Sync {
    /// Gets ready for one send of a call: finds its secrets, and takes its lock.
    async fn open(&self, call: &Call, effect: &Effect) -> Result<Box<dyn Channel>, Unopened>;

    /// The witness of a call that stages a file, before it does.
    async fn staged_witness(&self, _call: &Call, _key: Digest) -> Option<String> {
        None
    }

    /// Whether it learns of attempts that make no call, and so must see only those that count.
    fn watches_attempts(&self) -> bool {
        false
    }

    /// Time is part of the world too, so a recording has a say in each attempt.
    async fn stage(&self, _launch: &Launch) -> Result<Staging> {
        Ok(Staging::AsLaunched)
    }

    /// The same for how an attempt ends.
    async fn review(&self, _launch: &Launch, ending: Ending) -> Result<Ending> {
        Ok(ending)
    }

    /// When a recording says that an effect of a step's current round was answered.
    fn answered_at(&self, _step: &Step, _ordinal: u32) -> Option<Timestamp> {
        None
    }
}

/// What becomes of a launch.
pub enum Staging {
    AsLaunched,
    /// Its guest gets this one's time, randomness, cue and code.
    Recorded(Box<Launch>),
    /// No guest runs, and the attempt ends like this.
    Omitted(Ending),
}

/// One send of one call. The methods are called in the order in which they stand here.
#[async_trait]
pub trait Channel: Send {
    /// The file that this channel has locked for an append.
    fn target(&self) -> Option<String> {
        None
    }

    /// Looks for proof of what became of an earlier send, of this call or to the same target.
    async fn examine(&mut self, _effect: &Effect) -> Finding {
        Finding::Unknown("it leaves no trace that can be examined".to_owned())
    }

    /// Does what must precede the intent, and gives the witness to store with it.
    async fn prepare(&mut self) -> Result<Option<String>, Refusal> {
        Ok(None)
    }

    async fn send(&mut self) -> Sent;

    /// Whether the answer has refused a token or a session in a way that a new one may mend, after
    /// so many `renewals` for this call.
    fn wants_new_credentials(&self, _renewals: u32) -> bool {
        false
    }
}

/// Why a call cannot be made.
#[derive(Clone)]
pub enum Unopened {
    /// A secret is missing or unusable, which is for an operator to mend.
    Secret(String),
    Refused(Refusal),
}

/// What came of a send.
pub enum Sent {
    Answered {
        head: Head,
        body: Bytes,
        impact: Impact,
    },
    /// It is certain that nothing was sent or changed.
    Never(Refusal),
    /// It may have been sent, and this is why there is no answer.
    Lost(String),
}

impl Sent {
    /// A file effect that worked.
    pub(super) fn done(head: Head, body: impl Into<Bytes>) -> Self {
        Self::Answered { head, body: body.into(), impact: Impact::Certain }
    }

    /// A call that was made, as `what` says, but whose answer cannot be had.
    pub(super) fn unreadable(what: &str, why: &dyn Display, impact: Impact) -> Self {
        let head = Refusal::new(ErrorCode::Unreadable, format!("{what}, but {why}")).into_head();
        Self::Answered { head, body: Bytes::new(), impact }
    }
}

/// What a file shows about an unsettled effect on it.
#[derive(Debug, PartialEq)]
pub enum Finding {
    Landed,
    Absent,
    /// Nothing can be proved, for this reason.
    Unknown(String),
}
