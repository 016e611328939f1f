//! Files. An effect on one is settled after a crash by looking at the file.

mod append;
mod folder;
mod staged;
mod stamp;
mod whole;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use stepwell_rules::base::Digest;
use stepwell_rules::base::caps::Cap;
use stepwell_rules::effect::Refusal;
use stepwell_rules::effect::file::{FileCall, FileOp};
use stepwell_rules::plan::Plan;
use stepwell_rules::run::Effect;

use self::stamp::{Stamp, Stamped};
use super::channel::Channel;
use crate::{Location, Settings};

/// The files of this machine, as the runs of one store reach them.
pub struct Files {
    appends: append::Queues,
    /// Whoever writes there runs code outside the sandbox, or reads what other runs have seen.
    private_folders: Arc<[PathBuf]>,
    stamp: Arc<Stamp>,
}

impl Files {
    pub fn new(store: &Location, settings: &Settings) -> Self {
        let folder = if let Location::Folder(folder) = store { Some(folder) } else { None };
        let private = folder.into_iter().chain(&settings.cache).chain(&settings.private_folders);
        Self {
            appends: append::Queues::default(),
            private_folders: private.cloned().collect(),
            stamp: Stamp::new(folder.is_none(), settings.cache.clone()).into(),
        }
    }

    pub(super) async fn open(
        &self,
        call: &FileCall,
        key: Digest,
        cap: Cap,
    ) -> Result<Box<dyn Channel>, Refusal> {
        folder::keep_out(call, self.private_folders.clone()).await?;
        let channel = match &call.op {
            FileOp::Append(data) => self.appends.open(call, data.clone()).await?,
            _ => whole::open(call, key, cap),
        };
        Ok(Box::new(Stamped { channel, stamp: self.stamp.clone() }))
    }

    pub(super) async fn staged_witness(&self, call: &FileCall, key: Digest) -> Option<String> {
        let FileOp::Write(_) = call.op else { return None };
        Some(self.stamp.put_on(&staged::name_of(call, key).await))
    }

    /// Removes an effect's staged file, and says whether it was there, which proves that the write
    /// did not happen. `None` if it is on another machine.
    pub async fn remove_staged(&self, plan: &Plan, effect: &Effect) -> io::Result<Option<bool>> {
        match self.stamp.take_off(effect.witness.as_deref().unwrap_or_default()) {
            Some(staged) => staged::remove(plan, effect, staged.into()).await.map(Some),
            None => Ok(None),
        }
    }
}
