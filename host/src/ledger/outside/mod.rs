//! The world beyond the gate. All that touches it is behind [`Outside`], so it can be replaced.

mod append;
mod clients;
mod command;
mod files;
mod folder;
mod http;
mod redact;
mod secrets;
pub mod warden;

use async_trait::async_trait;
use bytes::Bytes;

pub(super) use self::files::STAGING_PREFIX;
use self::redact::Redacting;
use self::secrets::Secrets;
use super::call::{Action, Call, FileOp, Refusal};
use crate::base::Digest;
use crate::base::caps::OverCap;
use crate::plan::Grant;
use crate::run::{Effect, ErrorCode, Head, Impact};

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

    /// A call that was made, as `what` says, but whose answer is too large.
    fn unreadable(what: &str, over: &OverCap, impact: Impact) -> Self {
        let head = Refusal::new(ErrorCode::Unreadable, format!("{what}, but {over}")).into_head();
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

/// The real network, file system and programs.
#[derive(Default)]
pub struct World {
    clients: clients::Clients,
    appends: append::Queues,
}

#[async_trait]
impl Outside for World {
    async fn open(&self, call: &Call, key: Digest) -> Result<Box<dyn Channel>, Unopened> {
        let secrets = Secrets::fetch(&call.secrets);
        let opened = match &call.action {
            Action::Http(http) => http::open(&self.clients, http, key, &secrets, call.cap).await,
            Action::Command(command) => command::open(command, key, &secrets, call.cap),
            Action::File(file) => match &file.op {
                FileOp::Append(data) => {
                    self.appends.open(file, data.clone()).await.map_err(Unopened::Refused)
                }
                _ => Ok(files::open(file, key, call.cap)),
            },
        };
        Redacting::wrap(opened, secrets)
    }
}

/// Fails if this machine lacks a file that a grant names.
pub fn check_grant(grant: &Grant) -> Result<(), String> {
    match grant {
        Grant::Http(grant) => {
            grant.ca_file.iter().try_for_each(|file| clients::read_authorities(file).map(drop))
        }
        Grant::Command(grant) => command::find_program(grant).map(drop),
        Grant::Dir(_) => Ok(()),
    }
}
