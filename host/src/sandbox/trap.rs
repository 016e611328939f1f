//! Says why a guest stopped without returning.

use std::collections::VecDeque;

use serde_json::json;
use wasmtime::component::ResourceTableError;
use wasmtime::{Error, FrameInfo, Trap, WasmBacktrace};

use super::guest::{CALL_BYTES, MAX_HANDLES, STARTUP_FUEL};
use super::memory::OutOfMemory;
use crate::base::caps::OverCap;
use crate::base::text;
use crate::base::units::Size;
use crate::run::{Reason, Trouble};

const SHOWN_FRAMES: usize = 10;
const FRAME_BYTES: usize = 200;
const STDERR_LINES: usize = 6;

/// What a guest said last on its error channels. If it traps, that is its panic message.
#[derive(Default)]
pub struct LastWords(VecDeque<String>);

impl LastWords {
    /// A log message at the error level, which stands alone.
    pub fn logged(&mut self, message: &str) {
        self.0 = [text::clip(message, 2000).into_owned()].into();
    }

    /// A line of stderr, which goes with the few before it.
    pub fn printed(&mut self, line: &str) {
        if self.0.len() == STDERR_LINES {
            self.0.pop_front();
        }
        self.0.push_back(text::clip(line, 500).into_owned());
    }
}

/// `fuel` is the round's, or `None` if the guest was still starting up.
pub fn explain(error: &Error, fuel: Option<u64>, last_words: LastWords) -> Trouble {
    let cause = error.root_cause().to_string();
    let (reason, message) = match (error.downcast_ref::<Trap>(), fuel) {
        (Some(Trap::OutOfFuel), Some(fuel)) => {
            (Reason::OutOfFuel, format!("the round used all of its `fuel`, which is {fuel}"))
        }
        (Some(Trap::OutOfFuel), None) => (
            Reason::Limit,
            format!("the plugin used more than the cap of {STARTUP_FUEL} fuel to start"),
        ),
        _ if error.is::<OutOfMemory>() => (Reason::Memory, cause),
        _ if error.is::<OverCap>() => (Reason::Limit, cause),
        _ if matches!(error.downcast_ref(), Some(ResourceTableError::Full)) => {
            (Reason::Limit, format!("the step holds more than the cap of {MAX_HANDLES} handles"))
        }
        // wasmtime keeps this error's type to itself.
        _ if cause.starts_with("too much data is being copied") => {
            let cap = Size(CALL_BYTES as u64);
            (Reason::Limit, format!("the step handed over more than the cap of {cap} in one call"))
        }
        _ => {
            let lines: Vec<String> = last_words.0.into_iter().chain([cause]).collect();
            (Reason::Trap, lines.join("\n"))
        }
    };
    let frames = error.downcast_ref::<WasmBacktrace>().map(frames).unwrap_or_default();
    let data =
        error.downcast_ref().map(|OutOfMemory { asked, .. }| json!({ "asked": asked }).into());
    Trouble { data, ..Trouble::new(reason, message + &frames) }
}

/// A line for each frame, innermost first, from the code that panicked on.
fn frames(backtrace: &WasmBacktrace) -> String {
    let line = |frame: &FrameInfo| {
        let name = match frame.func_name() {
            Some(name) => format!("{:#}", rustc_demangle::demangle(name)),
            None => format!("function {}", frame.func_index()),
        };
        let offset = frame.module_offset().map(|at| format!(" ({at:#x})")).unwrap_or_default();
        format!("\n  at {}{offset}", text::clip(&name, FRAME_BYTES))
    };
    let lines: Vec<String> = backtrace.frames().iter().map(line).collect();
    let machinery = lines.iter().rposition(|line| line.contains("::panicking::"));
    lines.into_iter().skip(machinery.map_or(0, |last| last + 1)).take(SHOWN_FRAMES).collect()
}
