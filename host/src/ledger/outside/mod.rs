//! The world beyond the gate. All that touches it is behind [`Outside`], so it can be replaced.

mod append;
mod clients;
mod command;
mod compression;
mod counted;
mod files;
mod folder;
mod http;
mod needle;
mod redact;
mod secrets;
mod staged;
mod stamp;
pub mod warden;

use std::fmt::Display;
use std::path::PathBuf;

use anyhow::Result;
use async_trait::async_trait;
use bytes::Bytes;

use self::counted::Counted;
use self::redact::Redacting;
use self::secrets::Secrets;
pub(super) use self::staged::STAGING_PREFIX;
pub use self::staged::remove_staged;
use self::stamp::{Stamped, stamp};
use super::call::{Action, Call, FileCall, FileOp, Refusal};
use crate::base::caps::Cap;
use crate::base::suspension::EFFECTS;
use crate::base::{Digest, Timestamp, folders};
use crate::plan::Grant;
use crate::run::{Effect, Ending, ErrorCode, Head, Impact, Launch, Step};
use crate::store::Location;

/// Something that calls can be made to.
#[async_trait]
pub trait Outside: Send + Sync {
    /// Gets ready for one send of a call: finds its secrets, and takes its lock.
    async fn open(&self, call: &Call, effect: &Effect) -> Result<Box<dyn Channel>, Unopened>;

    /// The witness of a call that stages a file, before it does.
    async fn staged_witness(&self, _call: &Call, _key: Digest) -> Option<String> {
        None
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

    /// A call that was made, as `what` says, but whose answer cannot be had.
    fn unreadable(what: &str, why: &dyn Display, impact: Impact) -> Self {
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

/// The real network, file system and programs.
pub struct World {
    clients: clients::Clients,
    appends: append::Queues,
    /// Whoever writes there runs code outside the sandbox, or reads what other runs have seen.
    own_folders: Vec<PathBuf>,
    /// Whether other machines work on the same runs.
    is_fleet: bool,
}

impl World {
    /// For a worker of this store.
    pub fn new(store: &Location) -> Self {
        let folder = if let Location::Folder(folder) = store { Some(folder.clone()) } else { None };
        let is_fleet = folder.is_none();
        let own_folders =
            [folder, folders::cache(), folders::secrets()].into_iter().flatten().collect();
        Self { clients: Default::default(), appends: Default::default(), own_folders, is_fleet }
    }

    async fn open_file(
        &self,
        file: &FileCall,
        key: Digest,
        cap: Cap,
    ) -> Result<Box<dyn Channel>, Refusal> {
        folder::keep_out(file, &self.own_folders)?;
        let channel = match &file.op {
            FileOp::Append(data) => self.appends.open(file, data.clone()).await?,
            _ => files::open(file, key, cap),
        };
        Ok(Box::new(Stamped { channel, is_fleet: self.is_fleet }))
    }
}

#[async_trait]
impl Outside for World {
    async fn staged_witness(&self, call: &Call, key: Digest) -> Option<String> {
        let Action::File(file @ FileCall { op: FileOp::Write(_), .. }) = &call.action else {
            return None;
        };
        Some(stamp(self.is_fleet) + &staged::name_of(file, key).await)
    }

    async fn open(&self, call: &Call, effect: &Effect) -> Result<Box<dyn Channel>, Unopened> {
        let _under_way = if call.needs_intent() { Some(EFFECTS.begin().await) } else { None };
        let (key, secrets) = (effect.key, Secrets::fetch(&call.secrets));
        secrets.check_lengths().map_err(Unopened::Secret)?;
        let opened = match &call.action {
            Action::Http(http) => http::open(&self.clients, http, effect, &secrets, call.cap).await,
            Action::Command(command) => command::open(command, key, &secrets, call.cap),
            Action::File(file) => {
                self.open_file(file, key, call.cap).await.map_err(Unopened::Refused)
            }
        };
        Ok(Box::new(Counted { channel: Redacting::wrap(opened, secrets)?, _under_way }))
    }
}

/// Fails if this machine lacks a file that a grant names.
pub fn check_grant(grant: &Grant) -> Result<(), String> {
    match grant {
        Grant::Http(grant) => {
            grant.ca_file.iter().try_for_each(|file| clients::read_authorities(file).map(drop))
        }
        Grant::Command(grant) => command::find_program(grant).and(command::find_cwd(grant)),
        Grant::Dir(_) => Ok(()),
    }
}

/// Fails if this process cannot find a secret that a grant uses.
pub fn check_secrets(grant: &Grant) -> Result<(), String> {
    let names: Vec<_> = grant.secrets().into_iter().map(str::to_owned).collect();
    let secrets = Secrets::fetch(&names);
    names.iter().try_for_each(|name| secrets.get(name).map(drop)).and(secrets.check_lengths())
}
