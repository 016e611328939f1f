//! The engine, and loading plugins into it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use parking_lot::Mutex;
use stepwell_rules::base::Digest;
use stepwell_rules::base::caps::HostCaps;
use stepwell_rules::plan::ToolList;
use tokio::sync::OnceCell;
use wasmtime::component::{Component, HasSelf, Linker};

use crate::cache::{Cache, Code};
use crate::compile::Compiler;
use crate::guest::Guest;
use crate::helper::Helper;
use crate::outline::{self, Import};
use crate::plugin::Plugin;
use crate::share::{InstancePool, Share};
use crate::std_imports;
use crate::{LoadError, SchemaChecker, bindings, engine, script, wasi};

/// Bounds the memory of a worker that meets ever new plugins.
const LOADED_PLUGINS: usize = 64;

/// The engine, with the plugins that it has loaded.
pub struct Sandbox {
    pub(super) linker: Linker<Guest>,
    pub(super) caps: Arc<HostCaps>,
    compiler: Compiler,
    pub schemas: Arc<SchemaChecker>,
    pool: Arc<InstancePool>,
    pub(super) cache: Cache,
    pub(super) script_engines: script::Engines,
    plugins: Mutex<HashMap<Digest, Arc<OnceCell<Arc<Plugin>>>>>,
}

impl Sandbox {
    /// A sandbox for a process that executes up to `concurrency` runs at once.
    /// Compiled code is kept in the folder `cache`.
    pub fn new(
        concurrency: u16,
        caps: HostCaps,
        helper: &Helper,
        cache: Option<&Path>,
    ) -> Result<Self> {
        let pool = Arc::new(InstancePool::new(concurrency));
        let (engine, layout) = engine::new(pool.total, concurrency, &caps)?;
        let mut linker = Linker::new(&engine);
        wasi::add_to_linker(&mut linker)?;
        std_imports::add_to_linker(&mut linker)?;
        bindings::Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
        Ok(Self {
            linker,
            caps: caps.into(),
            compiler: Compiler::new(helper, caps, layout),
            schemas: SchemaChecker::new(helper, caps).into(),
            pool,
            cache: Cache::open(engine, cache),
            script_engines: Default::default(),
            plugins: Mutex::default(),
        })
    }

    /// The share of a run that is about to execute.
    pub fn share(&self) -> Share {
        Share::new(self.pool.clone(), self.schemas.clone())
    }

    /// Gives the plugin with this hash. `bytes` is awaited only if it has to be compiled.
    pub async fn load(
        &self,
        hash: Digest,
        bytes: impl Future<Output = Result<Bytes>>,
    ) -> Result<Arc<Plugin>, LoadError> {
        let load = || async {
            if let Some(component) = self.cache.get(hash).await {
                return self.link(&component, hash).await;
            }
            let bytes = bytes.await.map_err(LoadError::Unavailable)?;
            if let Some(tools) = ToolList::from_bytes(&bytes) {
                return Ok(Plugin::of_server(&tools, hash).into());
            }
            match script::is_bundle(&bytes) {
                true => self.load_script(&bytes, hash).await.map(Arc::new),
                false => self.link(&self.compile(hash, &bytes).await?, hash).await,
            }
        };
        self.slot(hash).get_or_try_init(|| Box::pin(load())).await.cloned()
    }

    /// Loads a plugin with no helper process, and so with no cap on compiling it.
    pub async fn load_trusted(&self, bytes: &[u8]) -> Result<Arc<Plugin>> {
        let (hash, component) = (Digest::of(bytes), Component::new(self.linker.engine(), bytes)?);
        Ok(self.slot(hash).get_or_try_init(|| self.link(&component, hash)).await?.clone())
    }

    async fn link(&self, component: &Component, hash: Digest) -> Result<Arc<Plugin>, LoadError> {
        Plugin::new(&self.linker, &self.share(), self.caps.clone(), component, hash)
            .await
            .map(Arc::new)
    }

    /// What a component imports, whether or not it can be loaded.
    pub async fn imports(&self, bytes: Bytes) -> Result<Vec<Import>, LoadError> {
        let hash = Digest::of(&bytes);
        Ok(match self.cache.get(hash).await {
            Some(component) => outline::imports(&component),
            None if script::is_bundle(&bytes) => Vec::new(),
            None => outline::imports(&self.compile(hash, &bytes).await?),
        })
    }

    pub(super) async fn compile<C: Code>(&self, hash: Digest, wasm: &[u8]) -> Result<C, LoadError> {
        self.cache.put(hash, self.compiler.compile(wasm, C::IS_MODULE).await?).await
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
