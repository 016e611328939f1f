//! Compiles components in a helper process, since a small file can cost any amount of time and
//! memory.

use std::time::Duration;

use stepwell_rules::base::caps::HostCaps;

use super::engine::Layout;
use super::{LoadError, flaw};
use crate::helper::{self, Helper, HelperError, Job, Queue};

pub const JOB: &str = "compile";

/// A component of this size takes long enough to be worth a word.
const SLOW_BYTES: usize = 2 << 20;

fn job(caps: HostCaps) -> Job {
    Job {
        name: JOB,
        what: "compiling it",
        time: caps.compile_time,
        memory: caps.compile_memory,
        caps,
    }
}

pub struct Compiler {
    helper: Helper,
    job: Job,
    layout: Layout,
    queue: Queue,
}

impl Compiler {
    pub fn new(helper: &Helper, caps: HostCaps, layout: Layout) -> Self {
        // Each job uses every core. A component that holds no interpreter needs only the brief
        // turn.
        let queue = Queue::new(2, 1, Duration::from_secs(10));
        Self { helper: helper.clone(), job: job(caps), layout, queue }
    }

    /// Gives the machine code of a component, or of the module that is the script engine.
    pub async fn compile(&self, component: &[u8], is_module: bool) -> Result<Vec<u8>, LoadError> {
        if is_module {
            tracing::info!("compiling the script engine, once; this takes a few seconds");
        } else {
            flaw::check_header(component).map_err(LoadError::Invalid)?;
        }
        if component.len() >= SLOW_BYTES {
            tracing::info!(
                "compiling a plugin of {} MB, once; this takes a while",
                component.len().div_ceil(1_000_000)
            );
        }
        let inputs = [&[self.layout as u8], component];
        self.queue.run(|| self.job.run(&self.helper, &inputs)).await.map_err(|error| match error {
            HelperError::Objection(why) => LoadError::Invalid(why),
            HelperError::OverCap(_) | HelperError::Crash(..) => {
                LoadError::Invalid(format!("is refused: {error}"))
            }
            HelperError::Shortage(shortage) => LoadError::Shortage(shortage),
            HelperError::Unavailable(_) => LoadError::Unavailable(error.into()),
        })
    }
}

/// The main function of the helper.
pub fn serve() -> ! {
    // Left to start them itself, the compiler would panic on a machine that is short of threads.
    let has_threads = rayon_core::ThreadPoolBuilder::new().build_global().is_ok();
    if has_threads {
        // They must have started before the helper's memory is limited.
        rayon_core::broadcast(|_| ());
    }
    let caps = helper::parents_caps();
    job(caps).serve(|[layout, component]| {
        let layout = if layout == [Layout::Sparse as u8] { Layout::Sparse } else { Layout::Dense };
        wasmtime::Engine::new(layout.config(&caps).parallel_compilation(has_threads))
            .and_then(|engine| match wasmparser::Parser::is_core_wasm(&component) {
                true => engine.precompile_module(&component),
                false => engine.precompile_component(&component),
            })
            .map_err(|error| flaw::explain(&component, &error))
    })
}
