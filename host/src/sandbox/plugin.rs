//! A component that is known to be a plugin.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use wasmtime::component::Component;

use super::bindings::{PluginPre, steps};
use super::guest::Guest;
use super::{Sandbox, engine};
use crate::base::{Digest, Json, Timestamp, caps, text};
use crate::plan::{Catalogue, Export, Schema};

const INTERFACE: &str = "stepwell:plugin/steps@0.1";
/// `describe` serves steps of any `memory`, so it gets more than the default.
const DESCRIBE_MEMORY: u64 = 1 << 30;
/// Fuel does not end a WASI sleep.
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(30);

/// A plugin that is ready to be instantiated.
pub struct Plugin {
    pub(super) pre: PluginPre<Guest>,
    pub catalogue: Arc<Catalogue>,
    seats: Seats,
}

/// The engine's pool, and how much of it one instance takes.
struct Seats(Arc<Semaphore>, u32);

impl Seats {
    async fn take(&self) -> Option<SemaphorePermit<'_>> {
        self.0.acquire_many(self.1).await.ok()
    }
}

impl Plugin {
    /// Links a component and asks it for its steps. The error follows the file's name in a sentence.
    pub(super) async fn new(
        sandbox: &Sandbox,
        component: &Component,
        hash: Digest,
    ) -> Result<Self, String> {
        let brief = |error: wasmtime::Error| text::clip(&format!("{error:#}"), 400).into_owned();
        let linked = sandbox.linker.instantiate_pre(component);
        let linked = linked
            .map_err(|error| format!("needs an import that stepwell lacks: {}", brief(error)))?;
        let pre = PluginPre::new(linked).map_err(|error| {
            format!("does not export `{INTERFACE}` as stepwell defines it: {}", brief(error))
        })?;
        let seats = Seats(sandbox.seats.clone(), engine::seats_for(component));
        let seat = seats.take().await;
        let steps = match tokio::time::timeout(DESCRIBE_TIMEOUT, describe(&pre)).await {
            Ok(Ok(steps)) => steps,
            Ok(Err(error)) => {
                return Err(format!("failed while listing its steps: {}", error.root_cause()));
            }
            Err(_) => return Err("did not list its steps in time".to_owned()),
        };
        drop(seat);
        let catalogue = Arc::new(Catalogue { plugin: hash, exports: exports_of(steps)? });
        Ok(Self { pre, catalogue, seats })
    }

    /// Waits for room for one instance. Hold the result while an attempt runs.
    pub async fn seat(&self) -> impl Send + '_ {
        self.seats.take().await
    }
}

async fn describe(pre: &PluginPre<Guest>) -> wasmtime::Result<Vec<steps::StepInfo>> {
    // Nobody listens to this guest, so an effect traps.
    let (mut store, _) =
        Guest::store(pre.engine(), Timestamp(0), Digest([0; 32]), DESCRIBE_MEMORY)?;
    let instance = pre.instantiate_async(&mut store).await?;
    instance.stepwell_plugin_steps().call_describe(&mut store).await
}

fn exports_of(steps: Vec<steps::StepInfo>) -> Result<BTreeMap<String, Export>, String> {
    let mut exports = BTreeMap::new();
    for steps::StepInfo { name, summary, input_schema, output_schema } in steps {
        let shown = text::escape(&text::clip(&name, 200)).into_owned();
        if shown != name {
            return Err(format!("has a step whose name is too long or not printable: `{shown}`"));
        }
        let schema = |source: Option<String>| {
            let parse = |text: String| {
                caps::SCHEMA.check("it", text.len())?;
                Json::parse(&text)
            };
            match source.map(parse).transpose() {
                Ok(json) => Ok(Schema::new(json.as_ref())),
                Err(why) => Err(format!("has a schema for `{name}` that is refused: {why}")),
            }
        };
        let export =
            Export { summary, input: schema(input_schema)?, output: schema(output_schema)? };
        if exports.insert(name, export).is_some() {
            return Err(format!("has two steps named `{shown}`"));
        }
    }
    Ok(exports)
}
