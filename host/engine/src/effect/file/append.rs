//! Appending to a file exactly once.
//!
//! The file is locked from before the intent until after the outcome, and the intent says at which
//! offset the data goes. After a crash, the bytes at that offset show what happened.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use cap_std::fs::OpenOptions;
use serde::{Deserialize, Serialize};
use stepwell_rules::base::Digest;
use stepwell_rules::effect::file::FileCall;
use stepwell_rules::effect::{Head, Refusal};
use stepwell_rules::run::Effect;
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::folder::{Folder, finding, refusal};
use crate::effect::channel::{Channel, Finding, Sent};
use crate::os::threads::{blocking, blocking_here};

/// How often another process's lock is tried. Waiting in the kernel could not be cut.
const LOCK_POLL: Duration = Duration::from_millis(1);

/// A fair queue for each file that this process is appending to.
#[derive(Default)]
pub struct Queues(parking_lot::Mutex<HashMap<PathBuf, Weak<Mutex<()>>>>);

impl Queues {
    pub async fn open(&self, call: &FileCall, data: Bytes) -> Result<Box<dyn Channel>, Refusal> {
        let locked = self.lock(call, data).await.map_err(|error| refusal(call, &error))?;
        Ok(Box::new(Append(Arc::new(locked))))
    }

    async fn lock(&self, call: &FileCall, data: Bytes) -> io::Result<Locked> {
        let turn = self.queue(call.grant.path.join(&call.path)).lock_owned().await;
        loop {
            let opening = call.clone();
            let (file, target) = blocking(move || open_file(&opening)).await?;
            while !blocking_here(|| try_lock(&file))? {
                tokio::time::sleep(LOCK_POLL).await;
            }
            // Whoever had the lock may have rotated or replaced the file.
            let (opened, named) = blocking_here(|| (file.metadata(), target.metadata()));
            let inode = opened?.ino();
            if named.is_ok_and(|named| named.ino() == inode) {
                let (call, target) = (call.clone(), target.display().to_string());
                return Ok(Locked { call, data, file, target, _turn: turn });
            }
        }
    }

    fn queue(&self, path: PathBuf) -> Arc<Mutex<()>> {
        let mut queues = self.0.lock();
        queues.get(&path).and_then(Weak::upgrade).unwrap_or_else(|| {
            queues.retain(|_, queue| queue.strong_count() > 0);
            let queue = Arc::default();
            queues.insert(path, Arc::downgrade(&queue));
            queue
        })
    }
}

/// Opens or durably creates the call's file, and gives the one path that all runs know it by.
fn open_file(call: &FileCall) -> io::Result<(File, PathBuf)> {
    let folder = Folder::create(call)?;
    let file =
        folder.open_file(&call.path, OpenOptions::new().read(true).append(true).create(true))?;
    let path = folder.follow(&call.path)?;
    if file.metadata()?.len() == 0 {
        folder.sync_entry(&path)?;
    }
    Ok((file, call.grant.path.canonicalize()?.join(path)))
}

fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// What an append's intent says about it. This is stored.
#[derive(Serialize, Deserialize)]
struct Witness {
    /// With `born`, tells the file from another that has taken its name.
    inode: u64,
    born: Option<SystemTime>,
    offset: u64,
    length: u64,
    data: Digest,
}

/// Shared with the blocking pool, so the lock outlives a write whose future was dropped.
struct Append(Arc<Locked>);

struct Locked {
    call: FileCall,
    data: Bytes,
    file: File,
    target: String,
    _turn: OwnedMutexGuard<()>,
}

#[async_trait]
impl Channel for Append {
    fn target(&self) -> Option<String> {
        Some(self.0.target.clone())
    }

    async fn examine(&mut self, effect: &Effect) -> Finding {
        let (locked, effect) = (self.0.clone(), effect.clone());
        finding(blocking(move || locked.examine(&effect)).await)
    }

    async fn prepare(&mut self) -> Result<Option<String>, Refusal> {
        blocking_here(|| self.0.witness()).map(Some).map_err(|error| refusal(&self.0.call, &error))
    }

    async fn send(&mut self) -> Sent {
        let locked = self.0.clone();
        let sent = blocking(move || locked.append()).await;
        sent.unwrap_or_else(|error| Sent::Lost(format!("the append failed midway: {error}")))
    }
}

impl Locked {
    fn witness(&self) -> io::Result<String> {
        let file = self.file.metadata()?;
        Ok(serde_json::to_string(&Witness {
            inode: file.ino(),
            born: file.created().ok(),
            offset: file.len(),
            length: self.data.len() as u64,
            data: Digest::of(&self.data),
        })?)
    }

    /// An error means that some or all of the data may be in the file.
    fn append(&self) -> io::Result<Sent> {
        let offset = self.file.metadata()?.len();
        let sent = match (&self.file).write_all(&self.data) {
            Ok(()) => Sent::done(Head::Done, Bytes::new()),
            Err(error) => {
                self.file.set_len(offset)?;
                Sent::Never(refusal(&self.call, &error))
            }
        };
        self.file.sync_data().map(|()| sent)
    }

    fn examine(&self, effect: &Effect) -> io::Result<Finding> {
        let changed =
            || Ok(Finding::Unknown("something else has changed the file since".to_owned()));
        let Some(witness) = &effect.witness else { return changed() };
        let witness: Witness = serde_json::from_str(witness)?;
        let file = self.file.metadata()?;
        if (file.ino(), file.created().ok()) != (witness.inode, witness.born)
            || file.len() < witness.offset
        {
            return changed();
        }

        let mut found = vec![0; witness.length.min(file.len() - witness.offset) as usize];
        self.file.read_exact_at(&mut found, witness.offset)?;
        if Digest::of(&found) != witness.data {
            if found.is_empty() {
                return Ok(Finding::Absent);
            }
            // A torn append is finished, if all of its data is at hand.
            let whole = effect
                .body
                .iter()
                .chain([&self.data])
                .find(|data| Digest::of(data) == witness.data);
            let Some(rest) = whole.and_then(|data| data.strip_prefix(&found[..])) else {
                return changed();
            };
            (&self.file).write_all(rest)?;
        }
        self.file.sync_data().map(|()| Finding::Landed)
    }
}
