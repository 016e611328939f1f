//! The world beyond the gate. All that touches it is behind [`Outside`], so it can be replaced.

mod append;
mod files;
mod folder;
mod http;
mod secrets;

use async_trait::async_trait;
use bytes::Bytes;

pub(super) use self::files::STAGING_PREFIX;
use super::call::{Action, Call, FileOp, Refusal};
use crate::base::Digest;
use crate::run::{Effect, Head, Impact};

/// Something that calls can be made to.
#[async_trait]
pub trait Outside: Send + Sync {
    /// Gets ready for one send of a call: finds its secrets, and takes its lock.
    async fn open(&self, call: &Call, key: Digest) -> Result<Box<dyn Channel>, Unopened>;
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
}

/// Why a call cannot be made.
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
    fn done(head: Head, body: impl Into<Bytes>) -> Self {
        Self::Answered { head, body: body.into(), impact: Impact::Certain }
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

/// The real network and the real file system.
#[derive(Default)]
pub struct World {
    clients: http::Clients,
    appends: append::Queues,
}

#[async_trait]
impl Outside for World {
    async fn open(&self, call: &Call, key: Digest) -> Result<Box<dyn Channel>, Unopened> {
        match &call.action {
            Action::Http(call) => self.clients.open(call, key),
            Action::File(call) => match &call.op {
                FileOp::Append(data) => {
                    self.appends.open(call, data.clone()).await.map_err(Unopened::Refused)
                }
                _ => Ok(files::open(call, key)),
            },
        }
    }
}
