//! Runs plugins in wasmtime. A guest's only way out is the ledger's gate.

mod bindings;
mod cache;
mod guest;
mod imports;
mod memory;
mod plugin;
mod round;
mod trap;
mod wasi;

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use wasmtime::component::{HasSelf, Linker};
use wasmtime::{Config, Engine};

use self::cache::Cache;
use self::guest::Guest;
pub use self::plugin::Plugin;
use crate::base::Digest;

/// Bounds the memory of a worker that meets ever new plugins.
const LOADED_PLUGINS: usize = 64;
/// Deep enough to reach the step's own code from inside the panic machinery.
const BACKTRACE_FRAMES: NonZeroUsize = NonZeroUsize::new(40).unwrap();

/// The engine, with the plugins that it has loaded.
pub struct Sandbox {
    linker: Linker<Guest>,
    cache: Cache,
    plugins: Mutex<HashMap<Digest, Arc<OnceCell<Arc<Plugin>>>>>,
}

/// Why a plugin could not be loaded.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// Its bytes could not be had.
    #[error(transparent)]
    Unavailable(anyhow::Error),
    /// Its bytes are no plugin. The text follows the file's name in a sentence.
    #[error("{0}")]
    Invalid(String),
}

impl Sandbox {
    pub fn new() -> Result<Self> {
        let mut config = Config::new();
        config
            .consume_fuel(true)
            .cranelift_nan_canonicalization(true)
            .relaxed_simd_deterministic(true)
            .wasm_backtrace_max_frames(Some(BACKTRACE_FRAMES));
        let engine = Engine::new(&config)?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        bindings::Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
        Ok(Self { linker, cache: Cache::open(engine), plugins: Mutex::default() })
    }

    /// Gives the plugin with this hash. `bytes` is awaited only if it has to be compiled.
    pub async fn load(
        &self,
        hash: Digest,
        bytes: impl Future<Output = Result<Bytes>>,
    ) -> Result<Arc<Plugin>, LoadError> {
        let load = || async {
            let component = match self.cache.get(hash).await {
                Some(component) => component,
                None => {
                    let bytes = bytes.await.map_err(LoadError::Unavailable)?;
                    self.cache.compile(hash, bytes).await.map_err(LoadError::Invalid)?
                }
            };
            Plugin::new(&self.linker, &component, hash)
                .await
                .map(Arc::new)
                .map_err(LoadError::Invalid)
        };
        self.slot(hash).get_or_try_init(load).await.cloned()
    }

    fn slot(&self, hash: Digest) -> Arc<OnceCell<Arc<Plugin>>> {
        let mut plugins = self.plugins.lock();
        if plugins.len() >= LOADED_PLUGINS && !plugins.contains_key(&hash) {
            // A round keeps its own plugin alive, and the rest come back from the disk cache.
            plugins.clear();
        }
        plugins.entry(hash).or_default().clone()
    }
}
