//! Reading, listing, replacing and removing files.
//!
//! A replacement is staged beside its file before the intent is committed, and takes effect by one
//! rename. So after a crash, a staged file that is still there proves that the write did not
//! happen.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::fchown;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use cap_std::fs::{Metadata, MetadataExt, OpenOptions};
use stepwell_rules::base::Digest;
use stepwell_rules::base::caps::{Cap, OverCap};
use stepwell_rules::effect::file::{FileCall, FileOp, STAGING_PREFIX};
use stepwell_rules::effect::{FolderEntry, Head, Impact, Refusal};
use stepwell_rules::run::Effect;

use super::folder::{Folder, finding, refusal};
use super::staged::beside;
use crate::effect::channel::{Channel, Finding, Sent};
use crate::os::threads::blocking;

pub fn open(call: &FileCall, key: Digest, cap: Cap) -> Box<dyn Channel> {
    Box::new(FileChannel(Arc::new(Job { call: call.clone(), key, cap })))
}

struct FileChannel(Arc<Job>);

#[async_trait]
impl Channel for FileChannel {
    async fn examine(&mut self, effect: &Effect) -> Finding {
        let (job, witness) = (self.0.clone(), effect.witness.clone());
        finding(blocking(move || job.examine(witness.as_deref())).await)
    }

    async fn prepare(&mut self) -> Result<Option<String>, Refusal> {
        if !self.0.call.op.is_write() {
            return Ok(None);
        }
        let job = self.0.clone();
        blocking(move || job.prepare())
            .await
            .map(Some)
            .map_err(|error| refusal(&self.0.call, &error))
    }

    async fn send(&mut self) -> Sent {
        let job = self.0.clone();
        blocking(move || job.send())
            .await
            .unwrap_or_else(|error| Sent::Never(refusal(&self.0.call, &error)))
    }
}

struct Job {
    call: FileCall,
    key: Digest,
    cap: Cap,
}

impl Job {
    /// Gives the witness: what the file to remove is like, or the name of the staged file.
    fn prepare(&self) -> io::Result<String> {
        let FileOp::Write(data) = &self.call.op else {
            return Ok(identity(&Folder::open(&self.call)?.0.symlink_metadata(&self.call.path)?));
        };
        let folder = Folder::create(&self.call)?;
        let (staged, path) = self.staging(&folder)?;
        let stage = || {
            let mut file = folder.0.create(&staged)?;
            if let Ok(replaced) = folder.0.metadata(&path) {
                // Only root can give a file away, but others may still keep its group.
                let (owner, group) = (Some(replaced.uid()), Some(replaced.gid()));
                fchown(&file, owner, group).or_else(|_| fchown(&file, None, group)).ok();
                file.set_permissions(replaced.permissions())?;
            }
            file.write_all(data)?;
            file.sync_all()?;
            folder.sync_entry(&staged)
        };
        stage().inspect_err(|_| drop(folder.0.remove_file(&staged)))?;
        Ok(staged.display().to_string())
    }

    /// An error means that nothing was changed.
    fn send(&self) -> io::Result<Sent> {
        let folder = Folder::open(&self.call)?;
        let changed = match &self.call.op {
            FileOp::Read => return self.read(&folder),
            FileOp::Entries => return self.list(&folder),
            FileOp::Append(_) => return Err(ErrorKind::Unsupported.into()),
            FileOp::Remove => {
                folder.0.remove_file(&self.call.path).map(|()| self.call.path.clone())?
            }
            FileOp::Write(_) => {
                let (staged, path) = self.staging(&folder)?;
                let renamed = folder.0.rename(&staged, &folder.0, &path);
                renamed.inspect_err(|_| drop(folder.0.remove_file(&staged))).map(|()| path)?
            }
        };
        Ok(match folder.sync_entry(&changed) {
            Ok(()) => Sent::done(Head::Done, Bytes::new()),
            Err(error) => Sent::Lost(format!("the change could not be synced: {error}")),
        })
    }

    fn examine(&self, witness: Option<&str>) -> io::Result<Finding> {
        let changed = || Finding::Unknown("something else has changed the file since".to_owned());
        let Some(witness) = witness else { return Ok(changed()) };
        let (folder, path) = (Folder::open(&self.call)?, &self.call.path);
        let finding = match &self.call.op {
            FileOp::Write(_) if folder.0.try_exists(witness)? => Finding::Absent,
            FileOp::Write(data) => match self.content(&folder, data.len()) {
                Ok(content) if content == *data => Finding::Landed,
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => changed(),
            },
            _ => match folder.0.symlink_metadata(path) {
                Ok(metadata) if identity(&metadata) == witness => Finding::Absent,
                Ok(_) => changed(),
                Err(error) if error.kind() == ErrorKind::NotFound => Finding::Landed,
                Err(error) => return Err(error),
            },
        };
        if finding == Finding::Landed {
            folder.sync_entry(&folder.follow(path)?)?;
        }
        Ok(finding)
    }

    /// The staged file, and the file that it replaces.
    fn staging(&self, folder: &Folder) -> io::Result<(PathBuf, PathBuf)> {
        let path = folder.follow(&self.call.path)?;
        Ok((beside(&path, self.key), path))
    }

    /// The file's bytes, up to one more than `most`.
    fn content(&self, folder: &Folder, most: usize) -> io::Result<Vec<u8>> {
        let file = folder.open_file(&self.call.path, OpenOptions::new().read(true))?;
        let mut content = Vec::new();
        file.take(most as u64 + 1).read_to_end(&mut content)?;
        Ok(content)
    }

    fn read(&self, folder: &Folder) -> io::Result<Sent> {
        let content = self.content(folder, self.cap.amount)?;
        Ok(match self.cap.check("the file", content.len()) {
            Ok(()) => Sent::done(Head::Done, content),
            Err(over) => self.unreadable(&over),
        })
    }

    fn list(&self, folder: &Folder) -> io::Result<Sent> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for entry in folder.0.read_dir(PathBuf::from(".").join(&self.call.path))? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            // A file that has gone since it was listed is left out.
            let Ok(metadata) = entry.metadata() else { continue };
            bytes += name.len() + size_of::<FolderEntry>();
            if let Err(over) = self.cap.check("the listing", bytes) {
                return Ok(self.unreadable(&over));
            }
            if !name.starts_with(STAGING_PREFIX) {
                let size = if metadata.is_file() { metadata.len() } else { 0 };
                entries.push(FolderEntry { name, is_dir: metadata.is_dir(), size });
            }
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Sent::done(Head::Entries(entries), Bytes::new()))
    }

    fn unreadable(&self, over: &OverCap) -> Sent {
        Sent::unreadable(&format!("`{}` is there", self.call.path.display()), over, Impact::None)
    }
}

/// Differs if a file has been replaced or changed in any way.
fn identity(file: &Metadata) -> String {
    format!("{}:{}:{}.{}", file.ino(), file.size(), file.ctime(), file.ctime_nsec())
}
