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
use bytes::Bytes;
use stepwell_rules::base::Digest;
use stepwell_rules::base::shortage::Shortage;
use tempfile::NamedTempFile;
use tokio::sync::oneshot;
use wasmtime::component::Component;
use wasmtime::{Engine, Module};

use super::{LoadError, trap};
use crate::folders;
use crate::memory::shortage_behind;

const CHECKSUM_BYTES: u64 = size_of::<Digest>() as u64;

/// Machine code, of a component or of a core module.
#[allow(unsafe_code)]
pub trait Code: Sized + Send + 'static {
    const IS_MODULE: bool;

    /// # Safety
    ///
    /// The file is what this program's compiler has made, and never changes.
    unsafe fn from_file(engine: &Engine, path: &Path) -> wasmtime::Result<Self>;

    /// # Safety
    ///
    /// The bytes are what this program's compiler has made.
    unsafe fn from_bytes(engine: &Engine, code: &[u8]) -> wasmtime::Result<Self>;
}

macro_rules! code {
    ($kind:ty, $is_module:literal) => {
        #[allow(unsafe_code)]
        impl Code for $kind {
            const IS_MODULE: bool = $is_module;

            unsafe fn from_file(engine: &Engine, path: &Path) -> wasmtime::Result<Self> {
                // SAFETY: the caller's promise is the one that this needs.
                unsafe { Self::deserialize_file(engine, path) }
            }

            unsafe fn from_bytes(engine: &Engine, code: &[u8]) -> wasmtime::Result<Self> {
                // SAFETY: the caller's promise is the one that this needs.
                unsafe { Self::deserialize(engine, code) }
            }
        }
    };
}

code!(Component, false);
code!(Module, true);

#[derive(Clone)]
pub struct Cache {
    engine: Engine,
    /// Particular to this engine's version, settings and processor.
    folder: Option<PathBuf>,
}

impl Cache {
    pub fn open(engine: Engine, folder: Option<&Path>) -> Self {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        let folder = folder.map(|cache| cache.join(format!("compiled/{:016x}", hasher.finish())));
        Self { engine, folder }
    }

    pub async fn get<C: Code>(&self, hash: Digest) -> Option<C> {
        let cache = self.clone();
        on_own_thread(move || cache.read(hash)).await.ok()?
    }

    /// Loads what the compiler has made, and keeps it if that can be done.
    pub async fn put<C: Code>(&self, hash: Digest, code: Vec<u8>) -> Result<C, LoadError> {
        let cache = self.clone();
        let put = move || {
            let kept = cache.write(hash, &code).inspect_err(|error| {
                tracing::warn!("compiled code is not cached, so every start is slow: {error:#}");
            });
            kept.ok().and_then(|()| cache.read(hash)).map_or_else(|| cache.load_new(&code), Ok)
        };
        on_own_thread(put).await?.map_err(|error| match shortage_behind(&error) {
            Some(shortage) => LoadError::Shortage(shortage),
            None => {
                LoadError::Invalid(format!("is too large for the sandbox: {}", trap::brief(&error)))
            }
        })
    }

    /// Gives bytes that are no machine code.
    pub async fn get_bytes(&self, key: Digest) -> Option<Vec<u8>> {
        let cache = self.clone();
        let read = move || {
            let mut bytes = fs::read(cache.private_path(key)?).ok()?;
            let stored = bytes.split_off(bytes.len().checked_sub(CHECKSUM_BYTES as usize)?);
            (checksum(key, &*bytes).ok()?.0 == *stored).then_some(bytes)
        };
        on_own_thread(read).await.ok()?
    }

    pub async fn put_bytes(&self, key: Digest, bytes: Bytes) {
        let cache = self.clone();
        on_own_thread(move || cache.write(key, &bytes)).await.ok();
    }

    fn write(&self, hash: Digest, code: &[u8]) -> Result<()> {
        let folder = self.folder.as_ref().context("there is no cache folder")?;
        let write = || {
            folders::create_private(folder)?;
            ensure!(is_private(folder), "others can write to it");
            let mut file = NamedTempFile::new_in(folder)?;
            file.as_file_mut().write_all(code)?;
            file.as_file_mut().write_all(&checksum(hash, code)?.0)?;
            file.persist(folder.join(hash.to_string()))?;
            Ok(())
        };
        write().with_context(|| folder.display().to_string())
    }

    fn private_path(&self, hash: Digest) -> Option<PathBuf> {
        let path = self.folder.as_ref().filter(|folder| is_private(folder))?.join(hash.to_string());
        is_private(&path).then_some(path)
    }

    fn read<C: Code>(&self, hash: Digest) -> Option<C> {
        let path = self.private_path(hash)?;
        let mut file = File::open(&path).ok()?;
        let code_bytes = file.metadata().ok()?.len().checked_sub(CHECKSUM_BYTES)?;
        let (found, mut stored) = (checksum(hash, (&file).take(code_bytes)).ok()?, Digest([0; _]));
        file.read_exact(&mut stored.0).ok()?;
        (found == stored).then(|| self.load(&path).ok())?
    }

    /// Maps the file, so that only code which runs takes memory. A `noexec` mount forbids that.
    #[allow(unsafe_code)]
    fn load<C: Code>(&self, path: &Path) -> wasmtime::Result<C> {
        // SAFETY: only this user can have written the file, and its checksum shows that it is all
        // that the compiler made of this plugin. It is replaced or removed, but never changed.
        unsafe {
            C::from_file(&self.engine, path)
                .or_else(|_| C::from_bytes(&self.engine, &fs::read(path)?))
        }
    }

    #[allow(unsafe_code)]
    fn load_new<C: Code>(&self, code: &[u8]) -> wasmtime::Result<C> {
        // SAFETY: it came through a pipe from this program's own compiler, which ended well.
        unsafe { C::from_bytes(&self.engine, code) }
    }
}

/// `spawn_blocking` would wait without a word if the machine has no thread to spare.
async fn on_own_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, LoadError> {
    let (sender, result) = oneshot::channel();
    let thread = std::thread::Builder::new().spawn(|| sender.send(work()).ok());
    thread.map_err(|_| LoadError::Shortage(Shortage::Threads))?;
    result.await.context("loading compiled code has crashed").map_err(LoadError::Unavailable)
}

fn checksum(plugin: Digest, code: impl Read) -> io::Result<Digest> {
    Digest::of_stream(plugin.0.chain(code))
}

fn is_private(path: &Path) -> bool {
    let user = rustix::process::geteuid().as_raw();
    fs::metadata(path).is_ok_and(|file| file.uid() == user && file.mode() & 0o022 == 0)
}
