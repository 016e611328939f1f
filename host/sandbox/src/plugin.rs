//! A component, a script or a server's tool list, whose steps the host can run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use stepwell_rules::base::caps::{Cap, Caps, HostCaps};
use stepwell_rules::base::{Digest, Json, Timestamp, text};
use stepwell_rules::plan::ToolList;
use stepwell_rules::plan::{Catalogue, Export, Schema};
use stepwell_rules::run::{Attempt, Launch, RunId};
use wasmtime::component::{Component, InstancePre, Linker};

use super::bindings::{PluginIndices, steps};
use super::foreign::Foreign;
use super::guest::Guest;
use super::memory::OutOfMemory;
use super::share::{InstancePermit, Share};
use super::{LoadError, engine, outline, trap};
use crate::Gate;
use crate::instance::Setting;
use crate::memory::shortage_behind;
use crate::script::Script;
use crate::server_tool;

/// Fuel does not end a WASI sleep.
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(30);

/// A plugin that is ready to be instantiated.
pub struct Plugin {
    pub(super) body: Body,
    pub catalogue: Arc<Catalogue>,
    /// How many one instance takes.
    units: u32,
}

pub(super) enum Body {
    Component(Linked),
    Script(Script),
    /// The tools of an MCP server.
    Server,
}

/// A component whose imports are resolved.
pub(super) struct Linked {
    pub pre: InstancePre<Guest>,
    pub entry: Entry,
    pub host_caps: Arc<HostCaps>,
}

/// How its steps are called.
pub(super) enum Entry {
    Steps(PluginIndices),
    Foreign(Foreign),
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PluginKind {
    /// It exports the steps of `plugin.wit`.
    Plugin,
    /// It knows nothing of Stepwell.
    Component,
    /// It is TypeScript or JavaScript.
    Script,
    /// It is the tool list of an MCP server.
    Server,
}

impl Plugin {
    /// Links a component and finds its steps.
    pub(super) async fn new(
        linker: &Linker<Guest>,
        share: &Share,
        host_caps: Arc<HostCaps>,
        component: &Component,
        hash: Digest,
    ) -> Result<Self, LoadError> {
        let (engine, shape) = (component.engine(), component.component_type());
        let contract = shape
            .exports(engine)
            .map(|(name, _)| name)
            .find(|name| name.starts_with(outline::CONTRACT));
        let mut missing: Vec<_> = outline::imports(component)
            .into_iter()
            .filter(|import| !import.provided)
            .map(|import| import.name)
            .collect();
        if let Some(objection) = contract
            .into_iter()
            .chain(missing.iter().map(String::as_str))
            .find_map(outline::other_version)
        {
            return Err(objection.into());
        }
        if !missing.is_empty() {
            missing.truncate(10);
            let missing = missing.join("`, `");
            return Err(format!("needs an import that stepwell lacks: `{missing}`").into());
        }
        let pre = linker.instantiate_pre(component);
        let pre = pre.map_err(|error| {
            format!("needs an import that stepwell lacks: {}", trap::brief(&error))
        })?;
        let units = engine::units_for(component, &host_caps)
            .map_err(|over| format!("is refused: {over}"))?;

        let (entry, exports) = if contract.is_some() {
            let indices = PluginIndices::new(&pre).map_err(|error| {
                format!(
                    "does not export its steps as plugin.wit defines them: {}",
                    trap::brief(&error)
                )
            })?;

            let _permit = share.reserve(units).await;
            let steps =
                tokio::time::timeout(DESCRIBE_TIMEOUT, describe(&pre, &indices, &host_caps)).await;
            (
                Entry::Steps(indices),
                exports_of(
                    steps.map_err(|_| "did not list its steps in time".to_owned())??,
                    host_caps.schema,
                )?,
            )
        } else {
            let (foreign, exports) = Foreign::survey(&pre, &host_caps)?;
            (Entry::Foreign(foreign), exports)
        };
        let catalogue = Arc::new(Catalogue { plugin: hash, is_script: false, exports });
        Ok(Self { body: Body::Component(Linked { pre, entry, host_caps }), catalogue, units })
    }

    pub(super) fn of_script(
        script: Script,
        steps: Vec<steps::StepInfo>,
        hash: Digest,
    ) -> Result<Self, LoadError> {
        let exports = exports_of(steps, script.host_caps.schema)?;
        let catalogue = Arc::new(Catalogue { plugin: hash, is_script: true, exports });
        Ok(Self { body: Body::Script(script), catalogue, units: 1 })
    }

    pub(super) fn of_server(tools: &ToolList, hash: Digest) -> Self {
        Self { body: Body::Server, catalogue: tools.catalogue(hash).into(), units: 0 }
    }

    pub fn kind(&self) -> PluginKind {
        match self.body {
            Body::Component(Linked { entry: Entry::Steps(_), .. }) => PluginKind::Plugin,
            Body::Component(_) => PluginKind::Component,
            Body::Script(_) => PluginKind::Script,
            Body::Server => PluginKind::Server,
        }
    }

    /// Attempts a round of a step. An error means that nothing can be recorded.
    pub async fn attempt(
        &self,
        share: &Share,
        run: RunId,
        launch: &Launch,
        gate: impl Gate,
    ) -> anyhow::Result<Attempt> {
        match &self.body {
            Body::Component(linked) => linked.attempt(share, run, launch, gate).await,
            // Boxed, so that a component's round does not carry this large future.
            Body::Script(script) => Box::pin(script.attempt(share, run, launch, gate)).await,
            Body::Server => Box::pin(server_tool::attempt(&self.catalogue, launch, gate)).await,
        }
    }

    /// Waits for room for one instance. Hold the result while an attempt runs.
    pub async fn reserve<'a>(&self, share: &'a Share) -> InstancePermit<'a> {
        share.reserve(self.units).await
    }
}

async fn describe(
    pre: &InstancePre<Guest>,
    indices: &PluginIndices,
    host_caps: &Arc<HostCaps>,
) -> Result<Vec<steps::StepInfo>, LoadError> {
    let (memory, mut caps) = (host_caps.describe_memory, Caps::DEFAULT);
    caps.host_call_bytes.amount = host_caps.catalogue_bytes();
    let setting = Setting {
        clock: Timestamp(0),
        seed: Digest([0; 32]),
        is_first: true,
        memory: memory.amount as u64,
        host_caps: host_caps.clone(),
        caps,
        toolbox: None,
    };
    let described = async {
        // Nobody listens to this guest, so an effect traps.
        let (mut store, _) = Guest::store(pre.engine(), setting)?;
        let instance = pre.instantiate_async(&mut store).await?;
        indices.load(&mut store, &instance)?.stepwell_plugin_steps().call_describe(&mut store).await
    };
    described.await.map_err(|error| match shortage_behind(&error) {
        Some(shortage) => LoadError::Shortage(shortage),
        None if error.is::<OutOfMemory>() => {
            format!("is refused: {}", memory.passed_by("listing its steps")).into()
        }
        None => {
            let trouble = trap::explain(&error, None, &caps, host_caps, Default::default());
            format!("failed while listing its steps: {}", trouble.message).into()
        }
    })
}

fn exports_of(
    steps: Vec<steps::StepInfo>,
    schema_cap: Cap,
) -> Result<BTreeMap<String, Export>, String> {
    let mut exports = BTreeMap::new();
    for steps::StepInfo { name, summary, input_schema, output_schema } in steps {
        let shown = text::escape(&text::clip(&name, 200)).into_owned();
        if shown != name {
            return Err(format!("has a step whose name is too long or not printable: `{shown}`"));
        }
        let schema = |source: Option<String>| {
            let parse =
                |text: String| Json::parse_within(&text, schema_cap, Caps::DEFAULT.json_depth);
            match source.map(parse).transpose() {
                Ok(json) => Ok(Schema::new(json.as_ref())),
                Err(why) => Err(format!("has a schema for `{name}` that is refused: {why}")),
            }
        };
        let export = Export {
            summary,
            input: schema(input_schema)?,
            output: schema(output_schema)?,
            ..Export::default()
        };
        if exports.insert(name, export).is_some() {
            return Err(format!("has two steps named `{shown}`"));
        }
    }
    Ok(exports)
}
