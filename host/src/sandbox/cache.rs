//! Keeps machine code on the local disk.
//!
//! wasmtime runs what it deserialises without looking. So the cache is used only if nobody else can
//! write to it, and each file ends with a checksum. A cache that fails is no error, only slow.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;
use tokio::task::spawn_blocking;
use wasmtime::Engine;
use wasmtime::component::Component;

use super::{LoadError, trap};
use crate::base::{Digest, folders};

const CHECKSUM_BYTES: u64 = size_of::<Digest>() as u64;

#[derive(Clone)]
pub struct Cache {
    engine: Engine,
    /// Particular to this engine's version, settings and processor.
    folder: Option<PathBuf>,
}

impl Cache {
    pub fn open(engine: Engine) -> Self {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        let folder =
            folders::cache().map(|cache| cache.join(format!("compiled/{:016x}", hasher.finish())));
        Self { engine, folder }
    }

    pub async fn get(&self, hash: Digest) -> Option<Component> {
        let cache = self.clone();
        spawn_blocking(move || cache.read(hash)).await.ok()?
    }

    /// A private file for the compiler to write to, in the cache if that can be used.
    pub fn new_file(&self) -> Result<NamedTempFile> {
        let in_cache = || {
            let folder = self.folder.as_ref().context("this user has no cache folder")?;
            folders::create_private(folder)?;
            ensure!(is_private(folder), "others can write to {}", folder.display());
            Ok(NamedTempFile::new_in(folder)?)
        };
        in_cache().or_else(|error: anyhow::Error| {
            tracing::warn!("compiled code is not cached, so every start is slow: {error:#}");
            NamedTempFile::new()
                .context("there is no folder to put compiled code in; set STEPWELL_CACHE_DIR")
        })
    }

    /// Loads what the compiler has written to a new file, and keeps it if the file is in the cache.
    pub async fn put(&self, hash: Digest, mut file: NamedTempFile) -> Result<Component, LoadError> {
        let cache = self.clone();
        let put = move || {
            let checksum = checksum(hash, file.reopen()?)?;
            file.write_all(&checksum.0)?;
            let component = cache.load(file.path());
            if let Some(folder) = cache.folder.filter(|folder| file.path().starts_with(folder)) {
                file.persist(folder.join(hash.to_string())).ok();
            }
            anyhow::Ok(component)
        };
        let loaded = spawn_blocking(put).await.map_err(anyhow::Error::from).flatten();
        let loaded = loaded.context("cannot keep compiled code").map_err(LoadError::Unavailable)?;
        loaded.map_err(|error| {
            LoadError::Invalid(format!("is too large for the sandbox: {}", trap::brief(&error)))
        })
    }

    fn read(&self, hash: Digest) -> Option<Component> {
        let path = self.folder.as_ref().filter(|folder| is_private(folder))?.join(hash.to_string());
        let mut file = File::open(&path).ok().filter(|_| is_private(&path))?;
        let code_bytes = file.metadata().ok()?.len().checked_sub(CHECKSUM_BYTES)?;
        let (found, mut stored) = (checksum(hash, (&file).take(code_bytes)).ok()?, Digest([0; _]));
        file.read_exact(&mut stored.0).ok()?;
        (found == stored).then(|| self.load(&path).ok())?
    }

    /// Maps the file, so that only code which runs takes memory. A `noexec` mount forbids that.
    #[allow(unsafe_code)]
    fn load(&self, path: &Path) -> wasmtime::Result<Component> {
        // SAFETY: only this user can have written the file. It is new from the compiler, or its
        // checksum shows that it is all that the compiler made of this plugin. A file in the cache
        // is replaced or removed, but never changed.
        unsafe {
            Component::deserialize_file(&self.engine, path)
                .or_else(|_| Component::deserialize(&self.engine, fs::read(path)?))
        }
    }
}

fn checksum(plugin: Digest, code: impl Read) -> io::Result<Digest> {
    Digest::of_stream(plugin.0.chain(code))
}

fn is_private(path: &Path) -> bool {
    let user = rustix::process::geteuid().as_raw();
    fs::metadata(path).is_ok_and(|file| file.uid() == user && file.mode() & 0o022 == 0)
}
