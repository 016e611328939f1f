//! Compiles components in a helper process, since a small file can cost any amount of time and memory.

use std::fs::File;
use std::io::{self, Write};

use tokio::sync::Semaphore;

use super::engine::Layout;
use super::{LoadError, trap};
use crate::base::caps;
use crate::base::helper::{self, Bounds, Setback};

pub const JOB: &str = "compile";
/// Each uses every core. Two, so that one slow component does not hold up all others.
const AT_ONCE: usize = 2;
/// A component of this size takes long enough to be worth a word.
const SLOW_BYTES: usize = 2 << 20;
/// How the compiler speaks of a file that ends too early.
const CUT_SHORT: [&str; 3] = ["unexpected end", "section too large", "section range"];

pub struct Compiler {
    layout: Layout,
    turns: Semaphore,
}

fn bounds() -> Bounds {
    Bounds {
        what: "compiling it",
        time: caps::host().compile_time,
        memory: caps::host().compile_memory,
    }
}

impl Compiler {
    pub(super) fn new(layout: Layout) -> Self {
        Self { layout, turns: Semaphore::new(AT_ONCE) }
    }

    /// Writes a component's machine code to a file.
    pub(super) async fn compile(&self, component: &[u8], out: &File) -> Result<(), LoadError> {
        check_header(component).map_err(LoadError::Invalid)?;
        let _turn = self.turns.acquire().await;
        if component.len() >= SLOW_BYTES {
            tracing::info!(
                "compiling a plugin of {} MB, once; this takes a while",
                component.len().div_ceil(1_000_000)
            );
        }
        let compile = async {
            let mut command = helper::command(JOB)?;
            command.stdout(out.try_clone()?);
            bounds().run(command, &[&[self.layout as u8], component]).await
        };
        compile.await.map_err(|setback| match setback {
            Setback::Objection(why) => LoadError::Invalid(why),
            Setback::OverCap(_) | Setback::Crash(..) => {
                LoadError::Invalid(format!("is refused: {setback}"))
            }
            Setback::Unavailable(_) => LoadError::Unavailable(setback.into()),
        })
    }
}

/// The helper's whole life.
pub fn serve() -> ! {
    bounds().serve(|[layout, component]| {
        let layout = if layout == [Layout::Sparse as u8] { Layout::Sparse } else { Layout::Dense };
        let compiled = wasmtime::Engine::new(&layout.config())
            .and_then(|engine| engine.precompile_component(&component));
        let code = compiled.map_err(|error| match trap::brief(&error) {
            why if CUT_SHORT.iter().any(|sign| why.contains(sign)) => {
                format!("is cut short ({why}); copy or build it again")
            }
            why => format!(
                "is damaged, or is not a component that this engine can run ({why}); build it again"
            ),
        })?;
        io::stdout()
            .write_all(&code)
            .and_then(|()| io::stdout().flush())
            .map_err(|error| format!("cannot be cached: {error}"))
    })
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
