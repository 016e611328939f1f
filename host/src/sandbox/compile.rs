//! Compiles components in a helper process, since a small file can cost any amount of time and memory.

use std::time::Duration;

use super::engine::Layout;
use super::{LoadError, flaw};
use crate::base::caps;
use crate::base::helper::{Job, Queue, Setback};

pub const JOB: &str = "compile";
/// Each uses every core. A component that holds no interpreter needs only the brief turn.
static QUEUE: Queue = Queue::new(2, 1, Duration::from_secs(10));
/// A component of this size takes long enough to be worth a word.
const SLOW_BYTES: usize = 2 << 20;

fn job() -> Job {
    Job {
        name: JOB,
        what: "compiling it",
        time: caps::host().compile_time,
        memory: caps::host().compile_memory,
    }
}

/// Gives a component's machine code.
pub(super) async fn compile(layout: Layout, component: &[u8]) -> Result<Vec<u8>, LoadError> {
    flaw::check_header(component).map_err(LoadError::Invalid)?;
    if component.len() >= SLOW_BYTES {
        tracing::info!(
            "compiling a plugin of {} MB, once; this takes a while",
            component.len().div_ceil(1_000_000)
        );
    }
    let inputs = [&[layout as u8], component];
    QUEUE.run(|| job().run(&inputs)).await.map_err(|setback| match setback {
        Setback::Objection(why) => LoadError::Invalid(why),
        Setback::OverCap(_) | Setback::Crash(..) => {
            LoadError::Invalid(format!("is refused: {setback}"))
        }
        Setback::Shortage(shortage) => LoadError::Shortage(shortage),
        Setback::Unavailable(_) => LoadError::Unavailable(setback.into()),
    })
}

/// The helper's whole life.
pub fn serve() -> ! {
    // Left to start them itself, the compiler would panic on a machine that is short of threads.
    let has_threads = rayon_core::ThreadPoolBuilder::new().build_global().is_ok();
    if has_threads {
        // They must have started before the helper's memory is limited.
        rayon_core::broadcast(|_| ());
    }
    job().serve(|[layout, component]| {
        let layout = if layout == [Layout::Sparse as u8] { Layout::Sparse } else { Layout::Dense };
        wasmtime::Engine::new(layout.config().parallel_compilation(has_threads))
            .and_then(|engine| engine.precompile_component(&component))
            .map_err(|error| flaw::explain(&component, &error))
    })
}
