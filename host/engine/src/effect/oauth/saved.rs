//! Refresh tokens that a login or a renewal has given, as files that only their user can read.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use stepwell_sandbox::folders;
use tempfile::NamedTempFile;

use crate::Settings;
use crate::effect::secrets::look_up;
use crate::os::files;

/// The refresh token in the secret with this name.
pub fn refresh_token(name: &str, settings: &Settings) -> Result<String, String> {
    let file = settings.saved_secrets.as_ref().map(|folder| folder.join(name));
    let saved =
        file.map_or(Ok(None), |file| files::read_text_if_present(&file, settings.caps.plan));
    let token = match saved.transpose() {
        Some(saved) => saved.map_err(|error| format!("{error:#}")),
        None => look_up(name, &settings.secrets),
    };
    token
        .map(|token| token.trim().to_owned())
        .map_err(|why| format!("nobody has logged in; run `stepwell login PLAN GRANT` ({why})"))
}

/// Puts a secret into the folder for secrets, and gives its file.
pub fn save_secret(name: &str, value: &str, settings: &Settings) -> anyhow::Result<PathBuf> {
    let folder = settings
        .saved_secrets
        .as_ref()
        .context("there is no folder for secrets; set STEPWELL_SECRETS_DIR")?;
    let saved = SavedToken::lock(folder, name).and_then(|file| file.replace(value));
    saved.with_context(|| format!("cannot save the secret {name} in {}", folder.display()))
}

/// The right to use and replace one refresh token. A server may take a second use of one for theft.
pub struct SavedToken {
    folder: PathBuf,
    name: String,
    _lock: File,
}

impl SavedToken {
    /// Waits for other processes.
    pub fn lock(folder: &Path, name: &str) -> io::Result<Self> {
        folders::create_private(folder).map_err(io::Error::other)?;
        let lock = File::create(folder.join(format!(".{name}.lock")))?;
        lock.lock()?;
        Ok(Self { folder: folder.to_owned(), name: name.to_owned(), _lock: lock })
    }

    /// Gives the path of its file.
    pub fn replace(&self, token: &str) -> io::Result<PathBuf> {
        let (mut staged, path) =
            (NamedTempFile::new_in(&self.folder)?, self.folder.join(&self.name));
        staged.write_all(token.as_bytes())?;
        staged.as_file().sync_all()?;
        staged.persist(&path)?;
        File::open(&self.folder)?.sync_all().map(|()| path)
    }
}
