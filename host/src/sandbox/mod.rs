//! Runs plugins in wasmtime. A guest's only way out is the ledger's gate.

mod bindings;
mod cache;
pub mod compile;
mod contract;
mod engine;
mod flaw;
mod foreign;
mod guest;
mod imports;
mod memory;
mod meter;
mod outline;
mod plugin;
pub mod referee;
mod round;
mod share;
mod trap;
mod turns;
mod wasi;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use wasmtime::component::{Component, HasSelf, Linker};

use self::cache::Cache;
use self::engine::Layout;
use self::guest::Guest;
pub use self::outline::Import;
pub use self::plugin::{Kind, Plugin};
use self::share::Seats;
pub use self::share::Share;
pub use self::trap::short_of;
use crate::base::Digest;
use crate::base::shortage::Shortage;

/// Bounds the memory of a worker that meets ever new plugins.
const LOADED_PLUGINS: usize = 64;

/// The engine, with the plugins that it has loaded.
pub struct Sandbox {
    linker: Linker<Guest>,
    layout: Layout,
    seats: Arc<Seats>,
    cache: Cache,
    plugins: Mutex<HashMap<Digest, Arc<OnceCell<Arc<Plugin>>>>>,
}

/// Why a plugin could not be loaded.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// Its bytes could not be had, or this machine could not compile anything.
    #[error(transparent)]
    Unavailable(anyhow::Error),
    /// Like the next, this follows the file's name in a sentence.
    #[error("cannot be loaded for now: {0}")]
    Shortage(Shortage),
    /// Its bytes are no plugin. The text follows the file's name in a sentence.
    #[error("{0}")]
    Invalid(String),
}

impl From<String> for LoadError {
    fn from(flaw: String) -> Self {
        Self::Invalid(flaw)
    }
}

impl Sandbox {
    /// A sandbox for a process that executes up to `concurrency` runs at once.
    pub fn new(concurrency: u16) -> Result<Self> {
        let seats = Arc::new(Seats::new(concurrency));
        let (engine, layout) = engine::new(seats.total)?;
        let mut linker = Linker::new(&engine);
        wasi::add_to_linker(&mut linker)?;
        bindings::Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
        Ok(Self { linker, layout, seats, cache: Cache::open(engine), plugins: Mutex::default() })
    }

    /// The share of a run that is about to execute.
    pub fn share(&self) -> Share {
        Share::new(self.seats.clone())
    }

    /// Gives the plugin with this hash. `bytes` is awaited only if it has to be compiled.
    pub async fn load(
        &self,
        hash: Digest,
        bytes: impl Future<Output = Result<Bytes>>,
    ) -> Result<Arc<Plugin>, LoadError> {
        let load = || async {
            let component = self.component(hash, bytes).await?;
            Plugin::new(self, &component, hash).await.map(Arc::new)
        };
        self.slot(hash).get_or_try_init(|| Box::pin(load())).await.cloned()
    }

    /// Loads a plugin with no helper process, which a test's executable cannot be.
    #[cfg(test)]
    pub async fn load_trusted(&self, bytes: &[u8]) -> Arc<Plugin> {
        let (hash, component) =
            (Digest::of(bytes), Component::new(self.linker.engine(), bytes).unwrap());
        let plugin = Arc::new(Plugin::new(self, &component, hash).await.unwrap());
        self.slot(hash).get_or_init(|| async { plugin }).await.clone()
    }

    /// What a component imports, whether or not it can be loaded.
    pub async fn imports(&self, bytes: Bytes) -> Result<Vec<Import>, LoadError> {
        Ok(outline::imports(&self.component(Digest::of(&bytes), async { Ok(bytes) }).await?))
    }

    async fn component(
        &self,
        hash: Digest,
        bytes: impl Future<Output = Result<Bytes>>,
    ) -> Result<Component, LoadError> {
        if let Some(component) = self.cache.get(hash).await {
            return Ok(component);
        }
        let bytes = bytes.await.map_err(LoadError::Unavailable)?;
        self.cache.put(hash, compile::compile(self.layout, &bytes).await?).await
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
