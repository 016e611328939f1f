//! From a script's files to its bundle, and from a bundle to a plugin.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use stepwell_rules::base::Digest;
use stepwell_rules::base::caps::Caps;
use wasmtime::{Error, InstancePre, Module};

use super::Script;
use super::bundle::{Bundle, Header, pack, unpack};
use super::instance::{self, Exchange, Instance};
use super::protocol::{Message, Parts, Reply, StepInfo};
use crate::bindings::steps;
use crate::memory::{OutOfMemory, shortage_behind};
use crate::plugin::Body;
use crate::{LoadError, Plugin, Sandbox};

// All four are made by `script/rebuild`.
// Static, since each use of a constant may put another copy into the binary.
static ENGINE: &[u8] = include_bytes!("../../script/engine.wasm");
static RUNTIME: &str = include_str!("../../script/runtime.js");
static COMPILER: &str = include_str!("../../script/compiler.js");
const VERSION: &str = include_str!("../../script/source.sha256");

/// Taking the types out of a file costs about as much as this many times what starting a plugin may.
const SURVEY_FUEL_FACTOR: u64 = 50;

/// Gives the text of a file if there is one, by its path from the script's folder.
pub type SourceFiles = Arc<dyn Fn(&str) -> anyhow::Result<Option<String>> + Send + Sync>;

/// The engines that are loaded, by their hashes. Locked while one is compiled, so that it is once.
pub type Engines = tokio::sync::Mutex<HashMap<Digest, InstancePre<Exchange>>>;

impl Sandbox {
    /// The bundle of the script whose first file is `entry`, which is made anew only if one of its
    /// files has changed.
    pub async fn bundle_script(&self, entry: &str, files: SourceFiles) -> Result<Bytes, LoadError> {
        let source = files(entry).map_err(LoadError::Unavailable)?.unwrap_or_default();
        let key = Digest::of_parts([VERSION, entry, &source].map(str::as_bytes));
        let is_same = |(name, hash): &(String, Option<Digest>)| {
            name == entry || files(name).is_ok_and(|text| text.map(Digest::of) == *hash)
        };
        if let Some(cached) = self.cache.get_bytes(key).await
            && Bundle::read(&cached).is_some_and(|it| it.header.files.iter().all(is_same))
        {
            return Ok(cached.into());
        }
        // The key must be that of the text which is built, also if the file is saved meanwhile.
        let own = entry.to_owned();
        let files =
            move |name: &str| if name == own { Ok(Some(source.clone())) } else { files(name) };
        let bundle = Bytes::from(self.build(entry, files).await?);
        let size = self.caps.component.check("the script with its engine", bundle.len());
        size.map_err(|over| format!("is refused: {over}"))?;
        self.cache.put_bytes(key, bundle.clone()).await;
        Ok(bundle)
    }

    /// Loads a script of one file with no helper process, as [`load_trusted`](Self::load_trusted) does.
    pub async fn load_trusted_script(
        &self,
        name: &str,
        source: &'static str,
    ) -> anyhow::Result<Arc<Plugin>> {
        let hash = Digest::of(ENGINE);
        if self.cache.get::<Module>(hash).await.is_none() {
            self.cache.put::<Module>(hash, self.linker.engine().precompile_module(ENGINE)?).await?;
        }
        let bundle = self.bundle_script(name, Arc::new(|_| Ok(Some(source.to_owned())))).await?;
        Ok(self.load(Digest::of(&bundle), async { Ok(bundle) }).await?)
    }

    async fn build(
        &self,
        entry: &str,
        files: impl Fn(&str) -> anyhow::Result<Option<String>> + Send + 'static,
    ) -> Result<Vec<u8>, LoadError> {
        let hash = Digest::of(ENGINE);
        let engine = self.script_engine(hash, || Some(ENGINE.to_vec())).await?;
        let share = self.share();
        let _permit = share.reserve(1).await;

        let opened = Arc::new(Mutex::new(Vec::new()));
        let (mut surveyor, noted) = (self.booted(&engine).await?, opened.clone());
        surveyor.store.data_mut().open_file = Some(Box::new(move |name| {
            let text = files(name).map_err(|error| Error::msg(format!("{error:#}")))?;
            noted.lock().push((name.to_owned(), text.as_ref().map(Digest::of)));
            Ok(text)
        }));
        let mut parts = Parts::default();
        let survey = Message::Survey { entry, compiler: parts.add(COMPILER) };
        let reply = self.ask(&mut surveyor, survey, parts).await?;
        let program = reply.parts.get(reply.program);
        drop(surveyor);

        let (mut instance, loaded) = self.with_program(&engine, &program, true).await?;
        if loaded.steps.is_empty() {
            return Err("exports no function; each `export async function` is a step"
                .to_owned()
                .into());
        }
        if !loaded.is_same_in_each_run {
            drop(instance);
            instance = self.with_program(&engine, &program, false).await?.0;
        }
        let header = Header { engine: hash, files: opened.lock().clone(), steps: loaded.steps };
        let bundle =
            Bundle { header, packed_engine: &pack(ENGINE), packed_image: &pack(instance.heap()) };
        bundle.write().map_err(|error| LoadError::Unavailable(error.into()))
    }

    async fn booted(&self, engine: &InstancePre<Exchange>) -> Result<Instance, LoadError> {
        let boot = async {
            let memory = self.caps.describe_memory.amount as u64;
            let mut instance = Instance::new(engine, memory, Caps::DEFAULT, &self.caps).await?;
            instance.boot(RUNTIME).await.map(|()| instance)
        };
        boot.await.map_err(|error| self.refusal(&error))
    }

    async fn with_program(
        &self,
        engine: &InstancePre<Exchange>,
        program: &Bytes,
        evaluates: bool,
    ) -> Result<(Instance, Reply), LoadError> {
        let (mut instance, mut parts) = (self.booted(engine).await?, Parts::default());
        let load = Message::Load { program: parts.add(program.clone()), evaluates };
        let reply = self.ask(&mut instance, load, parts).await?;
        Ok((instance, reply))
    }

    async fn ask(
        &self,
        instance: &mut Instance,
        message: Message<'_>,
        parts: Parts,
    ) -> Result<Reply, LoadError> {
        let factor = if matches!(message, Message::Survey { .. }) { SURVEY_FUEL_FACTOR } else { 1 };
        let fuel = (self.caps.start_fuel.amount as u64).saturating_mul(factor);
        instance.store.set_fuel(fuel).map_err(|error| self.refusal(&error))?;
        match instance.send(message, parts).await.map_err(|error| self.refusal(&error))? {
            Reply { refusal: Some(why), .. } => Err(format!("cannot be loaded: {why}").into()),
            reply => Ok(reply),
        }
    }

    fn refusal(&self, error: &Error) -> LoadError {
        let why = match shortage_behind(error) {
            Some(shortage) => return LoadError::Shortage(shortage),
            None if error.is::<OutOfMemory>() => {
                self.caps.describe_memory.passed_by("its top level").to_string()
            }
            None => instance::explain(error, None, &Caps::DEFAULT, &self.caps).message,
        };
        format!("cannot be loaded: {why}").into()
    }

    /// Fails if `code` is not the body of a function, for the plugin that is `std.js`.
    pub async fn check_code(&self, plugin: &Plugin, code: &str) -> Result<(), LoadError> {
        let Body::Script(script) = &plugin.body else { return Ok(()) };
        let share = self.share();
        let _permit = share.reserve(1).await;
        let instance =
            script.instantiate(self.caps.describe_memory.amount as u64, Caps::DEFAULT).await;
        let mut instance = instance.map_err(|error| self.refusal(&error))?;
        self.ask(&mut instance, Message::Check { code }, Parts::default()).await.map(drop)
    }

    pub(crate) async fn load_script(
        &self,
        bytes: &[u8],
        hash: Digest,
    ) -> Result<Plugin, LoadError> {
        let Bundle { header, packed_engine, packed_image } =
            Bundle::read(bytes).ok_or_else(damaged)?;
        let image = unpack(packed_image, self.caps.describe_memory.amount).ok_or_else(damaged)?;
        let wasm = || unpack(packed_engine, self.caps.component.amount);
        let engine = self.script_engine(header.engine, wasm).await?;
        let step = |StepInfo { name, summary, input_schema, output_schema }| steps::StepInfo {
            name,
            summary,
            input_schema,
            output_schema,
        };
        let script = Script { engine, image, host_caps: self.caps.clone() };
        Plugin::of_script(script, header.steps.into_iter().map(step).collect(), hash)
    }

    async fn script_engine(
        &self,
        hash: Digest,
        wasm: impl FnOnce() -> Option<Vec<u8>>,
    ) -> Result<InstancePre<Exchange>, LoadError> {
        let mut engines = self.script_engines.lock().await;
        if let Some(engine) = engines.get(&hash) {
            return Ok(engine.clone());
        }
        let module: Module = match self.cache.get(hash).await {
            Some(module) => module,
            None => {
                let wasm = wasm().filter(|wasm| Digest::of(wasm) == hash).ok_or_else(damaged)?;
                self.compile(hash, &wasm).await?
            }
        };
        let engine = instance::link(&module).map_err(|error| self.refusal(&error))?;
        Ok(engines.entry(hash).or_insert(engine).clone())
    }
}

fn damaged() -> LoadError {
    "is a script whose bundle is damaged".to_owned().into()
}

impl Script {
    /// An instance in which no step has begun.
    pub(super) async fn instantiate(&self, memory: u64, caps: Caps) -> wasmtime::Result<Instance> {
        let mut instance = Instance::new(&self.engine, memory, caps, &self.host_caps).await?;
        instance.heap_mut(self.image.len())?.copy_from_slice(&self.image);
        Ok(instance)
    }
}
