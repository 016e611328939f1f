//! Compiles components, and keeps the machine code on the local disk.
//!
//! wasmtime runs what it deserialises without looking. So the cache is used only if nobody else can
//! write to it, and each file starts with a checksum. A cache that fails is no error, only slow.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bytes::Bytes;
use tokio::task::spawn_blocking;
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::base::{Digest, folders, text};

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

    /// The error follows the file's name in a sentence.
    pub async fn compile(&self, hash: Digest, bytes: Bytes) -> Result<Component, String> {
        check_header(&bytes)?;
        let cache = self.clone();
        let compile = move || {
            let component = Component::from_binary(&cache.engine, &bytes).map_err(|error| {
                let why = text::clip(&format!("{error:#}"), 400).into_owned();
                format!("is damaged or cut short ({why}); build it again")
            })?;
            if let Err(error) = cache.write(hash, &component) {
                tracing::warn!("compiled code is not cached, so every start is slow: {error:#}");
            }
            Ok(component)
        };
        spawn_blocking(compile).await.map_err(|error| format!("cannot be compiled: {error}"))?
    }

    #[allow(unsafe_code)]
    fn read(&self, hash: Digest) -> Option<Component> {
        let path = self.folder.as_ref().filter(|folder| is_private(folder))?.join(hash.to_string());
        let file = fs::read(&path).ok().filter(|_| is_private(&path))?;
        let (stored, code) = file.split_first_chunk()?;
        if Digest(*stored) != checksum(hash, code) {
            return None;
        }
        // SAFETY: only this user can have written the file, and its checksum shows that it is the
        // whole of what `write` made of this plugin.
        unsafe { Component::deserialize(&self.engine, code) }.ok()
    }

    fn write(&self, hash: Digest, component: &Component) -> Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        folders::create_private(folder)?;
        anyhow::ensure!(is_private(folder), "others can write to {}", folder.display());
        let code = component.serialize()?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&checksum(hash, &code).0)?;
        file.write_all(&code)?;
        file.persist(folder.join(hash.to_string()))?;
        Ok(())
    }
}

fn checksum(plugin: Digest, code: &[u8]) -> Digest {
    Digest::of_parts([&plugin.0, code])
}

fn is_private(path: &Path) -> bool {
    let user = rustix::process::geteuid().as_raw();
    fs::metadata(path).is_ok_and(|file| file.uid() == user && file.mode() & 0o022 == 0)
}

/// Tells the usual mix-ups apart, which the compiler's own errors do not.
fn check_header(bytes: &[u8]) -> Result<(), String> {
    let what = match bytes {
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => "is a core module, not a component",
        [0, b'a', b's', b'm', ..] => return Ok(()),
        [] => "is empty",
        _ => "is not WebAssembly",
    };
    Err(format!("{what}; make a plugin with `stepwell build`"))
}
