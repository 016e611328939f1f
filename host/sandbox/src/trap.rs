//! Says why a guest stopped without returning.

use std::collections::{HashSet, VecDeque};

use serde_json::json;
use stepwell_rules::base::caps::{Caps, HostCaps, OverCap};
use stepwell_rules::base::shortage::Shortage;
use stepwell_rules::base::text;
use stepwell_rules::run::{Ending, Reason, Trouble};
use wasmtime::component::ResourceTableError;
use wasmtime::{Error, FrameInfo, Trap, WasmBacktrace};

use super::memory::OutOfMemory;

const SHOWN_FRAMES: usize = 10;
const FRAME_BYTES: usize = 200;
const STDERR_LINES: usize = 6;
/// How two errors begin whose types wasmtime keeps to itself. No guest can choose how one begins.
const COPIED_TOO_MUCH: &str = "too much data is being copied between the host and the guest";
const TOO_MANY_INSTANCES: &str = "resource limit exceeded: instance count too high";

/// What a guest said last on its error channels. If it traps, that is its panic message.
#[derive(Default)]
pub struct RecentErrors(VecDeque<String>);

impl RecentErrors {
    /// Those lines, and then the cause.
    pub fn before(self, cause: String) -> String {
        self.0.into_iter().chain([cause]).collect::<Vec<_>>().join("\n")
    }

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

/// The ending of an attempt that the machine had no room for. That may pass, and is not the step's
/// fault.
pub fn short_of(shortage: Shortage, work: &str) -> Ending {
    Ending::Retry(Trouble::new(Reason::Shortage, format!("{work} was put off: {shortage}")))
}

/// `fuel` is the round's, or `None` if the guest was still starting up.
pub fn explain(
    error: &Error,
    fuel: Option<u64>,
    caps: &Caps,
    host: &HostCaps,
    recent_errors: RecentErrors,
) -> Trouble {
    let cause = error.root_cause().to_string();
    let limit = |over: OverCap| (Reason::Limit, over.to_string());
    let (reason, message) = match (error.downcast_ref::<Trap>(), fuel) {
        (Some(Trap::OutOfFuel), Some(fuel)) => {
            (Reason::OutOfFuel, format!("the round used all of its `fuel`, which is {fuel}"))
        }
        (Some(Trap::OutOfFuel), None) => limit(host.start_fuel.passed_by("starting the plugin")),
        // Endless recursion is a fault of the step, whatever the cap.
        (Some(Trap::StackOverflow), _) => {
            (Reason::Trap, format!("call stack exhausted: {}", host.stack.passed_by("it")))
        }
        // A plugin keeps a second stack in its memory, which may be full before the host's is.
        (Some(Trap::MemoryOutOfBounds), _) if is_deep_in_recursion(error) => {
            (Reason::Trap, format!("call stack exhausted, most likely: {cause}"))
        }
        _ if error.is::<OutOfMemory>() => (Reason::Memory, cause),
        _ if error.is::<OverCap>() => (Reason::Limit, cause),
        _ if matches!(error.downcast_ref(), Some(ResourceTableError::Full)) => {
            limit(caps.handles.passed_by("the step's WASI handles"))
        }
        _ if cause.starts_with(COPIED_TOO_MUCH) => {
            let what = "what the step handed over in one call, with 40 bytes for each item that a function returns,";
            limit(caps.host_call_bytes.passed_by(what))
        }
        _ if cause.starts_with(TOO_MANY_INSTANCES) => {
            limit(host.instances.passed_by("the plugin's core instances"))
        }
        _ => (Reason::Trap, recent_errors.before(cause)),
    };
    let frames = error.downcast_ref::<WasmBacktrace>().map(frames).unwrap_or_default();
    let data =
        error.downcast_ref().map(|OutOfMemory { asked, .. }| json!({ "asked": asked }).into());
    Trouble { data, ..Trouble::new(reason, message + &frames) }
}

fn is_deep_in_recursion(error: &Error) -> bool {
    let frames = error.downcast_ref().map_or(&[][..], WasmBacktrace::frames);
    let functions: HashSet<_> = frames.iter().map(FrameInfo::func_index).collect();
    frames.len() > SHOWN_FRAMES && functions.len() * 2 < frames.len()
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

/// An error with its causes, short enough to quote.
pub fn brief(error: &Error) -> String {
    text::clip(&format!("{error:#}"), 400).into_owned()
}
